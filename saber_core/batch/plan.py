"""What it takes for a folder to show exactly what a sheet asks for. A take is known by what made it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import SaberError
from ..files import digest
from .folder import StoredVideo, VideoFolder, VideoRecord
from .jobs import Job, JobFile
from .names import take_id
from .workflow import Workflow


@dataclass(frozen=True)
class Take:
    job: Job
    record: VideoRecord
    """What would make it."""
    videos: list[StoredVideo]
    """Those of its batch, wherever they lie, if they have been made."""
    recipe: tuple[str, str]
    """Equal for takes that are the very same video."""

    @property
    def named_videos(self) -> dict[str, StoredVideo]:
        return {take_id(self.job.id, index): video for index, video in enumerate(self.videos)}


@dataclass
class Plan:
    takes: list[Take] = field(default_factory=list)
    """In the sheet's order."""
    problems: list[tuple[Job, str]] = field(default_factory=list)
    has_new_weights: bool = False
    own: set[StoredVideo] = field(default_factory=set)
    """The videos that are this round's to move. Any other is copied if a take needs it."""
    unwanted: list[StoredVideo] = field(default_factory=list)
    """Takes of the round's shots that the sheet no longer asks for."""

    def to_make(self) -> list[Take]:
        """Of rows that ask for the very same video, the first. The others get copies."""
        return first_of_each((take for take in self.takes if not take.videos), lambda take: take.recipe)

    def in_the_way(self, folder: VideoFolder) -> dict[str, Path]:
        """By a take's name: the file that has it now, and that will go to earlier/."""
        reused = {video.path for take in self.takes for video in take.videos if video in self.own}
        names = (take_id(take.job.id, n) for take in self.takes for n in range(len(take.videos) or take.job.batch))
        return {name: path for name in names if (path := folder.video(name)) and path not in reused}


def make_plan(file: JobFile, workflow: Workflow, folder: VideoFolder, only: Collection[str] | None = None) -> Plan:
    """For the shots in `only`, or for all. Changes nothing."""
    plan, by_content = Plan(), defaultdict(list)
    for video in folder.stored.values():
        by_content[_content(video.record.request)].append(video)
    for job in (job for job in file.jobs if only is None or job.shot in only):
        try:
            record, spellings = workflow.record(job), workflow.spellings(job)
            alike = [
                video
                for spelling in spellings
                for video in by_content.get(_content(spelling.request()), ())
                if workflow.made(video.record, spelling)
            ]
            plainest = record if len(spellings) == 1 else workflow.record(spellings[0])
        except SaberError as error:
            plan.problems.append((job, f"{job.where}: {error}"))
            continue
        current = [video for video in alike if workflow.has_weights_of(video.record)]
        plan.has_new_weights |= bool(alike) and not current
        recipe = _content(plainest.request), plainest.graph
        plan.takes.append(Take(job, record, _whole_batch(current, job, folder), recipe))
    _find_own(plan, file, folder, is_whole_sheet=only is None and not (file.problems or file.hidden or plan.problems))
    return plan


def arrange(plan: Plan, folder: VideoFolder) -> None:
    """Gives the takes that have been made their names. A shot's unwanted ones go once it has all of its new ones."""
    unfinished = {take.record.shot for take in plan.takes if not take.videos}
    for video in plan.unwanted:
        if video.record.shot not in unfinished:
            folder.set_aside(video.path)
    named = [(take, name, video) for take in plan.takes for name, video in take.named_videos.items()]
    movable = plan.own - {video for _, name, video in named if folder.holds_as(video, name)}
    for take, name, video in named:
        record = _adopted(video.record, take)
        if not folder.holds_as(video, name):
            placed = video if video in movable else folder.copy(video)
            movable.discard(video)
            placed.record = record
            folder.rename(placed, name)
        elif record is not video.record:
            video.record = record
            folder.write_record(video)


def first_of_each(takes: Iterable[Take], kind: Callable[[Take], Hashable]) -> list[Take]:
    first: dict[Hashable, Take] = {}
    for take in takes:
        first.setdefault(kind(take), take)
    return list(first.values())


def _content(request: dict[str, Any]) -> str:
    """All of a request that the workflow's digest leaves out."""
    return digest([request.get(key) for key in ("seed", "prompt", "negative", "pictures", "start_frame")])


def _whole_batch(videos: Sequence[StoredVideo], job: Job, folder: VideoFolder) -> list[StoredVideo]:
    """Of several copies, the one that has its name already, or else the newest."""
    ranked = sorted(videos, key=lambda video: folder.holds_as(video, take_id(job.id, video.record.index)))
    by_index = {video.record.index: video for video in ranked}
    places = range(ranked[-1].record.batch if ranked else 0)
    return [by_index[index] for index in places] if by_index.keys() >= set(places) else []


def _find_own(plan: Plan, file: JobFile, folder: VideoFolder, is_whole_sheet: bool) -> None:
    """Only if every row was read can a video that no row names be a renamed shot's, or an unnamed row's old take."""
    used = {video for take in plan.takes for video in take.videos}
    live = [video for video in folder.stored.values() if video.path.parent == folder.path]
    shots = {take.job.shot for take in plan.takes} - {job.shot for job, _ in plan.problems}
    names = {take_id(take.job.id, index) for take in plan.takes for index in range(take.job.batch)}
    own = {video for video in live if video.record.shot in shots or video.path.stem in names}
    if is_whole_sheet:
        # Records before format 3 name no sheet.
        of_this_sheet = [video for video in live if video.record.sheet in ("", file.name)]
        renamed = {video.record.shot for video in used.intersection(of_this_sheet)}
        own |= {video for video in of_this_sheet if not video.record.shot or video.record.shot in renamed}
    plan.unwanted = [video for video in live if video in own and video not in used]
    plan.own = own | set(folder.stored.values()).difference(live)


def _adopted(old: VideoRecord, take: Take) -> VideoRecord:
    """The video's record as this take would have it, or `old` itself if that would change nothing that counts."""
    asked = take.record
    weights = asked.weights or old.weights  # A record of format 1 takes on the server's.
    if (old.shot, old.request, old.weights) == (asked.shot, asked.request, weights) and old.sheet in ("", asked.sheet):
        return old
    made = {name: getattr(old, name) for name in ("video", "cutouts", "batch", "stamp", "index", "notes", "places")}
    return replace(asked, **made, weights=weights)
