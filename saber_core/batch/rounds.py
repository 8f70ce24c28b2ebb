"""One round of `generate`: a plan, which is then either carried out or only rehearsed."""

import sys
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from tqdm import tqdm

from ..errors import SaberError
from ..files import digest
from .client import AsyncClient, OnProgress
from .folder import VideoFolder, VideoRecord
from .graphs import weights_in, with_separator
from .jobs import Job, JobFile
from .maker import VideoMaker
from .plan import Plan, Take, arrange, first_of_each, make_plan
from .pool import ServerPool, warn
from .takes_page import PAGE, planned, write_takes
from .validation import check_inputs
from .workflow import Workflow

Outcome = tuple[dict[str, int], Path]
"""How many takes came to what, and the page that shows them."""


@dataclass
class Round:
    file: JobFile
    only: Collection[str] | None
    workflow: Workflow
    folder: VideoFolder
    pool: ServerPool
    _told: set[str] = field(default_factory=set)

    async def run(self) -> Outcome:
        plan, earlier = await self._first_plan(), self.folder.earlier_videos()
        _say(*(self._line(take, "kept") for take in plan.takes if self._source(take)))
        arrange(plan, self.folder)
        damaged = {take.job.id: take for take in plan.takes if not self._has_cutouts(take)}
        to_make, maker = plan.to_make(), VideoMaker(self.workflow, self.folder)

        async def work(server: AsyncClient, job: Job, on_progress: OnProgress) -> None:
            if job.id in damaged:
                self._mend(damaged[job.id], await maker.rehearse(server, job, on_progress))
                return
            videos, record = await maker.make(server, job, on_progress)
            self._tell(job, record.notes)
            _say(*map(str, videos))

        try:
            if to_make:
                await self.pool.drop_stale_models(weights_in(self.workflow.template))
            left = await self.pool.run([take.job for take in (*to_make, *damaged.values())], work)
        except BaseException:
            with suppress(OSError):  # A full disk would hide its own message.
                self._finish(earlier)
            raise
        kept = sum(len(take.videos) for take in plan.takes)
        made = sum(len(take.videos) for take in self._finish(earlier).takes) - kept
        counts = {"made": made, "already finished": kept, "not run": sum(job.batch for job in left)}
        return counts, self.folder.path / PAGE

    async def rehearse(self) -> Outcome:
        plan, maker = await self._first_plan(), VideoMaker(self.workflow, self.folder)
        missing = [take for take in plan.takes if not take.videos]
        # Takes that differ only in their seeds need one rehearsal.
        kinds = {take.job.id: digest(take.record.request | {"seed": 0}) for take in missing}
        checked = await self._accepted([take.job for take in first_of_each(missing, lambda take: kinds[take.job.id])])
        rehearsed: dict[str, VideoRecord] = {}

        async def work(server: AsyncClient, job: Job, on_progress: OnProgress) -> None:
            rehearsed[kinds[job.id]] = record = await maker.rehearse(server, job, on_progress)
            self._tell(job, record.notes)

        unchecked = {kinds[job.id] for job in await self.pool.run(checked, work)}
        in_the_way, counts, shown = plan.in_the_way(self.folder), Counter[str](), []
        for take in plan.takes:
            kind, videos = kinds.get(take.job.id, ""), len(take.videos) or take.job.batch
            if take.videos or kind in rehearsed or kind in unchecked:
                status = "kept" if take.videos else "replaced" if take.job.id in in_the_way else "new"
                counts["not run" if kind in unchecked else status] += videos
                _say(self._line(take, status))
                shown += planned(take, self.folder, status, rehearsed.get(kind))
        leaving = dict.fromkeys([*(video.path for video in plan.unwanted), *in_the_way.values()])
        _say(*(f"{path.name} would move to earlier/" for path in leaving))
        page = self.folder.path / "dry-run.html"
        write_takes(page, "A dry run: nothing was sampled", shown, list(self.pool.failures))
        if unchecked:
            warn("With no server to ask, the pictures and the prompts were not checked.")
        return {"not run": 0, **counts}, page

    async def _first_plan(self) -> Plan:
        self.workflow.weights = await self.pool.weights(weights_in(self.workflow.template))
        plan = self._plan(self.only)
        for _, problem in plan.problems:
            self.pool.fail(problem)
        if self.workflow.weights is None and any(take.videos for take in plan.takes):
            warn("With no server to ask, the finished videos were not checked against its weights.")
        if plan.has_new_weights:
            warn("The weights have changed, so finished videos are made again. The old ones move to earlier/.")
        return plan

    def _plan(self, only: Collection[str] | None) -> Plan:
        return make_plan(self.file, self.workflow, self.folder, only)

    def _finish(self, earlier_before: set[Path]) -> Plan:
        """Gives twins their copies, and writes the page, which has every shot. Returns the chosen ones."""
        arrange(chosen := self._plan(self.only), self.folder)
        _say(*(f"Moved to earlier/{path.name}" for path in sorted(self.folder.earlier_videos() - earlier_before)))
        takes = self._plan(None).takes
        shown = [one for take in takes for one in planned(take, self.folder, "" if take.videos else "not made")]
        problems = list(dict.fromkeys([*self.file.problems, *self.pool.failures]))
        write_takes(self.folder.path / PAGE, "Takes", shown, problems)
        return chosen

    async def _accepted(self, jobs: Sequence[Job]) -> list[Job]:
        """Those in whose whole graph, sampler included, no server finds a value that it does not take."""
        hosts = [(await server.ask("object_info"), await server.path_separator()) for server in self.pool.servers]
        accepted = []
        for job in jobs:
            try:
                graph = self.workflow.graph(job)
                for descriptions, separator in hosts:
                    check_inputs(with_separator(graph, separator), descriptions)
            except SaberError as error:
                self.pool.fail(f"{job.where}: {error}")
            else:
                accepted.append(job)
        return accepted

    def _has_cutouts(self, take: Take) -> bool:
        return all(self.folder.is_intact(name) for video in take.videos for name in video.record.cutouts)

    def _mend(self, take: Take, rehearsed: VideoRecord) -> None:
        for video in take.videos:
            video.record = replace(video.record, cutouts=rehearsed.cutouts)
            self.folder.write_record(video)

    def _tell(self, job: Job, notes: Sequence[str]) -> None:
        for note in notes:
            if note not in self._told:
                self._told.add(note)
                warn(f"Note: {job.where}: {note}")

    def _source(self, take: Take) -> Path | None:
        """Where a take lies that has been made, but does not have its name yet."""
        moves = take.videos and not self.folder.holds_as(take.videos[0], take.job.id)
        return take.videos[0].path.relative_to(self.folder.path) if moves else None

    def _line(self, take: Take, status: str) -> str:
        batch = f", a batch of {take.job.batch}" if take.job.batch > 1 else ""
        return f"{status:9}{take.job.id}{batch}{f', from {source}' if (source := self._source(take)) else ''}"


def _say(*lines: str) -> None:
    for line in lines:
        tqdm.write(line)
    sys.stdout.flush()
