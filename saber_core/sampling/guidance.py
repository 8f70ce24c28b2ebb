"""Guidance for every family: `none + reference_cfg * (negative - none) + cfg * (positive - negative)`."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Guidance:
    cfg: float
    reference_cfg: float

    def guided(self, positive: Tensor, negative: Tensor, none: Tensor) -> Tensor:
        """From three denoised predictions `[B, 16, T, h, w]`."""
        return none + self.reference_cfg * (negative - none) + self.cfg * (positive - negative)

    def as_plain_cfg(self) -> tuple[str, str, float] | None:
        """Where a pass cancels: the two passes and the scale of the CFG that is left. At 1 only the first runs."""
        weights = {"positive": self.cfg, "negative": self.reference_cfg - self.cfg, "none": 1 - self.reference_cfg}
        passes = [name for name, weight in weights.items() if not math.isclose(weight, 0, abs_tol=1e-9)]
        if len(passes) == 3:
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
