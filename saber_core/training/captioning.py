"""Finds the shots that have no caption of their own, and the frames to show a model."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from ..errors import SaberError
from .captioner import FRAMES
from .config import TrainConfig
from .index import Entry, Problem
from .shots import Footage, Scanned, Shot, by_video, plan, read_frames

Item = TypeVar("Item")


def whole_files(found: Sequence[Entry | Problem]) -> list[Entry]:
    """An entry for all of each file, captioned or not."""
    entries = [item if isinstance(item, Entry) else item.entry for item in found]
    return list({entry.video: Entry(entry.video.name, entry.video, "") for entry in entries if entry}.values())


def uncaptioned(found: Sequence[Entry | Problem], scenes: Scanned, config: TrainConfig) -> Footage:
    """Its problems are what no caption can mend."""
    captioned = by_video(plan(found, scenes, config).shots)
    footage = plan(whole_files(found), scenes, config, share_captions=True)
    footage.shots = [shot for shot in footage.shots if not any(map(shot.overlaps, captioned.get(shot.entry.video, ())))]
    footage.problems += [item for item in found if isinstance(item, Problem) and not item.entry]
    return footage


def with_frames(shots: Sequence[Shot], fps: float) -> Iterator[tuple[Shot, np.ndarray | str]]:
    """Each shot with a few frames from all through it, or with the reason why there are none."""
    return _read_ahead(_decoded(shots, fps))


def _decoded(shots: Sequence[Shot], fps: float) -> Iterator[tuple[Shot, np.ndarray | str]]:
    for video, own in by_video(shots).items():
        left = dict(enumerate(own))
        try:
            for number, frames in read_frames(video, [(_spread(shot), shot.framing) for shot in own], fps):
                yield left.pop(number), frames
        except SaberError as error:
            yield from ((shot, str(error)) for shot in left.values())


def _spread(shot: Shot) -> list[int]:
    first, last = shot.clips[0][0], shot.clips[-1][-1]
    return sorted({round(first + (last - first) * (place + 0.5) / FRAMES) for place in range(FRAMES)})


def _read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The next is decoded while the model works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
