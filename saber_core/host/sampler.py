"""The host's samplers, driven by Saber's guidance."""

from typing import Any

import comfy.model_management
import comfy.sample
import comfy.samplers
import comfy.utils
import latent_preview
from comfy_extras.nodes_model_advanced import ModelSamplingSD3
from torch import Tensor

from ..errors import SaberError
from ..sampling.guidance import pass_weights
from .conditioning import Conditioning, attach, first_carried
from .patch import family_of


class ReferenceGuider(comfy.samplers.CFGGuider):
    """Runs only the passes that count, through the host's CFG function, so that nodes which hook into it work."""

    def __init__(self, model: Any, cfg: float, reference_cfg: float) -> None:
        super().__init__(model)
        self.set_cfg(cfg)
        self.weights = pass_weights(cfg, reference_cfg)

    def predict_noise(self, x: Tensor, timestep: Tensor, model_options: Any = None, seed: int | None = None) -> Tensor:
        names = [*self.weights, "negative"]
        cond, uncond = self.conds[names[0]], self.conds[names[1]]
        options = dict(model_options or {})
        reference_term: list[Tensor] = []

        def three_passes(args: dict[str, Any]) -> list[Tensor]:
            conds = [cond, uncond, self.conds["none"]]
            out = comfy.samplers.calc_cond_batch(self.inner_model, conds, x, timestep, args["model_options"])
            reference_term.append(self.weights["none"] * (out[2] - out[1]))
            return out[:2]

        # Two weights that add up to 1 are plain CFG. A third pass adds its own term to the CFG of the first two.
        if len(self.weights) == 3:
            options["sampler_calc_cond_batch_function"] = three_passes
        result = comfy.samplers.sampling_function(
            self.inner_model, x, timestep, uncond, cond, self.weights[names[0]], options, seed
        )
        return sum(reference_term, result)


def sample(
    model: Any,
    positive: Conditioning,
    negative: Conditioning,
    latent: dict[str, Any],
    *,
    seed: int,
    steps: int,
    cfg: float,
    reference_cfg: float,
    shift: float,
    sampler_name: str,
    scheduler: str,
    denoise: float,
) -> dict[str, Any]:
    family_of(model)
    carried = first_carried(extras for _, extras in negative)
    if carried is None or first_carried(extras for _, extras in positive) is None:
        name = "negative" if carried is None else "positive"
        raise SaberError(f"{name} carries no references. Connect the {name} output of Encode References.")

    (model,) = ModelSamplingSD3().patch(model, shift)
    sigmas = comfy.samplers.KSampler(model, steps, "cpu", sampler_name, scheduler, denoise).sigmas

    guider = ReferenceGuider(model, cfg, reference_cfg)
    guider.inner_set_conds({"positive": positive, "negative": negative, "none": attach(negative, carried.absent())})
    start = comfy.sample.fix_empty_latent_channels(model, latent["samples"])
    samples = guider.sample(
        comfy.sample.prepare_noise(start, seed, latent.get("batch_index")),
        start,
        comfy.samplers.sampler_object(sampler_name),
        sigmas,
        denoise_mask=latent.get("noise_mask"),
        callback=latent_preview.prepare_callback(model, steps),
        disable_pbar=not comfy.utils.PROGRESS_BAR_ENABLED,
        seed=seed,
    )
    return {**latent, "samples": samples.to(comfy.model_management.intermediate_device())}
