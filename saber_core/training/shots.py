"""From a user's footage to the shots and clips that training uses. `train` and `preview` both go by this."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..errors import SaberError
from ..model.geometry import whole_length
from ..references.files import read_picture
from ..references.painted import reference_size
from .cache import Notes
from .config import TrainConfig
from .index import Entry, Problem, entries_in, is_still, read_index, walk
from .scenes import Scene, find_scenes
from .video import Framing, bucket, rate_for, read_clips, read_still, tick_at

Scanned = dict[Path, list[Scene] | str]
"""Each file's scenes, or the reason why it cannot be used."""
NOT_ITS_OWN = (
    "it shares one caption with other shots. Run `saber caption` to give each its own, or add --share-captions if "
    "that caption is true of them all."
)
SLIVER = 0.02
"""Seconds. A row's rounded times may reach this far into the next shot."""
GLIMPSE = 0.5
"""Seconds. A caption is not of anything that its footage shows for less."""


@dataclass(frozen=True, eq=False)
class Shot:
    entry: Entry
    name: str
    framing: Framing
    clips: Sequence[range]
    """Each one's frames, counted at the model's rate from the start of the file."""
    start: float = 0.0
    end: float = 0.0

    def overlaps(self, other: "Shot") -> bool:
        """For one of the same file."""
        return self.clips[0].start < other.clips[-1].stop and other.clips[0].start < self.clips[-1].stop


@dataclass
class Footage:
    shots: list[Shot] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    seconds: float = 0.0
    """Of all the video that could be read, used or not."""


def entries_of(config: TrainConfig, show: Callable[[str], None] = print) -> list[Entry | Problem]:
    root = Path(config.video_root) if config.video_root else None
    return read_index(Path(config.data), Path(config.out or "."), root, show)


def scan(videos: Sequence[Path], notes: Notes, config: TrainConfig, quiet: bool = False) -> Scanned:
    with ThreadPoolExecutor(max(1, config.workers)) as pool:
        results = pool.map(partial(_scenes, notes=notes, old_shots=config.old_shots), videos)
        return dict(zip(videos, tqdm(results, "finding shots", len(videos), delay=1, disable=quiet), strict=True))


def videos_in(found: Sequence[Entry | Problem]) -> list[Path]:
    return list(dict.fromkeys(item.video for item in found if isinstance(item, Entry)))


def plan(found: Sequence[Entry | Problem], scenes: Scanned, config: TrainConfig) -> Footage:
    """An entry that spans several shots has no caption for any one of them, unless captions are to be shared."""
    footage, edited = Footage(), set[Shot]()
    footage.seconds = sum(scanned[-1].end for scanned in scenes.values() if not isinstance(scanned, str))
    for entry in (item for item in found if isinstance(item, Entry)):
        try:
            shots = shots_of(entry, scenes[entry.video], config)
        except SaberError as error:
            footage.problems.append(Problem(entry.name, str(error)))
            continue
        footage.shots += shots
        if not config.old_shots and (len(shots) > 1 or _has_another_shot(shots[0], scenes[entry.video])):
            edited.update(shots)

    own = by_video([shot for shot in footage.shots if shot not in edited])
    lacking = {shot for shot in edited if not any(map(shot.overlaps, own.get(shot.entry.video, ())))}
    footage.problems[:0] = [item for item in found if isinstance(item, Problem) and not _is_made_up_for(item, own)]
    footage.problems += _without_rows(found, footage.shots, scenes, config)
    if config.share_captions:
        footage.shots = [shot for shot in footage.shots if shot not in edited or shot in lacking]
    else:
        footage.problems += [Problem(shot.name, NOT_ITS_OWN) for shot in footage.shots if shot in lacking]
        footage.shots = [shot for shot in footage.shots if shot not in edited]
    return footage


def files_of_format_1(config: TrainConfig, scenes: Scanned) -> list[tuple[Path, float]]:
    """The videos that 0.1.0 made a clip of, in its order, with their lengths. It read no index in a folder."""
    data = Path(config.data)
    found = walk(data, Path(config.out)) if data.is_dir() else entries_of(config, lambda _: None)
    videos = [
        item.video for item in found if isinstance(item, Entry) and item.video.is_file() and not is_still(item.video)
    ]
    ends = [(video, own[-1].end) for video in videos if isinstance(own := scenes.get(video), list)]
    return [(video, end) for video, end in ends if _clips(range(tick_at(end, config.fps)), config)]


def by_video(shots: Sequence[Shot]) -> dict[Path, list[Shot]]:
    groups = defaultdict(list)
    for shot in shots:
        groups[shot.entry.video].append(shot)
    return groups


def read_frames(
    video: Path, clips: Sequence[tuple[Sequence[int], Framing]], fps: float
) -> Iterator[tuple[int, np.ndarray]]:
    """`read_clips`, for a still too."""
    if is_still(video):
        return ((number, read_still(video, framing.size)) for number, (_, framing) in enumerate(clips))
    return read_clips(video, clips, fps)


