"""UniPC (arXiv 2302.04867) as Wan's authors run it: second order, B(h) = expm1(h), in the flow's log signal-to-noise.

The host's `uni_pc` is of third order, and measures time as a diffusion model does, so it ends at another video.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor
from tqdm.auto import trange

ALMOST_PURE_NOISE = 1 - 1e-6
"""The solver's time is infinite at noise level 1, where the host's schedulers start."""


class Visit(NamedTuple):
    """A noise level that the solver has been at."""

    sigma: float
    x: Tensor
    denoised: Tensor


def sample_unipc(
    model: Callable[..., Tensor],
    x: Tensor,
    sigmas: Tensor,
    extra_args: dict[str, Any],
    callback: Callable[[dict[str, Any]], object],
    disable: bool,
) -> Tensor:
    """A sampler function as the host's KSAMPLER takes one. Each step asks the model once."""
    levels = sigmas.clamp(max=ALMOST_PURE_NOISE).tolist()
    earlier: Visit | None = None
    last: Visit | None = None
    for step in trange(len(levels) - 1, disable=disable):
        sigma, following = levels[step : step + 2]
        denoised = model(x, sigmas[step].expand(len(x)), **extra_args)
        callback({"x": x, "i": step, "sigma": sigmas[step], "denoised": denoised})
        if last is not None:
            x = _corrected(earlier, last, sigma, denoised)
        earlier, last = last, Visit(sigma, x, denoised)
        x = _predicted(earlier, last, following) if following else denoised
    return x


def _predicted(earlier: Visit | None, last: Visit, sigma: float) -> Tensor:
    """The latent at `sigma`, from the predictions so far."""
    if earlier is None:
        return _step(last, sigma, last.denoised)
    slope = (earlier.denoised - last.denoised) / _r(last, earlier.sigma, sigma)
    return _step(last, sigma, last.denoised + slope / 2)


def _corrected(earlier: Visit | None, last: Visit, sigma: float, denoised: Tensor) -> Tensor:
    """The same step again, now that the prediction at its end is known."""
    change = denoised - last.denoised
    if earlier is None:
        return _step(last, sigma, last.denoised + change / 2)
    h, r = _log_snr(sigma) - _log_snr(last.sigma), _r(last, earlier.sigma, sigma)
    # The paper's b and rho: the two weights make the step exact for predictions that are quadratic in time.
    b_1 = -1 / math.expm1(-h) - 1 / h
    b_2 = -1 / math.expm1(-h) - 2 * b_1 / h
    rho_slope = (b_1 - b_2) / (1 - r)
    rho_change = b_1 - rho_slope
    slope = (earlier.denoised - last.denoised) / r
    return _step(last, sigma, last.denoised + rho_slope * slope + rho_change * change)


def _step(last: Visit, sigma: float, denoised: Tensor) -> Tensor:
    """Exact, if the prediction stays at `denoised` all the way."""
    kept = sigma / last.sigma
    return kept * last.x + (1 - kept) * denoised


def _r(last: Visit, other: float, following: float) -> float:
    """The paper's r: where the noise level `other` lies in time, with `last` at 0 and `following` at 1."""
    return (_log_snr(other) - _log_snr(last.sigma)) / (_log_snr(following) - _log_snr(last.sigma))


def _log_snr(sigma: float) -> float:
    return math.log((1 - sigma) / sigma)
