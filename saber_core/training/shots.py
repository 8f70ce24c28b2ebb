"""From a user's footage to the shots and clips that training uses. `train` and `preview` both go by this."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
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
from .cache import Cache
from .config import TrainConfig
from .index import Entry, Problem, is_still, read_index
from .scenes import Scene, find_scenes
from .video import Framing, bucket, read_clips, read_still, tick_at


@dataclass(frozen=True)
class Shot:
    entry: Entry
    name: str
    framing: Framing
    clips: Sequence[range]
    """Each one's frames, counted at the model's rate from the start of the file."""


@dataclass
class Footage:
    shots: list[Shot] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    seconds: float = 0.0
    """Of all the video that could be read, used or not."""


def entries_of(config: TrainConfig, show: Callable[[str], None] = print) -> list[Entry | Problem]:
    root = Path(config.video_root) if config.video_root else None
    return read_index(Path(config.data), Path(config.out or "."), root, show)


def scan(videos: Sequence[Path], cache: Cache, workers: int, quiet: bool = False) -> dict[Path, list[Scene] | str]:
    """Each file's scenes, or the reason why it cannot be used."""
    with ThreadPoolExecutor(max(1, workers)) as pool:
        results = pool.map(partial(_scenes, cache=cache), videos)
        return dict(zip(videos, tqdm(results, "finding shots", len(videos), delay=1, disable=quiet), strict=True))


def videos_in(found: Sequence[Entry | Problem]) -> list[Path]:
    return list(dict.fromkeys(item.video for item in found if isinstance(item, Entry)))


def plan(found: Sequence[Entry | Problem], scenes: dict[Path, list[Scene] | str], config: TrainConfig) -> Footage:
    footage = Footage(problems=[item for item in found if isinstance(item, Problem)])
    footage.seconds = sum(scanned[-1].end for scanned in scenes.values() if not isinstance(scanned, str))
    for entry in (item for item in found if isinstance(item, Entry)):
        if isinstance(scanned := scenes[entry.video], str):
            footage.problems.append(Problem(entry.name, scanned))
        elif is_still(entry.video):
            footage.shots.append(Shot(entry, entry.name, _framing(scanned[0], config), [range(1)]))
        else:
            _add_shots(footage, entry, scanned, config)
    return footage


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


def _scenes(video: Path, cache: Cache) -> list[Scene] | str:
    try:
        return cache.scenes_of(video, _whole_picture if is_still(video) else find_scenes)
    except SaberError as error:
        return str(error)
    except PermissionError as error:
        return f"it cannot be read ({error})."


def _whole_picture(path: Path) -> list[Scene]:
    read_picture(path, max_pixels=1)  # so that a damaged one is left out now
    return [Scene(0, 0, (0, 0, *reference_size(path)), 1, sideways=False)]


def _add_shots(footage: Footage, entry: Entry, scenes: Sequence[Scene], config: TrainConfig) -> None:
    needed, shots, longest = min(config.min_frames, config.frames), [], 0
    for scene in scenes:
        start, end = max(scene.start, entry.start), min(scene.end, entry.end)
        ticks = range(tick_at(start, config.fps), tick_at(end, config.fps))
        parts = [ticks[first : first + config.frames] for first in range(0, len(ticks), config.frames)]
        longest = max(longest, len(ticks))
        if clips := [part[: whole_length(len(part))] for part in parts if whole_length(len(part)) >= needed]:
            shots.append(Shot(entry, f"{entry.name}, {start:.1f}-{end:.1f} s", _framing(scene, config), clips))
    footage.shots += shots
    if entry.start >= scenes[-1].end:
        footage.problems.append(Problem(entry.name, f"start is after its end, at {scenes[-1].end:.1f} s."))
    elif not shots:
        reason = f"too short: its longest shot has {longest} frames at {config.fps:g} fps, and min_frames is {needed}."
        footage.problems.append(Problem(entry.name, reason))


def _framing(scene: Scene, config: TrainConfig) -> Framing:
    """The middle of the picture, in the shape of its bucket."""
    left, top, width, height = scene.box
    across, down = bucket(width * scene.pixel_aspect / height, config)
    shape = across / down / scene.pixel_aspect
    used = max(1, min(width, round(height * shape))), max(1, min(height, round(width / shape)))
    box = left + (width - used[0]) // 2, top + (height - used[1]) // 2, *used
    return Framing(box, (down, across) if scene.sideways else (across, down))
