"""`saber generate`: make a video for each job of a file, on one or several ComfyUI servers."""

import argparse
import asyncio
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..batch.client import AsyncClient, OnProgress
from ..batch.folder import VideoFolder
from ..batch.generate import VideoMaker
from ..batch.graphs import check_template, load_graph, weights_in
from ..batch.jobs import Job, read_jobs
from ..batch.pool import ServerPool, warn
from ..batch.validation import check_inputs
from ..demo.grammar import check_prompts
from ..errors import SaberError
from ..page import write_page

DEFAULT_SERVER = "http://127.0.0.1:8188"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("jobs", type=Path, help="a CSV, Excel, JSON Lines or OpenS2V-Eval file")
    parser.add_argument("--workflow", required=True, help="an API workflow's file, or the name of a shipped one")
    parser.add_argument("--server", action="append", metavar="URL", help=f"repeatable (default: {DEFAULT_SERVER})")
    parser.add_argument("--out", type=Path, default=Path("videos"), help="the videos' folder (default: %(default)s)")
    parser.add_argument(
        "--dry-run", action="store_true", help="check every row and draw its cut-outs, without sampling"
    )
    parser.add_argument(
        "--wait",
        type=float,
        default=300,
        metavar="SECONDS",
        help="for a server that stops answering (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    servers = list({server.url: server for server in map(AsyncClient, args.server or [DEFAULT_SERVER])}.values())
    template = load_graph(args.workflow)
    check_template(template)
    file = read_jobs(args.jobs)
    if file.ignored_columns:
        warn(f"Ignoring these columns: {', '.join(file.ignored_columns)}")

    pool = ServerPool(servers, args.wait)
    maker = VideoMaker(Path(args.workflow).name, template, VideoFolder(args.out))
    for problem in file.problems:
        pool.fail(problem)
    with maker.folder.held():
        counts = asyncio.run((_dry_run if args.dry_run else _make_videos)(pool, maker, file.jobs))
    counts["failed"] = len(pool.failures)
    where = f"The cut-outs are in {args.out / 'dry-run.html'}" if args.dry_run else f"Videos are in {args.out}"
    print(", ".join(f"{count} {label}" for label, count in counts.items() if count) + f". {where}")
    if pool.failures or counts["not run"]:
        warn("Mend what is reported above and run the same command again: finished jobs are skipped.")
        return 1
    return 0


async def _make_videos(pool: ServerPool, maker: VideoMaker, jobs: Sequence[Job]) -> dict[str, int]:
    maker.weights = await pool.weights(weights_in(maker.template))
    counts = {"made": 0, "already finished": 0}
    todo, to_mend, replaced = [], set(), False
    for job in jobs:
        try:
            record = maker.finished(job)
        except SaberError as error:
            pool.fail(f"{job.where}: {error}")
            continue
        if record and not maker.has_other_weights(record):
            counts["already finished"] += 1
            if all(map(maker.folder.is_intact, record.cutouts)):
                continue
            to_mend.add(job.id)
        elif record:
            replaced = True
        todo.append(job)
    if maker.weights is None and counts["already finished"]:
        warn("With no server to ask, the finished videos were not checked against its weights.")
    if replaced:
        warn("The weights have changed, so finished videos are made again. The old ones move to earlier/.")

    async def work(server: AsyncClient, job: Job, on_progress: OnProgress) -> None:
        if job.id in to_mend:
            await maker.mend_cutouts(server, job, on_progress)
            return
        for video in await maker.make_videos(server, job, on_progress):
            counts["made"] += 1
            tqdm.write(str(video))
            sys.stdout.flush()

    left = await pool.run(todo, work)
    return counts | {"not run": len(left)}


async def _dry_run(pool: ServerPool, maker: VideoMaker, jobs: Sequence[Job]) -> dict[str, int]:
    await pool.weights(weights_in(maker.template))
    descriptions = [await server.ask("object_info") for server in pool.servers]
    shots: dict[str, list[Job]] = {}
    for job in jobs:
        try:
            graph = maker.graph(job)
            check_prompts(graph)
            for nodes in descriptions:
                check_inputs(graph, nodes)
        except SaberError as error:
            pool.fail(f"{job.where}: {error}")
        else:
            shots.setdefault(job.shot, []).append(job)
    drawn: dict[str, Any] = {}

    async def work(server: AsyncClient, job: Job, on_progress: OnProgress) -> None:
        names, said = await maker.make_cutouts(server, job, on_progress)
        drawn[job.shot] = list(zip(job.pictures, (maker.folder.records / n for n in names), said, strict=True))

    left = await pool.run([takes[0] for takes in shots.values()], work)
    ready = [(takes, drawn[shot]) for shot, takes in shots.items() if shot in drawn]
    write_page(maker.folder.path / "dry-run.html", "cutouts.html", shots=ready, problems=pool.failures)
    return {"ready": sum(len(takes) for takes, _ in ready), "not run": len(left)}
