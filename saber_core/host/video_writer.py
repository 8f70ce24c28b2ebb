"""Write a video outside a graph, as the host's Save Video does."""

from fractions import Fraction
from pathlib import Path

from comfy_api.latest import InputImpl, Types
from torch import Tensor

from ..files import atomic


def write_video(path: Path, frames: Tensor, fps: float) -> None:
    """`[F, H, W, 3]` in 0..1."""
    with atomic(path) as draft:
        InputImpl.VideoFromComponents(Types.VideoComponents(frames, Fraction(fps))).save_to(str(draft))
