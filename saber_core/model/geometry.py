"""How Wan turns pixels into latent cells, and cells into tokens."""

from collections.abc import Sequence

from ..errors import SaberError

LATENT_CHANNELS = 16
CELL = 8
"""Pixels to the side of a latent cell."""
PATCH = 2
"""Cells to the side of a token."""
TOKEN = CELL * PATCH
STRIDE = 4
"""Frames to a latent frame, after the first."""
MAX_VIDEO_PIXELS = 1_000_000_000

LatentShape = tuple[int, int, int]


def check_canvas(width: int, height: int) -> None:
    for name, size in (("width", width), ("height", height)):
        if size < TOKEN or size % TOKEN:
            nearest = max(TOKEN, round(size / TOKEN) * TOKEN)
            raise SaberError(f"{name} is {size}, but must be a multiple of {TOKEN}. Use {nearest}.")


def check_length(frames: int, name: str = "length") -> None:
    if frames < 1 or frames != whole_length(frames):
        below = max(1, whole_length(frames))
        raise SaberError(f"{name} is {frames}, but Wan takes 1+4n frames. Use {below} or {below + STRIDE}.")


def latent_shape(width: int, height: int, length: int, batch_size: int = 1) -> LatentShape:
    """`(T, h, w)` of a video, which is refused if Wan cannot give exactly that size."""
    check_canvas(width, height)
    check_length(length)
    if width * height * length * batch_size > MAX_VIDEO_PIXELS:
        raise SaberError(
            f"{batch_size} video(s) of {width}x{height} with {length} frames is over the limit of "
            f"{MAX_VIDEO_PIXELS:,} pixels a run. Lower width, height, length or batch_size."
        )
    return (length - 1) // STRIDE + 1, height // CELL, width // CELL


def video_size(shape: Sequence[int]) -> tuple[int, int, int]:
    """`(width, height, length)` of the video that a latent decodes to."""
    frames, height, width = shape
    return width * CELL, height * CELL, (frames - 1) * STRIDE + 1


def whole_length(frames: int) -> int:
    """The largest 1+4n that is at most `frames`."""
    return (frames - 1) // STRIDE * STRIDE + 1


def token_count(shape: Sequence[int]) -> int:
    frames, height, width = shape
    return frames * (height // PATCH) * (width // PATCH)
