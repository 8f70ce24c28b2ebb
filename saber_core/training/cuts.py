"""Tells a cut from motion and from a camera flash, looking a few frames each way."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, product
from typing import NamedTuple

import cv2
import numpy as np

SIDE = 64
REACH = 6
"""In frames. A flash is shorter, and an animation holds a drawing for less."""
RATIO, LEAST_CHANGE, SURE_CHANGE = 2.0, 0.5, 18.0
"""A cut changes the picture by RATIO times as much as motion does nearby, plus LEAST_CHANGE of 255 levels. In fast
motion, SURE_CHANGE more than that motion is enough."""
RETURNS = 0.5
"""After a flash, the picture is nearer to what it was than this share of the flash's own change, and than motion and
SURE_CHANGE can explain. Otherwise the flash hides a cut."""


class _Frame(NamedTuple):
    pixels: np.ndarray
    change: float
    """From the frame before."""


def with_cuts[Item](frames: Iterable[tuple[Item, np.ndarray]]) -> Iterator[tuple[Item, np.ndarray, bool]]:
    """Each item with its `[h, w, 3]` uint8 picture, and whether a cut comes just before it."""
    waiting: deque[tuple[Item, np.ndarray]] = deque()
    window: deque[_Frame | None] = deque([None] * (2 * REACH + 1), maxlen=2 * REACH + 1)
    for entry in chain(frames, [None] * REACH):
        if entry is None:
            window.append(None)
        else:
            pixels = cv2.resize(entry[1], (SIDE, SIDE), interpolation=cv2.INTER_AREA)
            window.append(_Frame(pixels, _difference(pixels, window[-1].pixels) if window[-1] else 0.0))
            waiting.append(entry)
        if window[REACH]:
            yield *waiting.popleft(), _is_cut(list(window))


def _is_cut(window: Sequence[_Frame | None]) -> bool:
    """Before the middle frame."""
    before, (now, *after) = (list(filter(None, part)) for part in (window[:REACH], window[REACH:]))
    if not before or now.change < LEAST_CHANGE:
        return False
    # The largest change nearby may be another cut, and the largest two may be a flash's.
    *_, motion_by_a_flash, motion, _ = sorted([0.0, 0.0, 0.0, *(frame.change for frame in (*before, *after))])
    if now.change < min(RATIO * motion + LEAST_CHANGE, motion + SURE_CHANGE):
        return False
    return not any(
        _difference(earlier.pixels, later.pixels)
        < min(RETURNS * now.change, (back + ahead) * motion_by_a_flash + SURE_CHANGE)
        for (back, earlier), (ahead, later) in product(enumerate(reversed(before), 1), enumerate([now, *after]))
    )


def _difference(first: np.ndarray, second: np.ndarray) -> float:
    return float(cv2.norm(first, second, cv2.NORM_L1)) / first.size
