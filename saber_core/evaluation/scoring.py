"""Scores one job's video in one folder, and averages the scores of several folders fairly."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from statistics import fmean

import numpy as np

from ..batch.folder import VideoFolder
from ..batch.jobs import Job
from ..errors import SaberError
from . import pixel_metrics
from .dino_metrics import Dino, SubjectFeatures, consistency, identity
from .media import read_frames, read_rgba

METRICS = ("identity", "consistency", "flicker", "motion", "copy_paste")
LEAST_MOTION = 0.25
"""Compression alone gives a still up to about 0.2."""


@dataclass
class ReferenceScore:
    picture: Path
    cutout: Path
    scene: bool
    identity: float | None = None
    copy_paste: float | None = None


@dataclass
class VideoScore:
    video: Path | None
    scores: dict[str, float] = field(default_factory=dict)  # a metric that could not be measured is absent
    references: list[ReferenceScore] = field(default_factory=list)
    problem: str | None = None
    frozen: bool = False
    best: bool = False


class Scorer:
    def __init__(self, dino: Dino) -> None:
        self._dino = dino
        # Jobs and runs mostly share their references.
        self._subject = lru_cache(maxsize=1024)(self._embed_subject)

    def score(self, job: Job, folder: VideoFolder) -> VideoScore:
        """What stands in the way is returned as the `problem`, with whatever could still be measured."""
        result = VideoScore(folder.video(job.id))
        if result.video is None:
            result.problem = "there is no video. Run saber generate."
            return result
        try:
            result.references = _references(job, folder)
            self._measure(read_frames(result.video), result)
        except (SaberError, OSError) as error:
            result.problem = str(error)
        return result

    def _measure(self, frames: np.ndarray, result: VideoScore) -> None:
        features = self._dino.frames(frames)
        result.scores["consistency"] = consistency(features)
        result.scores["flicker"], result.scores["motion"] = pixel_metrics.flicker(frames), pixel_metrics.motion(frames)
        # A scene is meant to stay where it is, and would match on its background alone.
        subjects = [reference for reference in result.references if not reference.scene]
        for reference in subjects:
            cutout = read_rgba(reference.cutout)
            if reference.cutout == reference.picture and (cutout[..., 3] > 127).all():
                raise SaberError(
                    f"{reference.picture.name} has no transparency, and the folder has no cut-out for this video. "
                    "Make the video with saber generate, or give a cut-out PNG."
                )
            reference.identity = identity(features, self._subject(reference.cutout))
            reference.copy_paste = pixel_metrics.copy_paste(frames, cutout)
        if subjects:
            for metric in ("identity", "copy_paste"):
                result.scores[metric] = fmean(getattr(reference, metric) for reference in subjects)

    def _embed_subject(self, cutout: Path) -> SubjectFeatures:
        return self._dino.subject(read_rgba(cutout))


def mark_best(takes: Sequence[VideoScore]) -> None:
    """Of several, the one most like its subjects. A frozen copy is more like them than any video, so it is left out."""
    scored = [take for take in takes if not take.problem]
    for take in scored:
        pasted = take.scores.get("copy_paste", 0) > 0.9 and take.scores["consistency"] > 0.99
        take.frozen = take.scores["motion"] < LEAST_MOTION or pasted
    if len(takes) > 1 and (moving := [take for take in scored if not take.frozen]):
        max(moving, key=lambda take: take.scores.get("identity", take.scores["consistency"])).best = True


def mean_scores(table: Sequence[Sequence[VideoScore]], run: int) -> dict[str, dict[str, float | None]]:
    """One run's means over `table[job][run]`, counting only the jobs that every run has that score for.

    Otherwise a run would gain by failing on the hard jobs.
    """
    means: dict[str, dict[str, float | None]] = {}
    for metric in METRICS:
        values = [row[run].scores[metric] for row in table if all(metric in video.scores for video in row)]
        means[metric] = {"mean": fmean(values) if values else None, "jobs": len(values)}
    return means


def _references(job: Job, folder: VideoFolder) -> list[ReferenceScore]:
    """The cut-outs that the server made or, for a video from elsewhere, the job's own pictures."""
    cutouts = [picture.path for picture in job.pictures]
    if record := folder.record(job.id):
        # Another seed or size is a fair thing to compare; another prompt or picture is another job.
        if any(record.request[key] != job.request()[key] for key in ("prompt", "pictures")):
            raise SaberError("the video was made from another prompt or other pictures. Run saber generate again.")
        cutouts = [folder.records / name for name in record.cutouts]
    return [ReferenceScore(p.path, cutout, p.scene) for p, cutout in zip(job.pictures, cutouts, strict=True)]
