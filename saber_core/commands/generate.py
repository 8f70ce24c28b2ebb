"""`saber generate`: make a video for each job of a file, on one or several ComfyUI servers."""

import argparse
import asyncio
import errno
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from ..batch.client import AsyncClient, Progress, ServerLostError
from ..batch.dispatch import Dispatcher
from ..batch.folder import VideoFolder
from ..batch.generate import is_finished, make_video
from ..batch.graphs import Graph, check_template, load_graph
from ..batch.jobs import Job, read_jobs
from ..errors import SaberError

DEFAULT_SERVER = "http://127.0.0.1:8188"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("jobs", type=Path, help="a CSV, JSON Lines or OpenS2V-Eval file")
    parser.add_argument("--workflow", required=True, help="an API workflow's file, or the name of a shipped one")
    parser.add_argument("--server", action="append", metavar="URL", help=f"repeatable (default: {DEFAULT_SERVER})")
    parser.add_argument("--out", type=Path, default=Path("videos"), help="the videos' folder (default: %(default)s)")


def run(args: argparse.Namespace) -> int:
    servers = list({server.url: server for server in map(AsyncClient, args.server or [DEFAULT_SERVER])}.values())
    template = load_graph(args.workflow)
    check_template(template)
    file = read_jobs(args.jobs)
    if file.ignored_columns:
        _warn(f"Ignoring these columns: {', '.join(file.ignored_columns)}")

    batch = _Batch(template, VideoFolder(args.out))
    for problem in file.problems:
        batch.fail(problem)
    left = asyncio.run(batch.make(batch.unfinished(file.jobs), servers))

    counts = {
        "made": batch.made,
        "already finished": batch.skipped,
        "failed": batch.failed,
        "not run": len(left),
    }
    print(", ".join(f"{count} {label}" for label, count in counts.items() if count) + f". Videos are in {args.out}")
    if batch.failed or left:
        _warn("Mend what is reported above and run the same command again: finished jobs are skipped.")
        return 1
    return 0


class _Batch:
    """One run's tallies and progress bar."""

    def __init__(self, template: Graph, folder: VideoFolder) -> None:
        self.template, self.folder = template, folder
        self.made = self.skipped = self.failed = 0
        self._running: dict[str, Progress] = {}
        self._crashes: Counter[str] = Counter()

    def fail(self, message: str) -> None:
        self.failed += 1
        _warn(f"Failed: {message}")

    def unfinished(self, jobs: Sequence[Job]) -> list[Job]:
        """Also reports, before any long work, each job that does not fit the workflow."""
        todo = []
        for job in jobs:
            try:
                if is_finished(self.folder, self.template, job):
                    self.skipped += 1
                else:
                    todo.append(job)
            except SaberError as error:
                self.fail(f"{job.where}: {error}")
        return todo

    async def make(self, jobs: Sequence[Job], servers: Sequence[AsyncClient]) -> list[Job]:
        """Returns the jobs for which no server was left."""
        if not jobs:
            return []
        self.folder.records.mkdir(parents=True, exist_ok=True)
        with tqdm(total=len(jobs), unit="video", disable=None, leave=False) as self._bar:
            return await Dispatcher(jobs, servers, self._make_one, lambda error: _warn(str(error))).run()

    async def _make_one(self, server: AsyncClient, job: Job) -> None:
        try:
            video = await make_video(server, self.folder, self.template, job, lambda at: self._show(job, at))
        except ServerLostError:
            self._crashes[job.id] += job.id in self._running
            # A job that exhausts a server's memory must not be handed round until none is left.
            if self._crashes[job.id] < 2:
                raise
            self.fail(f"{job.where}: two servers died while running it. Try a smaller size or length.")
        except (SaberError, OSError) as error:
            if getattr(error, "errno", None) == errno.ENOSPC:
                raise SaberError(f"The disk of {self.folder.path} is full. Free some space and run again.") from None
            self.fail(f"{job.where}: {error}")
        else:
            self.made += 1
            tqdm.write(str(video))
            sys.stdout.flush()
        finally:
            self._running.pop(job.id, None)
        self._bar.update()

    def _show(self, job: Job, progress: Progress) -> None:
        self._running[job.id] = progress
        self._bar.set_postfix_str("; ".join(f"{job_id[:20]}: {at}" for job_id, at in self._running.items()))


def _warn(message: str) -> None:
    tqdm.write(message, file=sys.stderr)
