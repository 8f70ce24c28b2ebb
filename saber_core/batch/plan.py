"""What it takes for a folder to show exactly what a sheet asks for. A take is known by what made it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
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
    replaces: bool
    """Whether another video has its name."""

    @property
    def status(self) -> str:
        return "kept" if self.videos else "replaced" if self.replaces else "new"

    @property
    def named_videos(self) -> dict[str, StoredVideo]:
        return {take_id(self.job.id, index): video for index, video in enumerate(self.videos)}


@dataclass
class Plan:
    takes: list[Take] = field(default_factory=list)
    """In the sheet's order."""
    unwanted: list[StoredVideo] = field(default_factory=list)
    """Takes of the sheet's shots that it no longer asks for."""
    problems: list[tuple[Job, str]] = field(default_factory=list)
    has_new_weights: bool = False
    spared: Collection[str] = ()
    """Shots whose videos are not to be touched."""

    def only(self, shots: Collection[str]) -> "Plan":
        return replace(
            self,
            takes=[take for take in self.takes if take.job.shot in shots],
            unwanted=[video for video in self.unwanted if video.record.shot in shots],
            problems=[(job, text) for job, text in self.problems if job.shot in shots],
            spared={*self.spared, *(take.job.shot for take in self.takes)}.difference(shots),
        )

    def to_make(self) -> list[Take]:
        """Of rows that ask for the very same video, the first. The others get copies."""
        missing = [take for take in self.takes if not take.videos]
        first = {(_content(take.record.request), take.record.graph): take for take in reversed(missing)}
        return [take for take in missing if first[_content(take.record.request), take.record.graph] is take]


def make_plan(file: JobFile, workflow: Workflow, folder: VideoFolder) -> Plan:
    """Changes nothing."""
    plan, by_content = Plan(), defaultdict(list)
    for video in folder.stored.values():
        by_content[_content(video.record.request)].append(video)
    for job in file.jobs:
        try:
            record = workflow.record(job)
            alike = [
                video
                for spelling in workflow.spellings(job)
                for video in by_content.get(_content(spelling.request()), ())
                if workflow.made(video.record, spelling)
            ]
        except SaberError as error:
            plan.problems.append((job, f"{job.where}: {error}"))
            continue
        videos = _whole_batch([video for video in alike if workflow.has_weights_of(video.record)], job, folder)
        plan.has_new_weights |= bool(alike) and not any(workflow.has_weights_of(video.record) for video in alike)
        plan.takes.append(Take(job, record, videos, replaces=not videos and folder.video(job.id) is not None))
    plan.spared = {job.shot for job, _ in plan.problems}
    plan.unwanted = _unwanted(plan, folder, is_whole_sheet=not (file.problems or file.hidden or plan.problems))
    return plan


def arrange(plan: Plan, folder: VideoFolder) -> list[str]:
    """Gives the takes that have been made their names, and sets the unwanted aside. Returns what moved, in words."""
    moved = [f"{video.path.name} moved to earlier/" for video in plan.unwanted]
    for video in plan.unwanted:
        folder.set_aside(video.path)
    named = [(take, name, video) for take in plan.takes for name, video in take.named_videos.items()]
    staying = {video for _, name, video in named if folder.holds_as(video, name)}
    staying |= {video for _, _, video in named if video.record.shot in plan.spared}
    for take, name, video in named:
        if not folder.holds_as(video, name):
            moved.append(f"{name} was already made, as {video.path.relative_to(folder.path)}")
            placed = folder.copy(video) if video in staying else video
            placed.record = _adopted(video.record, take)
            folder.rename(placed, name)
            staying.add(placed)
        elif (adopted := _adopted(video.record, take)) != video.record:
            video.record = adopted
            folder.write_record(video)
    return moved


def _content(request: dict[str, Any], with_seed: bool = True) -> str:
    """All of a request that the workflow's digest leaves out."""
    seed = request.get("seed") if with_seed else None
    return digest([seed, *(request.get(key) for key in ("prompt", "negative", "pictures", "start_frame"))])


def _whole_batch(videos: Sequence[StoredVideo], job: Job, folder: VideoFolder) -> list[StoredVideo]:
    """Of several copies, the one that has its name already, or else the newest."""
    ranked = sorted(videos, key=lambda video: folder.holds_as(video, take_id(job.id, video.record.index)))
    by_index = {video.record.index: video for video in ranked}
    places = range(ranked[-1].record.batch if ranked else 0)
    return [by_index[index] for index in places] if by_index.keys() >= set(places) else []


def _unwanted(plan: Plan, folder: VideoFolder, is_whole_sheet: bool) -> list[StoredVideo]:
    """A video under the name of a take that is still to be made stays until it is replaced."""
    used = {video for take in plan.takes for video in take.videos}
    awaited = {take_id(take.job.id, n) for take in plan.takes if not take.videos for n in range(take.job.batch)}
    shots = {take.job.shot for take in plan.takes}.difference(plan.spared)
    contents = {_content(take.record.request, with_seed=False) for take in plan.takes}
    sheets = {take.job.sheet for take in plan.takes}

    def is_of_the_sheet(record: VideoRecord) -> bool:
        """A shot that has been renamed, or has no id, is known only if every row could be read."""
        is_renamed = _content(record.request, with_seed=False) in contents
        is_unnamed = not record.shot and record.names.get("sheet") in sheets
        return record.shot in shots or (is_whole_sheet and (is_renamed or is_unnamed))

    live = (video for video in folder.stored.values() if video.path.parent == folder.path and video not in used)
    return [video for video in live if video.path.stem not in awaited and is_of_the_sheet(video.record)]


def _adopted(old: VideoRecord, take: Take) -> VideoRecord:
    """The same video's record, as this take would have it. One of format 1 takes on the server's weights."""
    own = {name: getattr(old, name) for name in ("video", "cutouts", "batch", "stamp", "index", "notes", "places")}
    adopted = replace(take.record, **own, weights=take.record.weights or old.weights)
    is_same = (old.shot, old.request, old.weights) == (adopted.shot, adopted.request, adopted.weights)
    return old if is_same else adopted
