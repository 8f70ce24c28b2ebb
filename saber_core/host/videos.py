"""Sample videos for commands that run outside a graph, by the host's sampler and video writer."""

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

from comfy.k_diffusion.sampling import sample_euler
from torch import Tensor

from ..files import atomic


def integrate(velocity: Callable[[Tensor, Tensor], Tensor], noise: Tensor, times: Tensor) -> Tensor:
    """Follows `velocity(x, t)` from `noise` through the falling `times`."""
    return sample_euler(lambda x, t: x - t.view(-1, 1, 1, 1, 1) * velocity(x, t), noise, times, disable=True)


def write_video(path: Path, frames: Tensor, fps: float) -> None:
    """`[F, H, W, 3]` in 0..1."""
    from comfy_api.latest import InputImpl, Types  # Brings in PyAV, which training without samples can do without.

    with atomic(path) as draft:
        InputImpl.VideoFromComponents(Types.VideoComponents(frames, Fraction(fps))).save_to(str(draft))
