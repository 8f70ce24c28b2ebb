"""`speed=draft`: while noise hides the fine detail, sample at half the width and height (arXiv 2605.18736)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ..model.geometry import PATCH, LatentShape

TOLERANCE = 0.05
FEWEST_STEPS = 2
"""Of each stage: the host's UniPC cannot take one."""


def half(shape: Sequence[int]) -> LatentShape:
    """Rounded up to whole tokens."""
    height, width = (math.ceil(side / (2 * PATCH)) * PATCH for side in shape[1:])
    return shape[0], height, width


def switch_level(shape: LatentShape) -> float:
    """The noise level down to which the frequencies that half size lacks are lost in noise anyway."""
    power = 219.48 * (min(shape[1:]) / 4) ** -2.4227  # Wan's latent spectrum
    return 1 / (1 + math.sqrt(TOLERANCE / (power * (1 + power - TOLERANCE))))


def small_steps(sigmas: Tensor, shape: LatentShape) -> int:
    """How many of the steps to take at half size. 0 means that the run cannot be drafted."""
    steps = min(int((sigmas > switch_level(shape)).sum()), len(sigmas) - 1 - FEWEST_STEPS)
    return steps if steps >= FEWEST_STEPS and half(shape) != shape else 0


def enlarge(x: Tensor, sigma: float, noise: Tensor) -> tuple[Tensor, float]:
    """A noisy latent at the size of `noise`, which supplies the new frequencies, and its noise level there."""
    (height, width), (full_height, full_width) = x.shape[-2:], noise.shape[-2:]
    spectrum = sigma * noise
    spectrum[..., :height, :width] = _dct(height) @ x @ _dct(width).T
    # Spread over more cells, the signal is weaker by this ratio and the noise is not.
    ratio = math.sqrt(full_height * full_width / (height * width))
    gain = ratio / (1 + (ratio - 1) * sigma)
    return gain * (_dct(full_height).T @ spectrum @ _dct(full_width)), gain * sigma


def _dct(size: int) -> Tensor:
    """The orthonormal DCT-II as a matrix."""
    from scipy.fft import dct  # kept out of ComfyUI's start

    return torch.from_numpy(dct(torch.eye(size).numpy(), axis=0, norm="ortho"))