def _scenes(video: Path, notes: Notes, old_shots: bool) -> list[Scene] | str:
    try:
        find = _whole_picture if is_still(video) else partial(find_scenes, old_shots=old_shots)
        return notes.scenes_of(video, find, old_shots)
    except SaberError as error:
        return str(error)
    except PermissionError as error:
        return f"it cannot be read ({error})."


def _whole_picture(path: Path) -> list[Scene]:
    read_picture(path, max_pixels=1)  # so that a damaged one is left out now
    return [Scene(0, 0, (0, 0, *reference_size(path)), 1, sideways=False)]


def shots_of(entry: Entry, scenes: list[Scene] | str, config: TrainConfig) -> list[Shot]:
    """Raises if there are none."""
    if isinstance(scenes, str):
        raise SaberError(scenes)
    if is_still(entry.video):
        return [Shot(entry, entry.name, _framing(scenes[0], config), [range(1)])]
    if entry.start >= scenes[-1].end:
        raise SaberError(f"start is after its end, at {scenes[-1].end:.1f} s.")
    shots, lengths, fps = [], [], rate_for(entry.video, config.fps)
    for scene in scenes[bisect(scenes, entry.start, key=lambda scene: scene.end) :]:
        start, end = max(scene.start, entry.start), min(scene.end, entry.end)
        if start >= entry.end:
            break
        if not scene.is_black and end - start > SLIVER:
            ticks = range(tick_at(start, fps), tick_at(end, fps))
            lengths.append(len(ticks))
            if clips := _clips(ticks, config):
                shots.append(
                    Shot(entry, f"{entry.name}, {start:.1f}-{end:.1f} s", _framing(scene, config), clips, start, end)
                )
    if not lengths:
        raise SaberError("it is black.")
    if not shots:
        needed = min(config.min_frames, config.frames)
        raise SaberError(
            f"too short: its longest shot has {max(lengths)} frames at {fps:g} fps, and min_frames is {needed}."
        )
    return shots


def _clips(ticks: range, config: TrainConfig) -> list[range]:
    parts = [ticks[first : first + config.frames] for first in range(0, len(ticks), config.frames)]
    clips = [part[: whole_length(len(part))] for part in parts]
    return [clip for clip in clips if len(clip) >= min(config.min_frames, config.frames)]


def _has_another_shot(shot: Shot, scenes: list[Scene] | str) -> bool:
    """Whether its entry also covers a shot that is too short to train on, and that the caption may be of."""
    entry = shot.entry
    if isinstance(scenes, str):
        return False
    first, last = (bisect(scenes, time, key=lambda scene: scene.end) for time in (entry.start, entry.end))
    others = (scene for scene in scenes[first : last + 1] if not scene.is_black and _shared(scene, shot) <= 0)
    return any(_shared(scene, entry) >= GLIMPSE for scene in others)


def _shared(first: Scene | Shot | Entry, second: Scene | Shot | Entry) -> float:
    """In seconds."""
    return min(first.end, second.end) - max(first.start, second.start)


def _is_made_up_for(problem: Problem, captioned: Mapping[Path, Sequence[Shot]]) -> bool:
    """Whether it is a row with an empty caption, for footage that another row has a caption for."""
    if (entry := problem.entry) is None:
        return False
    return any(is_still(entry.video) or _shared(shot, entry) > SLIVER for shot in captioned.get(entry.video, ()))


def _without_rows(
    found: Sequence[Entry | Problem], shots: Sequence[Shot], scenes: Scanned, config: TrainConfig
) -> Iterator[Problem]:
    """For each file that an index has only parts of."""
    rows = defaultdict(list)
    for entry in entries_in(found):
        rows[entry.video].append(entry)
    for video in by_video(shots):
        if is_still(video) or any(entry.is_whole for entry in rows[video]):
            continue
        whole = shots_of(Entry(video.name, video, ""), scenes[video], config)
        if rest := [shot for shot in whole if not any(_shared(shot, entry) > SLIVER for entry in rows[video])]:
            first = f"{rest[0].start:.1f}-{rest[0].end:.1f} s"
            yield Problem(video.name, f"{len(rest)} shot(s) have no row, from {first} on. `saber caption` adds them.")


def _framing(scene: Scene, config: TrainConfig) -> Framing:
    """The middle of the picture, in the shape of its bucket."""
    left, top, width, height = scene.box
    across, down = bucket(width * scene.pixel_aspect / height, config)
    shape = across / down / scene.pixel_aspect
    used = max(1, min(width, round(height * shape))), max(1, min(height, round(width / shape)))
    box = left + (width - used[0]) // 2, top + (height - used[1]) // 2, *used
    return Framing(box, (down, across) if scene.sideways else (across, down), scene.interlaced)
