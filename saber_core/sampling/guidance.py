"""Guidance for every family: `none + reference_cfg * (negative - none) + cfg * (positive - negative)`."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

LONGEST_DIFFERENCE = 50.0
PARALLEL_SHARE = 0.5
WITHIN_A_FRAME = (1, 3, 4)


@dataclass(frozen=True)
class Guidance:
    cfg: float
    reference_cfg: float
    projected: bool = False
    """Bernini's form, in which no pass cancels. Both scales at 1 still mean no guidance."""
    reference_cfg_is_default: bool = False
    """If so, it becomes 1 wherever `cfg` is 1: the model's own was not meant for a run without CFG."""

    def with_cfg(self, cfg: float) -> "Guidance":
        turned_off = self.reference_cfg_is_default and cfg == 1
        return replace(self, cfg=cfg, reference_cfg=1.0 if turned_off else self.reference_cfg)

    @property
    def is_off(self) -> bool:
        return self.cfg == self.reference_cfg == 1

    def scaled(self, factor: float) -> "Guidance":
        return self if self.is_off else replace(self, cfg=self.cfg * factor, reference_cfg=self.reference_cfg * factor)

    def guided(self, positive: Tensor, negative: Tensor, none: Tensor) -> Tensor:
        """From three denoised predictions `[B, 16, T, h, w]`."""
        references, prompt = negative - none, positive - negative
        if self.projected:
            references, prompt = _project(references, negative), _project(prompt, positive)
        return none + self.reference_cfg * references + self.cfg * prompt

    def as_plain_cfg(self) -> tuple[str, str, float] | None:
        """Where a pass cancels: the two passes and the scale of the CFG that is left. At 1 only the first runs."""
        weights = {"positive": self.cfg, "negative": self.reference_cfg - self.cfg, "none": 1 - self.reference_cfg}
        passes = [name for name, weight in weights.items() if not math.isclose(weight, 0, abs_tol=1e-9)]
        if len(passes) == 3 or (self.projected and not self.is_off):
            return None
        first, second, *_ = [*passes, "negative"]
        return first, second, weights[first]

    @property
    def folded_scale(self) -> float:
        """The scale that goes with `folded_uncond`. It must keep away from 1, at which CFG ignores its uncond."""
        return max(self.cfg, self.reference_cfg, key=lambda scale: abs(scale - 1))

    def folded_uncond(self, positive: Tensor, negative: Tensor, none: Tensor) -> Tensor:
        """The one prediction against which plain CFG gives the whole guidance."""
        return torch.lerp(positive, self.guided(positive, negative, none), 1 / (1 - self.folded_scale))


def _project(difference: Tensor, basis: Tensor) -> Tensor:
    """In each latent frame, clips the difference's length, and weakens its part that is parallel to `basis`."""
    length = torch.linalg.vector_norm(difference, dim=WITHIN_A_FRAME, keepdim=True)
    difference = difference * (LONGEST_DIFFERENCE / length).clamp(max=1)
    unit = basis / torch.linalg.vector_norm(basis, dim=WITHIN_A_FRAME, keepdim=True).clamp(min=1e-12)
    parallel = (difference * unit).sum(WITHIN_A_FRAME, keepdim=True) * unit
    return difference - (1 - PARALLEL_SHARE) * parallel
