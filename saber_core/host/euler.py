"""The host's Euler sampler, for a model that is not in a graph."""

from collections.abc import Callable

from comfy.k_diffusion.sampling import sample_euler
from torch import Tensor


def integrate(velocity: Callable[[Tensor, Tensor], Tensor], noise: Tensor, times: Tensor) -> Tensor:
    """Follows `velocity(x, t)` from `noise` through the falling `times`."""
    return sample_euler(lambda x, t: x - t.view(-1, 1, 1, 1, 1) * velocity(x, t), noise, times, disable=True)
