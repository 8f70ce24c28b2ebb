"""Videos and cut-outs as the uint8 arrays that the metrics take."""

from pathlib import Path

import av
import numpy as np

from ..errors import SaberError
from ..references.painted import read_reference

# No metric looks at more, so a video's memory does not grow with its resolution.
FRAME_SIDE = 384
CUTOUT_PIXELS = 4_000_000
MAX_FRAMES = 2000


def read_frames(path: Path) -> np.ndarray:
    """`[T, H, W, 3]`, with the longer side at most `FRAME_SIDE`."""
    frames: list[np.ndarray] = []
    try:
        with path.open("rb") as file, av.open(file, "r") as container:
            for stream in container.streams.video[:1]:
                for frame in container.decode(stream):
                    if not frames:
                        zoom = min(1, FRAME_SIDE / max(frame.width, frame.height))
                        width, height = (max(1, round(side * zoom)) for side in (frame.width, frame.height))
                    frames.append(frame.to_ndarray(width=width, height=height, format="rgb24", interpolation="AREA"))
                    if len(frames) > MAX_FRAMES:
                        raise SaberError(f"{path.name} is over the limit of {MAX_FRAMES} frames. Cut it shorter.")
                if len(frames) < stream.frames:
                    raise SaberError(f"{path.name} ends after {len(frames)} of {stream.frames} frames. Make it again.")
    except av.FFmpegError as error:
        raise SaberError(f"{path.name} cannot be decoded ({error.strerror}). Make it again.") from None
    if not frames:
        raise SaberError(f"{path.name} has no frames. Make it again.")
    return np.stack(frames)


def read_rgba(path: Path) -> np.ndarray:
    """`[H, W, 4]`, upright, of at most `CUTOUT_PIXELS`."""
    return np.array(read_reference(path, CUTOUT_PIXELS)[0].convert("RGBA"))
