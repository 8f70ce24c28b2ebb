"""Saber R2V Sampler's run: its settings, its checks and its stages."""

from dataclasses import dataclass, replace
from typing import Any

import comfy.model_management
import comfy.sample
import comfy.samplers
import latent_preview
import torch
import torch.nn.functional as F
from torch import Tensor

from ..errors import SaberError
from ..files import digest
from ..model.family import Experts, Family, Settings
from ..model.geometry import latent_shape, video_size
from ..model.names import INSIST, expert_of
from ..sampling import draft
from ..sampling.guidance import Guidance
from ..sampling.schedule import steps_to_take
from .checks import check_references
from .conditioning import Conditioning, ReferenceCond, attach, carried_by, first_carried, resized
from .latents import WAN
from .noise import first_noise, noise_levels, with_shift
from .patch import base_note, family_of, file_of
from .solver import Solver, Stage

RAN_EXACT = "draft needs more steps, a higher denoise or a larger video than this. It ran exact."


@dataclass(frozen=True)
class Run:
    settings: Settings
    seed: int
    scheduler: str
    denoise: float
    speed: str
    reference_cfg_is_default: bool


def sample(
    model: Any, low_noise_model: Any, positive: Conditioning, negative: Conditioning, latent: dict[str, Any], run: Run
) -> tuple[dict[str, Any], list[str]]:
    """The finished latent, and what was done, in words."""
    family = family_of(model)
    start = comfy.sample.fix_empty_latent_channels(model, latent["samples"])
    for name, conditioning in (("positive", positive), ("negative", negative)):
        if (carried := first_carried(extras for _, extras in conditioning)) is None:
            raise SaberError(f"{name} carries no references. Connect the {name} output of Encode References.")
    assert carried is not None
    # An empty latent of another size is a mistake. A video of another size is a second pass.
    if start.ndim == 5 and start.shape[2:] != carried.shape and start.any():
        shape = latent_shape(*video_size(start.shape[2:]))
        positive, negative = resized(positive, shape), resized(negative, shape)

    steps = steps_to_take(run.settings.steps, run.speed)
    settings = replace(run.settings, steps=steps)
    model = with_shift(model, settings)
    sigmas = noise_levels(model, settings, run.scheduler, run.denoise)
    low_noise = _second_expert(model, low_noise_model, family, sigmas, settings)
    guidance = Guidance(settings.cfg, settings.reference_cfg, family.projected_guidance, run.reference_cfg_is_default)
    solver = Solver(model, guidance, settings.sampler_name, _step_seed(run.seed, latent), low_noise)
    notes = [
        f"{steps} steps of {settings.sampler_name}, shift {settings.shift:g}.",
        f"cfg {settings.cfg:g}, reference_cfg {guidance.with_cfg(settings.cfg).reference_cfg:g}.",
        base_note(model),
    ]

    preview = latent_preview.prepare_callback(model, steps)
    noise = comfy.sample.prepare_noise(start, run.seed, latent.get("batch_index"))
    if run.denoise == 1:
        noise = first_noise(noise, sigmas, settings)
    stage = Stage(
        _passes(positive, negative),
        noise,
        start,
        latent.get("noise_mask"),
        sigmas,
        lambda step, denoised, x: preview(step, denoised, x, steps),
    )
    if run.speed == "draft":
        check_references(carried_by(positive[0][1]) or carried, family, start.shape)
        if small_steps := draft.small_steps(sigmas, start.shape[2:]):
            stage = _after_small_steps(solver, stage, small_steps)
            notes.append(f"draft: the first {small_steps} were at half size.")
        else:
            notes.append(RAN_EXACT)
    samples = solver.run(stage).to(comfy.model_management.intermediate_device())
    for cfg in sorted(solver.cfgs_used - {settings.cfg}):
        notes.append(f"A CFG Override set cfg to {cfg:g} in its range of steps.")
    return {**latent, "samples": samples}, list(filter(None, notes))


def _step_seed(seed: int, latent: dict[str, Any]) -> int:
    """The host's samplers draw each step's noise from the seed alone, which would make a batch's videos alike."""
    index = latent.get("batch_index", [0])[0]
    if index == 0:
        return seed
    return int(digest([seed, index]), 16) % 2**63


def _passes(positive: Conditioning, negative: Conditioning) -> dict[str, Conditioning]:
    carried = first_carried(extras for _, extras in negative)
    assert carried is not None
    return {"positive": positive, "negative": negative, "none": attach(negative, ReferenceCond(carried.absent()))}


def _after_small_steps(solver: Solver, whole: Stage, steps: int) -> Stage:
    """Takes the first steps at half size, and returns the stage that is left."""
    shape = draft.half(whole.noise.shape[2:])
    # One draw of noise serves as a spectrum: its low corner starts the small stage, and the rest joins in later.
    small = replace(
        whole,
        conds=_passes(resized(whole.conds["positive"], shape), resized(whole.conds["negative"], shape)),
        noise=whole.noise[..., : shape[1], : shape[2]].contiguous(),
        latent=F.interpolate(whole.latent, shape, mode="area"),
        sigmas=whole.sigmas[: steps + 1],
    )
    sigma = float(small.sigmas[-1])
    # The host hands back a noisy latent divided by 1 - sigma, and starts from sigma * noise + (1 - sigma) * latent.
    x, raised = draft.enlarge(WAN.process_in(solver.run(small).cpu()) * (1 - sigma), sigma, whole.noise)
    latent = WAN.process_in(whole.latent.cpu()) if whole.latent.any() else 0
    return replace(
        whole,
        noise=(x - (1 - raised) * latent) / raised,
        sigmas=whole.sigmas[steps:] * (raised / sigma),
        on_step=lambda step, denoised, x: whole.on_step(steps + step, denoised, x),
        random_state=torch.get_rng_state(),
    )


def _second_expert(
    model: Any, low: Any, family: Family, sigmas: Tensor, settings: Settings
) -> tuple[Any, Experts] | None:
    if family.experts is None:
        if low is not None:
            raise SaberError(f"low_noise_model is connected, but {family.name} has one model. Disconnect it.")
        return None
    if low is not None and family_of(low) != family:
        raise SaberError(f"low_noise_model is {family_of(low).name}, and model {family.name}. Load both as the same.")
    for name, expert in (("high", model), ("low", low or model)):
        has_steps = ((sigmas[:-1] >= family.experts.boundary) == (name == "high")).any()
        if has_steps and expert_of(file_of(expert)) not in (None, name):
            raise SaberError(
                f"{file_of(expert)} would take the {name}-noise steps. Connect the high-noise expert to model, "
                f"and the low-noise one to low_noise_model. {INSIST}"
            )
    return None if low is None else (with_shift(low, settings), family.experts)
