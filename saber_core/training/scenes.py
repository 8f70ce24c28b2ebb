"""One pass over a video, which finds its cuts and black bars. Its memory does not grow with the video's length."""

from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import SaberError
from .video import Box, TimedFrame, decoding, filtering

SCAN_SIDE = 256
CUT_SCORE = 6.0
"""Of FFmpeg's scdet, from 0 to 100."""
BLACK = 24
STRAY = 0.03
"""The share of a bar's row that may be brighter."""


class Scene(NamedTuple):
    """What lies between two cuts."""

    start: float
    end: float
    box: Box
    """The stored frame less its black bars."""
    pixel_aspect: float
    sideways: bool


def find_scenes(path: Path) -> list[Scene]:
    scenes = []
    with decoding(path) as frames:
        for _, alike in groupby(
            frames, key=lambda timed: (timed.frame.width, timed.frame.height, timed.frame.format.name)
        ):
            first = last = next(alike)
            zoom = min(1, SCAN_SIDE / max(first.frame.width, first.frame.height))
            scale = (
                f"w={max(1, round(first.frame.width * zoom))}:h={max(1, round(first.frame.height * zoom))}:flags=area"
            )
            scan = filtering(first.frame, ("scale", scale), ("format", "rgb24"), ("scdet", "threshold=100"))
            total, summed = scan(first.frame).to_ndarray().astype(np.uint32), 1
            for count, timed in enumerate(alike):
                small = scan(timed.frame)
                # A score is a jump in the change from frame to frame, which the first change always is.
                if count and float(small.metadata["lavfi.scd.score"]) > CUT_SCORE:
                    scenes.append(_scene(first, last, total / summed))
                    first, total, summed = timed, np.zeros_like(total), 0
                np.add(total, small.to_ndarray(), out=total)
                last, summed = timed, summed + 1
            scenes.append(_scene(first, last, total / summed))
    if not scenes:
        raise SaberError("it has no frames. Export it again.")
    return scenes


def _scene(first: TimedFrame, last: TimedFrame, mean: np.ndarray) -> Scene:
    """From its mean frame, in which compression's ripples in a bar cancel."""
    lit, frame = mean.max(axis=-1) > BLACK, first.frame
    top, left = _bar(lit[:, lit.any(axis=0)], frame.height), _bar(lit[lit.any(axis=1)].T, frame.width)
    box = left, top, frame.width - 2 * left, frame.height - 2 * top
    return Scene(first.start, last.end, box, first.pixel_aspect, bool(round(frame.rotation / 90) % 2))


def _bar(lit: np.ndarray, pixels: int) -> int:
    """The depth of bars at both ends of the first axis. A bar ends in a straight edge, unlike a dark background."""
    rows = np.flatnonzero(lit.sum(axis=1) > STRAY * lit.shape[1])
    if len(rows) < len(lit) / 4 or not (depth := min(rows[0], len(lit) - 1 - rows[-1])):
        return 0
    # One row further in, past the blurred edge.
    return int(np.ceil((depth + 1) * pixels / len(lit))) if lit[[depth + 1, -depth - 2]].mean() > 0.6 else 0
