"""A run's noise levels, and the timesteps that the model is told for them."""

from typing import Any

import comfy.model_sampling
import comfy.samplers
from comfy_extras.nodes_model_advanced import ModelSamplingSD3
from torch import Tensor

from ..errors import SaberError
from ..model.family import WAN_UNIPC, Settings
from ..sampling.schedule import wan_noise_levels


class WholeTimesteps(comfy.model_sampling.ModelSamplingDiscreteFlow, comfy.model_sampling.CONST):
    """Wan's authors round the timestep down, and go on using the exact noise level for all else."""

    def timestep(self, sigma: Tensor) -> Tensor:
        return super().timestep(sigma).floor()


def with_shift(model: Any, settings: Settings) -> Any:
    """A clone of the MODEL with the settings' shift, and the timesteps that their solver goes with."""
    if settings.sampler_name != WAN_UNIPC:
        return ModelSamplingSD3().patch(model, settings.shift)[0]
    sampling = WholeTimesteps()
    sampling.set_parameters(shift=settings.shift)
    model = model.clone()
    model.add_object_patch("model_sampling", sampling)
    return model


def noise_levels(model: Any, settings: Settings, scheduler: str, denoise: float) -> Tensor:
    """For a model from `with_shift`. With Wan's UniPC, `simple` stands for its authors' even spacing."""
    if settings.sampler_name == WAN_UNIPC and scheduler == "simple":
        return wan_noise_levels(settings.steps, settings.shift, denoise)
    sigmas = comfy.samplers.KSampler(model, settings.steps, "cpu", settings.sampler_name, scheduler, denoise).sigmas
    if not sigmas.isfinite().all():  # The video would be black.
        raise SaberError(f"scheduler {scheduler} cannot make {settings.steps} step(s). Raise steps, or choose simple.")
    return sigmas


def first_noise(noise: Tensor, sigmas: Tensor, settings: Settings) -> Tensor:
    """For a run from nothing. The host multiplies it by the first noise level, and Wan's authors do not."""
    return noise / sigmas[0] if settings.sampler_name == WAN_UNIPC else noise
