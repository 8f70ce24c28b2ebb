"""One pass over a video, which finds its cuts, its black stretches and its black bars."""

from array import array
from collections.abc import Iterator
from itertools import chain, groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from av import VideoFrame

from ..errors import SaberError
from .cuts import with_cuts
from .video import Box, TimedFrame, decoding, filtering, kind_of

SCAN_SIDE = 256
OLD_CUT_SCORE = 6.0
"""Of FFmpeg's scdet, from 0 to 100."""
BLACK = 24
LIT = 0.001
"""A frame with a smaller share that is brighter than BLACK is black."""
FADED = 0.75
"""Of a shot's usual brightness: dimmer frames next to black are its fade."""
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
    interlaced: bool = False
    is_black: bool = False


def find_scenes(path: Path, old_shots: bool = False) -> list[Scene]:
    """`old_shots` gives the very scenes of 0.2.0, which its runs resume on."""
    scenes: list[Scene] = []
    stretch = None
    with decoding(path) as frames:
        for timed, small, is_cut in chain.from_iterable(_scan(run, old_shots) for _, run in groupby(frames, kind_of)):
            is_black = not old_shots and int(np.count_nonzero(small > BLACK)) < LIT * small.size
            if stretch is None or is_cut or is_black != stretch.is_black:
                if stretch:
                    scenes.append(stretch.scene(scenes, is_black))
                stretch = _Stretch(timed, small, is_black, timed.frame.interlaced_frame and not old_shots)
            stretch.add(timed, small)
    if stretch is None:
        raise SaberError("it has no frames. Export it again.")
    return [*scenes, stretch.scene(scenes, False)]


def _scan(frames: Iterator[TimedFrame], old_shots: bool) -> Iterator[tuple[TimedFrame, np.ndarray, bool]]:
    """For frames of one kind: each, a small RGB copy, and whether it begins a scene."""
    first = next(frames)
    zoom = min(1, SCAN_SIDE / max(first.frame.width, first.frame.height))
    scale = f"w={max(1, round(first.frame.width * zoom))}:h={max(1, round(first.frame.height * zoom))}:flags=area"
    scoring = [("scdet", "threshold=100")] if old_shots else []
    shrink = filtering(first.frame, ("scale", scale), ("format", "rgb24"), *scoring)
    shrunk = ((timed, shrink(timed.frame)) for timed in chain([first], frames))
    marked = _with_old_cuts(shrunk) if old_shots else with_cuts((timed, small.to_ndarray()) for timed, small in shrunk)
    return ((timed, pixels, is_cut or timed is first) for timed, pixels, is_cut in marked)


def _with_old_cuts(shrunk: Iterator[tuple[TimedFrame, VideoFrame]]) -> Iterator[tuple[TimedFrame, np.ndarray, bool]]:
    for number, (timed, small) in enumerate(shrunk):
        # A score is a jump in the change from frame to frame, which the first change always is.
        yield timed, small.to_ndarray(), number > 1 and float(small.metadata["lavfi.scd.score"]) > OLD_CUT_SCORE


class _Stretch:
    """A scene as it is read. It keeps two numbers for each frame."""

    def __init__(self, first: TimedFrame, small: np.ndarray, is_black: bool, interlaced: bool) -> None:
        self.first, self.is_black, self.interlaced = first, is_black, interlaced
        self.total: Any = np.zeros(small.shape, np.uint32)
        self.times, self.levels = array("d", [first.start]), array("f")

    def add(self, timed: TimedFrame, small: np.ndarray) -> None:
        np.add(self.total, small, out=self.total)
        self.times.append(timed.end)
        self.levels.append(small[::4, ::4].mean())

    def scene(self, earlier: list[Scene], goes_to_black: bool) -> Scene:
        bright = np.flatnonzero(np.array(self.levels) >= FADED * np.median(self.levels))
        start = self.times[bright[0] if earlier and earlier[-1].is_black else 0]
        end = self.times[bright[-1] + 1 if goes_to_black else -1]
        # In the mean frame, compression's ripples in a bar cancel.
        lit, frame = self.total.max(axis=-1) > BLACK * len(self.levels), self.first.frame
        top, left = _bar(lit[:, lit.any(axis=0)], frame.height), _bar(lit[lit.any(axis=1)].T, frame.width)
        box = left, top, frame.width - 2 * left, frame.height - 2 * top
        is_sideways = bool(round(frame.rotation / 90) % 2)
        return Scene(start, end, box, self.first.pixel_aspect, is_sideways, self.interlaced, self.is_black)


def _bar(lit: np.ndarray, pixels: int) -> int:
    """The depth of bars at both ends of the first axis. A bar ends in a straight edge, unlike a dark background."""
    rows = np.flatnonzero(lit.sum(axis=1) > STRAY * lit.shape[1])
    if len(rows) < len(lit) / 4 or not (depth := min(rows[0], len(lit) - 1 - rows[-1])):
        return 0
    # One row further in, past the blurred edge.
    return int(np.ceil((depth + 1) * pixels / len(lit))) if lit[[depth + 1, -depth - 2]].mean() > 0.6 else 0
