"""A folder of generated videos: `<id>.mp4`, what made each in `records/`, and replaced ones in `earlier/`."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from ..files import atomic, content_hash, digest, read_text
from .graphs import VIDEO_SUFFIXES


@dataclass(frozen=True)
class Record:
    request: dict[str, Any]  # the job's row
    graph: str  # digest of the filled workflow
    video: str  # hash of the file, which ties the record to it
    cutouts: list[str]  # each reference as it lay on the canvas: file names in records/


class VideoFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.records = path / "records"

    def video(self, job_id: str) -> Path | None:
        return next(iter(self._videos(job_id)), None)

    def record(self, job_id: str) -> Record | None:
        """What made the job's video, or None if the video is missing, cut short or from elsewhere."""
        try:
            record = Record(**json.loads(read_text(self._record_path(job_id))))
        except (FileNotFoundError, ValueError, TypeError):
            return None
        video = self.video(job_id)
        return record if video and content_hash(video) == record.video else None

    def add(self, job_id: str, request: dict[str, Any], graph: str, video: Path, cutouts: Sequence[Path]) -> Path:
        """Put downloaded files in place. The video goes last, so a job stopped part way is not finished."""
        record = Record(request, graph, content_hash(video), [self._keep_cutout(cutout) for cutout in cutouts])
        for old in self._videos(job_id):
            self._set_aside(job_id, old)
        with atomic(self._record_path(job_id)) as draft:
            draft.write_text(json.dumps(asdict(record), indent=2), encoding="utf-8")
        return video.replace(self.path / f"{job_id}{video.suffix}")

    def _videos(self, job_id: str) -> list[Path]:
        return [path for suffix in VIDEO_SUFFIXES if (path := self.path / f"{job_id}{suffix}").is_file()]

    def _record_path(self, job_id: str) -> Path:
        return self.records / f"{job_id}.json"

    def _keep_cutout(self, download: Path) -> str:
        """Stored once, by its pixels: each run's copy differs in the graph that the server writes into it."""
        with Image.open(download) as cutout:
            name = f"{digest(cutout.tobytes())[:24]}-{cutout.width}.png"
            if not (self.records / name).exists():
                with atomic(self.records / name) as draft:
                    cutout.save(draft)
        return name

    def _set_aside(self, job_id: str, video: Path) -> None:
        kept = self.path / "earlier" / f"{job_id}.{content_hash(video)[:12]}{video.suffix}"
        kept.parent.mkdir(exist_ok=True)
        if self.record(job_id):
            self._record_path(job_id).replace(kept.with_suffix(".json"))
        video.replace(kept)
