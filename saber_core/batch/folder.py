"""A folder of generated videos: `<id>.mp4`, what made each in `records/`, and replaced ones in `earlier/`."""

import json
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from PIL import Image

from ..errors import SaberError
from ..files import atomic, content_hash, digest, read_text, sole_holder
from ..references.files import opened
from .graphs import VIDEO_SUFFIXES

FORMAT = 2


@dataclass(frozen=True)
class VideoRecord:
    request: dict[str, Any]  # the job's row
    graph: str  # digest of the workflow
    video: str = ""  # hash of the file, which ties the record to it
    cutouts: list[str] = field(default_factory=list)  # each reference as the model got it: file names in records/
    format: int = 1
    weights: dict[str, str] = field(default_factory=dict)  # a hash for each weights file's name
    names: dict[str, Any] = field(default_factory=dict)  # of the pictures and the workflow, for people
    batch: int = 1  # the videos that the job made
    stamp: list[int] = field(default_factory=list)  # the video's size and time, which spare hashing it again


def take_id(job_id: str, index: int) -> str:
    """Of a video of a batch, counted from 0."""
    return f"{job_id}-batch{index + 1}" if index else job_id


class VideoFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.records = path / "records"
        self.is_intact = cache(self._is_intact)

    def held(self) -> AbstractContextManager[None]:
        """Keeps any other command from writing here."""
        refusal = f"Another saber generate is writing to {self.path}. Wait, or use another --out."
        return sole_holder(self.records / ".lock", 0, refusal)

    def video(self, job_id: str) -> Path | None:
        return next(iter(self._videos(job_id)), None)

    def record(self, job_id: str) -> VideoRecord | None:
        """What made the job's video, or None if the video is missing, cut short or from elsewhere."""
        try:
            record = VideoRecord(**json.loads(read_text(self._record_path(job_id))))
        except (FileNotFoundError, ValueError, TypeError):
            return None
        video = self.video(job_id)
        return record if video and (_stamp(video) == record.stamp or content_hash(video) == record.video) else None

    def add(self, job_id: str, record: VideoRecord, video: Path) -> Path:
        """Put a downloaded video in place. It goes last, so a job stopped part way is not finished."""
        for old in self._videos(job_id):
            self._set_aside(job_id, old)
        self.write_record(job_id, replace(record, video=content_hash(video)), video)
        return video.replace(self.path / f"{job_id}{video.suffix}")

    def write_record(self, job_id: str, record: VideoRecord, video: Path) -> None:
        record = replace(record, format=FORMAT, stamp=_stamp(video))
        with atomic(self._record_path(job_id)) as draft:
            draft.write_text(json.dumps(asdict(record), indent=2), encoding="utf-8")

    def keep_cutout(self, download: Path) -> str:
        """Stored once, by its pixels: each run's copy differs in the graph that the server writes into it."""
        with Image.open(download) as cutout:
            name = _cutout_name(cutout)
            if not self._is_intact(name):
                with atomic(self.records / name) as draft:
                    cutout.save(draft)
        return name

    def _is_intact(self, cutout: str) -> bool:
        try:
            with opened(self.records / cutout) as picture:
                return _cutout_name(picture) == cutout
        except SaberError:
            return False

    def _videos(self, job_id: str) -> list[Path]:
        return [path for suffix in VIDEO_SUFFIXES if (path := self.path / f"{job_id}{suffix}").is_file()]

    def _record_path(self, job_id: str) -> Path:
        return self.records / f"{job_id}.json"

    def _set_aside(self, job_id: str, video: Path) -> None:
        kept = self.path / "earlier" / f"{job_id}.{content_hash(video)[:12]}{video.suffix}"
        kept.parent.mkdir(exist_ok=True)
        if self.record(job_id):
            self._record_path(job_id).replace(kept.with_suffix(".json"))
        video.replace(kept)


def _cutout_name(cutout: Image.Image) -> str:
    return f"{digest(cutout.tobytes())[:24]}-{cutout.width}.png"


def _stamp(video: Path) -> list[int]:
    stat = video.stat()
    return [stat.st_size, stat.st_mtime_ns]
