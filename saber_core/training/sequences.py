"""A folder of numbered pictures, which is one clip."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ..errors import SaberError
from ..references.files import SUFFIXES, read_picture

RATE = 16.0
"""Frames in a second, for `start` and `end`. Training takes every frame, whatever its own rate."""
FEWEST = 5
NUMBERED = re.compile(r"(.*?)(\d+)(\.\w+)")
ALIKE = 16
"""Levels of 255 by which neighbouring frames usually differ at most. A camera's numbered photos differ by more."""
PROBES = 5


def in_order(names: Iterable[str]) -> list[str]:
    """The largest set of pictures among a folder's files that are numbered alike, if there are enough of them."""
    pictures = [name for name in sorted(names) if name.lower().endswith(SUFFIXES) and not name.startswith(".")]
    sets = defaultdict(list)
    for match in filter(None, map(NUMBERED.fullmatch, pictures)):
        sets[match.group(1, 3)].append((int(match[2]), match[0]))
    largest = max(sets.values(), key=len, default=[])
    return [name for _, name in sorted(largest)] if len(largest) >= FEWEST else []


def frames_in(folder: Path) -> list[Path]:
    if not (names := in_order(path.name for path in folder.iterdir())):
        raise SaberError(f"it is a folder, but not of {FEWEST} or more numbered frames, such as 0001.png.")
    return [folder / name for name in names]


def moves_like_a_video(folder: Path) -> bool:
    frames = frames_in(folder)
    changes = []
    for index in np.linspace(0, len(frames) - 2, PROBES).astype(int):
        try:
            first, second = (read_picture(path, 64 * 64)[0].convert("RGB") for path in frames[index : index + 2])
        except SaberError:
            continue
        changes.append(np.abs(np.array(first, int) - second).mean() if first.size == second.size else 255)
    return bool(changes) and bool(np.median(changes) < ALIKE)
