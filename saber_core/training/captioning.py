"""Finds the shots that have no caption of their own, and the frames to show a model."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..errors import SaberError
from .captioner import FRAMES
from .config import TrainConfig
from .index import Entry, Problem, entries_in
from .shots import Footage, Scanned, Shot, by_video, plan, read_frames, shots_of


def wanted(found: Sequence[Entry | Problem]) -> list[Entry]:
    """All of each file, or only those parts that the index has a row with times and an empty caption for.

    A file whose caption cannot be read is left alone, so that it does not end up with two.
    """
    unreadable = {item.video for item in found if isinstance(item, Problem)}
    entries = [entry for entry in entries_in(found) if entry.video not in unreadable]
    parts = [entry for entry in entries if not entry.caption.strip() and not entry.is_whole]
    in_parts = {entry.video for entry in parts}
    videos = dict.fromkeys(entry.video for entry in entries if entry.video not in in_parts)
    return [*parts, *(Entry(video.name, video, "") for video in videos)]


def uncaptioned(found: Sequence[Entry | Problem], scenes: Scanned, config: TrainConfig) -> Footage:
    """Its problems are what no caption can mend."""
    readable = [item for item in found if isinstance(item, Entry) and item.video in scenes]
    captioned = by_video(plan(readable, scenes, config).shots)
    footage = Footage(problems=[item for item in found if isinstance(item, Problem) and not item.entry])
    for entry in wanted(found):
        try:
            shots = shots_of(entry, scenes[entry.video], config)
        except SaberError as error:
            footage.problems.append(Problem(entry.name, str(error)))
        else:
            footage.shots += [shot for shot in shots if not any(map(shot.overlaps, captioned.get(entry.video, ())))]
    return footage


def with_frames(shots: Sequence[Shot], fps: float) -> Iterator[tuple[Shot, np.ndarray | str]]:
    """Each shot with a few of its frames, or with the reason why there are none. The next is decoded meanwhile."""
    decoded = _decoded(shots, fps)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, decoded, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, decoded, None)
            yield item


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
