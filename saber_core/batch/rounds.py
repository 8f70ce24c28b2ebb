"""One round of `generate`: a plan, which is then either carried out or only rehearsed."""

import sys
from collections import Counter
from collections.abc import Collection, Sequence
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
from .plan import Plan, Take, arrange, make_plan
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
        plan = await self._first_plan()
        _say(*arrange(plan, self.folder))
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
        finally:
            after = self._finish()
        kept = sum(len(take.videos) for take in plan.takes)
        made = sum(len(take.videos) for take in after.takes) - kept
        return {"made": made, "already finished": kept, "not run": len(left)}, self.folder.path / PAGE

    async def rehearse(self) -> Outcome:
        plan, maker = await self._first_plan(), VideoMaker(self.workflow, self.folder)
        # Takes that differ only in their seeds need one rehearsal.
        alike = {take.job.id: digest(take.record.request | {"seed": 0}) for take in plan.takes if not take.videos}
        jobs = {alike[take.job.id]: take.job for take in reversed(plan.takes) if not take.videos}
        checked = await self._accepted(list(jobs.values())[::-1])
        rehearsed: dict[str, VideoRecord] = {}

        async def work(server: AsyncClient, job: Job, on_progress: OnProgress) -> None:
            rehearsed[alike[job.id]] = record = await maker.rehearse(server, job, on_progress)
            self._tell(job, record.notes)

        left = {alike[job.id] for job in await self.pool.run(checked, work)}
        sound = {*rehearsed, *left}
        takes = [take for take in plan.takes if take.videos or alike[take.job.id] in sound]
        shown = []
        for take in takes:
            _say(f"{take.status:9}{take.job.id}{self._whence(take)}")
            shown += planned(take, self.folder, take.status, rehearsed.get(alike.get(take.job.id, "")))
        _say(*(f"{video.path.name} would move to earlier/" for video in plan.unwanted))
        write_takes(
            page := self.folder.path / "dry-run.html", "A dry run: nothing was sampled", shown, self.pool.failures
        )
        if left:
            warn("With no server to ask, the pictures and the prompts were not checked.")
        return {**Counter(take.status for take in takes), "not run": len(left)}, page

    async def _first_plan(self) -> Plan:
        self.workflow.weights = await self.pool.weights(weights_in(self.workflow.template))
        plan = self._chosen(make_plan(self.file, self.workflow, self.folder))
        for problem in dict.fromkeys(text for _, text in plan.problems):
            self.pool.fail(problem)
        if self.workflow.weights is None and any(take.videos for take in plan.takes):
            warn("With no server to ask, the finished videos were not checked against its weights.")
        if plan.has_new_weights:
            warn("The weights have changed, so finished videos are made again. The old ones move to earlier/.")
        return plan

    def _chosen(self, plan: Plan) -> Plan:
        return plan if self.only is None else plan.only(self.only)

    def _finish(self) -> Plan:
        """Gives twins their copies, and writes the page, which has every shot. Returns the chosen ones."""
        _say(*arrange(self._chosen(make_plan(self.file, self.workflow, self.folder)), self.folder))
        plan = make_plan(self.file, self.workflow, self.folder)
        shown = [one for take in plan.takes for one in planned(take, self.folder, "" if take.videos else "not made")]
        problems = list(dict.fromkeys([*self.file.problems, *self.pool.failures]))
        write_takes(self.folder.path / PAGE, "Takes", shown, problems)
        return self._chosen(plan)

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

    def _whence(self, take: Take) -> str:
        moves = take.videos and not self.folder.holds_as(take.videos[0], take.job.id)
        return f", from {take.videos[0].path.relative_to(self.folder.path)}" if moves else ""


def _say(*lines: str) -> None:
    for line in lines:
        tqdm.write(line)
    sys.stdout.flush()
