"""A folder of takes: `<name>.mp4`, what made each in `records/`, and those that are no longer wanted in `earlier/`."""

import json
import re
import shutil
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from functools import cache, cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any

from PIL import Image

from ..errors import SaberError
from ..files import atomic, content_hash, digest, folded, read_text, sole_holder
from ..references.files import opened
from .graphs import VIDEO_SUFFIXES

FORMAT = 3
EARLIER = "earlier"


@dataclass(frozen=True)
class VideoRecord:
    request: dict[str, Any]  # the job's row
    graph: str  # digest of the workflow
    video: str = ""  # hash of the file, which ties the record to it
    cutouts: list[str] = field(default_factory=list)  # each reference as the model got it: file names in records/
    format: int = FORMAT  # in format 1, `graph` is of the workflow with the job's own words and pictures
    weights: dict[str, str] | None = None  # a hash for each weights file's name; format 1 did not record them
    names: dict[str, Any] = field(default_factory=dict)  # of the pictures and the workflow, for people
    batch: int = 1  # the videos that the job made
    stamp: list[int] = field(default_factory=list)  # the video's size and time, which spare hashing it again
    index: int = 0  # this one's place among them
    shot: str = ""  # the row's id, if it has one of its own
    sheet: str = ""  # the job file's name
    notes: list[str] = field(default_factory=list)  # what the nodes warned of
    places: list[list[float]] = field(default_factory=list)  # each reference's box on the canvas that the model saw


@dataclass(eq=False)
class StoredVideo:
    """It follows its file as that is moved."""

    path: Path
    record: VideoRecord


class VideoFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.records, self.earlier = path / "records", path / EARLIER
        self.is_intact = cache(self._is_intact)

    def held(self) -> AbstractContextManager[None]:
        """Keeps any other command from writing here."""
        refusal = f"Another saber generate is writing to {self.path}. Wait, or use another --out."
        return sole_holder(self.records / ".lock", 0, refusal)

    @cached_property
    def stored(self) -> dict[Path, StoredVideo]:
        """Every video here or in earlier/ that is whole, and has a record. The newest is last."""
        files = chain(self.path.glob("*.*"), self.earlier.glob("*.*"))
        found = [StoredVideo(path, record) for path in files if (record := self._read_record(path))]
        return {one.path: one for one in sorted(found, key=lambda one: one.record.stamp[1:])}

    def video(self, name: str) -> Path | None:
        return next(iter(self._videos(name)), None)

    def record(self, name: str) -> VideoRecord | None:
        """What made the video, or None if it is missing, cut short or from elsewhere."""
        video = self.video(name)
        return self.stored[video].record if video and video in self.stored else None

    def earlier_videos(self) -> set[Path]:
        return {path for path in self.earlier.glob("*.*") if path.suffix in VIDEO_SUFFIXES}

    def holds_as(self, stored: StoredVideo, name: str) -> bool:
        return stored.path.stem == name and stored.path.parent == self.path

    def add(self, name: str, record: VideoRecord, download: Path) -> Path:
        """Gives a video that has no record yet its name. Whatever has that name now moves to earlier/."""
        return self.rename(StoredVideo(download, replace(record, video=content_hash(download))), name)

    def rename(self, stored: StoredVideo, name: str) -> Path:
        for other in self._videos(name):
            if not other.samefile(stored.path):  # It can be, where a name's case does not count.
                self.set_aside(other)
        self._move(stored, self.path / f"{name}{stored.path.suffix}")
        return stored.path

    def copy(self, stored: StoredVideo) -> StoredVideo:
        """A hidden copy, which is then to be renamed."""
        return StoredVideo(Path(shutil.copy2(stored.path, self.records / f".copy{stored.path.suffix}")), stored.record)

    def set_aside(self, video: Path) -> Path:
        """Its name there has its seed, and the time when it was made."""
        stored = self.stored.get(video) or self._in_another_case(video)
        seed = stored.record.request["seed"] if stored else None
        name = video.stem if seed is None or f"-seed{seed}" in video.stem else f"{video.stem}-seed{seed}"
        made = datetime.fromtimestamp(video.stat().st_mtime).astimezone()
        names = (f"{name} {made:%Y-%m-%d %H.%M}{f' ({number})' if number > 1 else ''}" for number in count(1))
        free = next(name for name in names if not any((self.earlier / f"{name}{s}").exists() for s in VIDEO_SUFFIXES))
        target = self.earlier / f"{free}{video.suffix}"
        self.earlier.mkdir(exist_ok=True)
        if stored is None:
            return video.rename(target)
        self._move(stored, target)
        return target

    def write_record(self, stored: StoredVideo, path: Path | None = None) -> None:
        """For the video as it lies now, or as it is about to at `path`."""
        stored.record = replace(stored.record, stamp=_stamp(stored.path))
        with atomic(self._record_path(path or stored.path)) as draft:
            draft.write_text(json.dumps(asdict(stored.record), indent=2), encoding="utf-8")

    def keep_cutout(self, download: Path) -> str:
        """Stored once, by its pixels: each run's copy differs in the graph that the server writes into it."""
        with Image.open(download) as cutout:
            name = _cutout_name(cutout)
            if not self._is_intact(name):
                with atomic(self.records / name) as draft:
                    cutout.save(draft)
        return name

    def _move(self, stored: StoredVideo, target: Path) -> None:
        """Wherever this is stopped, the video has a record."""
        source, had_record = stored.path, self.stored.pop(stored.path, None)
        self.write_record(stored, target)
        stored.path = source.replace(target)
        self.stored[target] = stored
        if had_record and not self._record_path(source).samefile(self._record_path(target)):
            self._record_path(source).unlink()

    def _in_another_case(self, video: Path) -> StoredVideo | None:
        alike = (stored for path, stored in self.stored.items() if folded(path.name) == folded(video.name))
        return next((stored for stored in alike if stored.path.samefile(video)), None)

    def _read_record(self, video: Path) -> VideoRecord | None:
        if video.suffix not in VIDEO_SUFFIXES:
            return None
        try:
            fields = {"format": 1, **json.loads(read_text(self._record_path(video)))}
            record = VideoRecord(**_from_name(video, fields.get("batch", 1)) | fields)
        except (FileNotFoundError, ValueError, TypeError):
            return None
        return record if _stamp(video) == record.stamp or content_hash(video) == record.video else None

    def _is_intact(self, cutout: str) -> bool:
        try:
            with opened(self.records / cutout) as picture:
                return _cutout_name(picture) == cutout
        except SaberError:
            return False

    def _videos(self, name: str) -> list[Path]:
        return [path for suffix in VIDEO_SUFFIXES if (path := self.path / f"{name}{suffix}").is_file()]

    def _record_path(self, video: Path) -> Path:
        return (self.earlier if video.parent == self.earlier else self.records) / f"{video.stem}.json"


def _from_name(video: Path, batch: int) -> dict[str, Any]:
    """What records did not hold before format 3. A name in earlier/ then ended in a hash."""
    ((shot, number),) = re.findall(r"^(.+?)(?:-seed\d+)?(?:-batch(\d+))?(?:\.[0-9a-f]{12})?$", video.stem)
    return {"shot": shot, "index": int(number) - 1 if number and batch > 1 else 0}


def _cutout_name(cutout: Image.Image) -> str:
    return f"{digest(cutout.tobytes())[:24]}-{cutout.width}.png"


def _stamp(video: Path) -> list[int]:
    stat = video.stat()
    return [stat.st_size, stat.st_mtime_ns]
