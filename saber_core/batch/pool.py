"""The servers of one command: finding those that answer, and running jobs on them with a progress bar."""

import asyncio
import errno
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from tqdm import tqdm

from ..errors import SaberError
from .client import AsyncClient, OnProgress, Progress, ServerFaultError, ServerLostError
from .dispatch import Dispatcher
from .jobs import Job

Work = Callable[[AsyncClient, Job, OnProgress], Awaitable[None]]

FIRST_ANSWER_SECONDS = 3
MOST_CRASHES = 2
"""A job that exhausts a server's memory must not be handed round until none is left."""
MOST_TRIES = 6


def warn(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


class ServerPool:
    def __init__(self, servers: Sequence[AsyncClient], patience: float) -> None:
        """`patience` is the seconds for which a server that stops answering is awaited."""
        self.servers, self.patience = list(servers), patience
        self.failures: dict[str, None] = {}
        self._running: dict[str, Progress] = {}
        self._crashes: Counter[str] = Counter()
        self._tries: Counter[str] = Counter()

    def fail(self, message: str) -> None:
        """A row's takes mostly fail alike, which is said once."""
        if message not in self.failures:
            self.failures[message] = None
            warn(f"Failed: {message}")

    async def weights(self, names: Sequence[str]) -> dict[str, str] | None:
        """A hash for each weights file, or None if no server answers. Those that do not are left out from here on."""
        answers = await asyncio.gather(*(self._weights(server, names) for server in self.servers))
        found = {server: answer for server, answer in zip(self.servers, answers, strict=True) if answer is not None}
        self.servers = list(found)
        for name in names:
            if len({answer[name] for answer in found.values() if name in answer}) > 1:
                raise SaberError(f"The servers have different files named {name}. Copy one to all of them.")
        return {name: value for answer in found.values() for name, value in answer.items()} if found else None

    async def drop_stale_models(self, names: Sequence[str]) -> None:
        """Before sampling, so that what is loaded is what the hashes are of."""
        for server in self.servers:
            with suppress(ServerLostError):  # The first job finds that out.
                await server.tell("saber/weights", name=list(names))

    async def run(self, jobs: Sequence[Job], work: Work) -> list[Job]:
        """Returns the jobs for which no server was left."""

        async def attempt(server: AsyncClient, job: Job) -> None:
            await self._attempt(work, server, job)
            self._bar.update()

        with tqdm(total=len(jobs), unit="job", disable=None, leave=False) as self._bar:
            return await Dispatcher(jobs, self.servers, attempt, self._await).run()

    async def _weights(self, server: AsyncClient, names: Sequence[str]) -> dict[str, str] | None:
        await server.answers_within(min(self.patience, FIRST_ANSWER_SECONDS))
        try:
            return dict(await server.ask("saber/weights", name=list(names)))
        except SaberError as error:
            warn(str(error))
            return None

    async def _await(self, server: AsyncClient, error: ServerLostError) -> bool:
        if isinstance(error, ServerFaultError):
            warn(str(error))
            return False
        warn(f"{error} Waiting up to {self.patience:g} s for it.")
        return await server.answers_within(self.patience)

    async def _attempt(self, work: Work, server: AsyncClient, job: Job) -> None:
        try:
            await work(server, job, lambda progress: self._show(job, progress))
        except ServerFaultError:
            raise
        except ServerLostError as error:
            self._tries[job.id] += 1
            if job.id in self._running:
                self._crashes[job.id] += 1
                warn(f"{server} stopped answering during {job.where} ({job.id}), at {self._running[job.id]}.")
            if self._crashes[job.id] >= MOST_CRASHES:
                self.fail(f"{job.where}: a server went down twice while running it. Try a smaller size or length.")
            elif self._tries[job.id] >= MOST_TRIES:
                self.fail(f"{job.where}: {error}")
            else:
                raise
        except (SaberError, OSError) as error:
            if getattr(error, "errno", None) == errno.ENOSPC:
                raise SaberError("The disk of the videos' folder is full. Free some space and run again.") from None
            self.fail(f"{job.where}: {error}")
        finally:
            self._running.pop(job.id, None)

    def _show(self, job: Job, progress: Progress) -> None:
        self._running[job.id] = progress
        self._bar.set_postfix_str("; ".join(f"{job_id[:20]}: {at}" for job_id, at in self._running.items()))
