"""A run's noise levels, and the timesteps that the model is told for them."""

from typing import Any

import comfy.model_sampling
import comfy.samplers
from comfy_extras.nodes_model_advanced import ModelSamplingSD3
from torch import Tensor

from ..model.family import WAN_UNIPC, Settings
from ..sampling.schedule import wan_noise_levels


class WholeTimesteps(comfy.model_sampling.ModelSamplingDiscreteFlow, comfy.model_sampling.CONST):
    """Wan's authors round the timestep down, and go on using the exact noise level for all else."""

    def timestep(self, sigma: Tensor) -> Tensor:
        return super().timestep(sigma).floor()


def with_timing(model: Any, settings: Settings) -> Any:
    """A clone of the MODEL with the settings' shift, and the timesteps that their solver goes with."""
    if settings.sampler_name != WAN_UNIPC:
        return ModelSamplingSD3().patch(model, settings.shift)[0]
    timing = WholeTimesteps()
    timing.set_parameters(shift=settings.shift)
    model = model.clone()
    model.add_object_patch("model_sampling", timing)
    return model


def noise_levels(model: Any, settings: Settings, scheduler: str, denoise: float) -> Tensor:
    """For a model from `with_timing`. With Wan's UniPC, `simple` stands for its authors' even spacing."""
    if settings.sampler_name == WAN_UNIPC and scheduler == "simple":
        return wan_noise_levels(settings.steps, settings.shift, denoise)
    return comfy.samplers.KSampler(model, settings.steps, "cpu", settings.sampler_name, scheduler, denoise).sigmas
