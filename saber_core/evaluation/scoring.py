"""Scores one job's video in one folder, and averages the scores of several folders fairly."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from statistics import fmean

from ..batch.folder import VideoFolder, VideoRecord
from ..batch.jobs import Job
from ..batch.scores import METRICS, Measured, VideoScore
from ..batch.takes_page import scores_path, unscored
from ..errors import SaberError
from . import pixel_metrics
from .dino_metrics import Dino, SubjectFeatures, consistency, identity
from .media import read_frames, read_rgba


class Scorer:
    def __init__(self, model: str) -> None:
        self.model, self.measured = model, 0
        # Jobs and runs mostly share their references.
        self._subject = lru_cache(maxsize=1024)(self._embed_subject)

    @cached_property
    def _dino(self) -> Dino:
        return Dino(self.model)

    def score(self, job: Job, folder: VideoFolder) -> VideoScore:
        """What stands in the way is returned as the `problem`, with whatever could still be measured."""
        video, record = folder.video(job.id), folder.record(job.id)
        if video is None:
            return VideoScore(None, problem="there is no video. Run saber generate.")
        # Another seed or size is a fair thing to compare; another prompt or picture is another job.
        if record and any(record.request[key] != job.request()[key] for key in ("prompt", "pictures")):
            problem = "the video was made from another prompt or other pictures. Run saber generate again."
            return VideoScore(video, problem=problem)
        result, path = unscored(job, video, record, folder), scores_path(job, video, record, folder)
        if (earlier := Measured.read(path)) and earlier.model == self.model:
            earlier.put_on(result)
            return result
        dino = self._dino  # A model that cannot be loaded stops the command.
        try:
            self._measure(dino, video, record, result)
        except (SaberError, OSError) as error:
            result.problem = str(error)
            return result
        references = [[reference.identity, reference.copy_paste] for reference in result.references]
        Measured(self.model, result.scores, references, result.frozen).write(path)
        self.measured += 1
        return result

    def _measure(self, dino: Dino, video: Path, record: VideoRecord | None, result: VideoScore) -> None:
        frames = read_frames(video)
        features = dino.frames(frames)
        result.scores["consistency"], result.frozen = consistency(features), pixel_metrics.is_frozen(frames)
        result.scores["flicker"], result.scores["motion"] = pixel_metrics.flicker(frames), pixel_metrics.motion(frames)
        for index, reference in enumerate(result.references):
            if reference.scene:  # It is meant to stay where it is, and would match on its background alone.
                continue
            cutout = read_rgba(reference.cutout)
            if reference.cutout == reference.picture and (cutout[..., 3] > 127).all():
                raise SaberError(
                    f"{reference.picture.name} has no transparency, and the folder has no cut-out for this video. "
                    "Make the video with saber generate, or give a cut-out PNG."
                )
            reference.identity = identity(features, self._subject(reference.cutout))
            # A record without places is of a model that saw no canvas, or does not say which.
            if record is None or record.places:
                place = record.places[index] if record else None
                reference.copy_paste = pixel_metrics.copy_paste(frames, cutout, place)
        for metric in ("identity", "copy_paste"):
            if values := [value for one in result.references if (value := getattr(one, metric)) is not None]:
                result.scores[metric] = fmean(values)

    def _embed_subject(self, cutout: Path) -> SubjectFeatures:
        return self._dino.subject(read_rgba(cutout))


def mean_scores(table: Sequence[Sequence[VideoScore]], run: int) -> dict[str, dict[str, float | None]]:
    """One run's means over `table[job][run]`, counting only the jobs that every run has that score for.

    Otherwise a run would gain by failing on the hard jobs.
    """
    means: dict[str, dict[str, float | None]] = {}
    for metric in METRICS:
        values = [row[run].scores[metric] for row in table if all(metric in video.scores for video in row)]
        means[metric] = {"mean": fmean(values) if values else None, "jobs": len(values)}
    return means
