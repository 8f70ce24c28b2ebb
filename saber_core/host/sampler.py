"""The host's samplers, driven by Saber's guidance."""

from typing import Any

import comfy.model_management
import comfy.sample
import comfy.samplers
import comfy.utils
import latent_preview
from comfy_extras.nodes_model_advanced import ModelSamplingSD3

from ..errors import SaberError
from ..sampling.guidance import Guidance
from .conditioning import Conditioning, attach, first_carried
from .guider import ReferenceGuider
from .patch import family_of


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

    guider = ReferenceGuider(model, Guidance(cfg, reference_cfg))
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
