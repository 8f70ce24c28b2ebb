"""The page of takes, which `generate` writes and `evaluate` adds its scores to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..files import content_hash, digest
from ..page import write_page
from .folder import VideoFolder, VideoRecord
from .jobs import Job
from .plan import Take
from .scores import METRICS, Measured, ReferenceScore, VideoScore, mark_best

PAGE = "takes.html"


@dataclass(frozen=True)
class Shown:
    job: Job
    result: VideoScore
    label: str = ""
    notes: Sequence[str] = ()


def unscored(job: Job, video: Path | None, record: VideoRecord | None, folder: VideoFolder) -> VideoScore:
    """With the cut-outs that the server made or, where there are none, the job's own pictures."""
    cutouts = [folder.records / name for name in record.cutouts] if record and record.cutouts else job.files
    pairs = zip(job.pictures, cutouts, strict=False)
    return VideoScore(video, references=[ReferenceScore(one.path, cutout, one.scene) for one, cutout in pairs])


def scores_path(job: Job, video: Path, record: VideoRecord | None, folder: VideoFolder) -> Path:
    """Named by all that the scores depend on, so it holds through any renaming."""
    made = [record.video, record.cutouts, record.places] if record else content_hash(video)
    return folder.records / "scores" / f"{digest([made, job.request()['pictures']])}.json"


def planned(take: Take, folder: VideoFolder, label: str, rehearsed: VideoRecord | None = None) -> list[Shown]:
    """Each video of a take, with any scores that it has. One that is not made is shown by its pictures."""
    if not take.videos:
        return [
            Shown(take.job, unscored(take.job, None, rehearsed, folder), label, rehearsed.notes if rehearsed else ())
        ]
    shown = []
    for index, video in enumerate(take.videos):
        result = unscored(take.job, video.path, video.record, folder)
        if measured := Measured.read(scores_path(take.job, video.path, video.record, folder)):
            measured.put_on(result)
        shown.append(Shown(take.job.of_batch(index), result, label, video.record.notes))
    return shown


def write_takes(path: Path, title: str, takes: Sequence[Shown], problems: Sequence[str], **more: Any) -> None:
    shots: dict[str, list[Shown]] = {}
    for take in takes:
        shots.setdefault(take.job.shot, []).append(take)
    for shot in shots.values():
        mark_best([take.result for take in shot])
    is_scored = any(take.result.scores for take in takes)
    values = {"runs": (), **more, "metrics": METRICS if is_scored else ()}
    write_page(path, "takes.html", title=title, shots=shots, problems=problems, **values)
