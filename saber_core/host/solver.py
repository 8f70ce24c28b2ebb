"""One run of one of the host's samplers, on one model or on two experts in turn."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import comfy.model_management
import comfy.samplers
import comfy.utils
import torch
from torch import Tensor

from ..model.family import Experts
from ..sampling.guidance import Guidance
from .conditioning import Conditioning
from .guider import ReferenceGuider


@dataclass(frozen=True)
class Stage:
    conds: dict[str, Conditioning]
    noise: Tensor
    latent: Tensor
    mask: Tensor | None
    sigmas: Tensor
    on_step: Callable[[int, Tensor, Tensor], object]
    random_state: Tensor = field(default_factory=torch.get_rng_state)


class _Handover(Exception):
    """The first expert has reached the boundary."""


class _Expert(ReferenceGuider):
    """Answers with the `earlier` predictions first, and stops the run below the noise level `until`."""

    def __init__(self, model: Any, guidance: Guidance, earlier: list[Tensor], until: float) -> None:
        super().__init__(model, guidance)
        self.replay, self.until = deque(earlier), until
        self.predictions: list[Tensor] = []

    def __call__(self, x: Tensor, sigma: Tensor, **options: Any) -> Tensor:
        if self.replay:
            return self.replay.popleft().to(x)
        if self.until and sigma.max() < self.until:
            raise _Handover
        prediction = super().__call__(x, sigma, **options)
        if self.until:
            self.predictions.append(prediction.to("cpu", copy=True))
        return prediction


@dataclass(frozen=True)
class Solver:
    model: Any
    guidance: Guidance
    sampler_name: str
    seed: int
    low_noise: tuple[Any, Experts] | None = None

    def run(self, stage: Stage) -> Tensor:
        if self.low_noise is None:
            return self._sample(_Expert(self.model, self.guidance, [], 0), stage)
        low, experts = self.low_noise
        first = _Expert(self.model, self.guidance, [], experts.boundary)
        if (stage.sigmas >= experts.boundary).any():
            _unload(low, self.model)
            try:
                return self._sample(first, stage)
            except _Handover:
                pass
        _unload(self.model, low)
        # The host's solvers cannot pause. Given the same predictions, one arrives here again with the same history.
        return self._sample(_Expert(low, self.guidance.scaled(experts.guidance), first.predictions, 0), stage)

    def _sample(self, guider: _Expert, stage: Stage) -> Tensor:
        def on_step(step: int, denoised: Tensor, x: Tensor, _total: int) -> None:
            if not guider.replay:
                stage.on_step(step, denoised, x)

        guider.inner_set_conds(stage.conds)
        torch.set_rng_state(stage.random_state)  # Some samplers draw from the global generator.
        return guider.sample(
            stage.noise,
            stage.latent,
            comfy.samplers.sampler_object(self.sampler_name),
            stage.sigmas.clone(),  # UniPC writes into them.
            denoise_mask=stage.mask,
            callback=on_step,
            disable_pbar=not comfy.utils.PROGRESS_BAR_ENABLED,
            seed=self.seed,
        )


def _unload(resting: Any, working: Any) -> None:
    """Takes the one expert off the GPU before the other is put on."""
    if resting.model is not working.model:
        others = [item for item in comfy.model_management.current_loaded_models if not resting.is_clone(item.model)]
        comfy.model_management.free_memory(1e30, resting.load_device, others)
