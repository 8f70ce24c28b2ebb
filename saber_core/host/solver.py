"""One run of a sampler, on one model or on two experts in turn."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import comfy.model_management
import comfy.samplers
import comfy.utils
import torch
from torch import Tensor

from ..model.family import WAN_UNIPC, Experts
from ..sampling.guidance import Guidance
from ..sampling.unipc import sample_unipc
from .conditioning import Conditioning
from .guider import ReferenceGuider

POST_CFG = "sampler_post_cfg_function"
Prediction = dict[str, Tensor]
"""`denoised` and, if the solver reads it, `uncond_denoised`, as the host names them."""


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

    def __init__(
        self, model: Any, guidance: Guidance, factor: float = 1.0, earlier: Iterable[Prediction] = (), until: float = 0
    ) -> None:
        super().__init__(model, guidance, factor)
        self.replay, self.until = deque(earlier), until
        self.predictions: list[Prediction] = []

    def __call__(self, x: Tensor, sigma: Tensor, model_options: dict[str, Any], seed: int | None = None) -> Tensor:
        if self.replay:
            return self._replayed(x, model_options)
        if not self.until:
            return super().__call__(x, sigma, model_options, seed)
        if sigma.max() < self.until:
            raise _Handover
        return self._recorded(x, sigma, model_options, seed)

    def _recorded(self, x: Tensor, sigma: Tensor, options: dict[str, Any], seed: int | None) -> Tensor:
        prediction: Prediction = {}

        def keep_uncond(args: dict[str, Any]) -> Tensor:
            prediction["uncond_denoised"] = args["uncond_denoised"].to("cpu", copy=True)
            return args["denoised"]

        if self._solver_hooks(options):
            options = {**options, POST_CFG: [*options[POST_CFG], keep_uncond]}
        denoised = super().__call__(x, sigma, options, seed)
        prediction["denoised"] = denoised.to("cpu", copy=True)
        self.predictions.append(prediction)
        return denoised

    def _replayed(self, x: Tensor, options: dict[str, Any]) -> Tensor:
        prediction = {name: value.to(x) for name, value in self.replay.popleft().items()}
        if "uncond_denoised" in prediction:
            for hook in self._solver_hooks(options):
                hook(prediction)
        return prediction["denoised"]

    def _solver_hooks(self, options: dict[str, Any]) -> list[Any]:
        """The `*_cfg_pp` solvers read the uncond through a hook, which they add after the model's own."""
        return list(options.get(POST_CFG, [])[len(self.model_options.get(POST_CFG, [])) :])


@dataclass(frozen=True)
class Solver:
    model: Any
    guidance: Guidance
    sampler_name: str
    seed: int
    """Of the noise that ancestral and SDE samplers add at each step."""
    low_noise: tuple[Any, Experts] | None = None
    cfgs_used: set[float] = field(default_factory=set)

    def run(self, stage: Stage) -> Tensor:
        if self.low_noise is None:
            return self._sample(_Expert(self.model, self.guidance), stage)
        low, experts = self.low_noise
        first = _Expert(self.model, self.guidance, until=experts.boundary)
        if (stage.sigmas >= experts.boundary).any():
            _unload(low, self.model)
            try:
                return self._sample(first, stage)
            except _Handover:
                pass
        _unload(self.model, low)
        # The host's solvers cannot pause. Given the same predictions, one arrives here again with the same history.
        return self._sample(_Expert(low, self.guidance, experts.guidance, first.predictions), stage)

    def _sampler(self) -> Any:
        if self.sampler_name == WAN_UNIPC:
            return comfy.samplers.KSAMPLER(sample_unipc)
        return comfy.samplers.sampler_object(self.sampler_name)

    def _sample(self, guider: _Expert, stage: Stage) -> Tensor:
        def on_step(step: int, denoised: Tensor, x: Tensor, _total: int) -> None:
            if not guider.replay:
                stage.on_step(step, denoised, x)
            self.cfgs_used.update(guider.cfgs_used)

        guider.inner_set_conds(stage.conds)
        torch.set_rng_state(stage.random_state)  # Some samplers draw from the global generator.
        return guider.sample(
            stage.noise,
            stage.latent,
            self._sampler(),
            stage.sigmas.clone(),  # The host's UniPC writes into them.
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
