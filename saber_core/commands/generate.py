"""`saber generate`: bring a folder of takes into line with a job file, on one or several ComfyUI servers."""

import argparse
import asyncio
import os
from pathlib import Path

from ..batch.client import AsyncClient
from ..batch.folder import VideoFolder
from ..batch.graphs import check_template, load_graph, own_batch_size
from ..batch.jobs import JobFile, read_jobs
from ..batch.pool import ServerPool, warn
from ..batch.rounds import Round
from ..batch.workflow import Workflow
from ..errors import SaberError
from ..files import folded

DEFAULT_SERVER = "http://127.0.0.1:8188"
TOKEN_VARIABLE = "SABER_TOKEN"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("jobs", type=Path, help="a CSV, Excel, JSON Lines or OpenS2V-Eval file")
    parser.add_argument("--workflow", required=True, help="an API workflow's file, or the name of a shipped one")
    parser.add_argument(
        "--server",
        action="append",
        metavar="URL",
        help=f"repeatable (default: {DEFAULT_SERVER}); {TOKEN_VARIABLE} is sent as a bearer token",
    )
    parser.add_argument("--out", type=Path, default=Path("videos"), help="the videos' folder (default: %(default)s)")
    parser.add_argument("--only", action="extend", nargs="+", metavar="SHOT", help="leave all other shots alone")
    parser.add_argument(
        "--dry-run", action="store_true", help="say what would be made, and check it all, without sampling"
    )
    parser.add_argument(
        "--wait",
        type=float,
        default=300,
        metavar="SECONDS",
        help="for a server that stops answering (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    clients = [AsyncClient(url, os.environ.get(TOKEN_VARIABLE, "").strip()) for url in args.server or [DEFAULT_SERVER]]
    template = load_graph(args.workflow)
    check_template(template)
    file = read_jobs(args.jobs, own_batch_size(template))
    only = _chosen_shots(file, args.only) if args.only else None
    if file.ignored_columns:
        warn(f"Ignoring these columns: {', '.join(file.ignored_columns)}")
    if file.hidden:
        warn(f"Skipping these hidden rows: {', '.join(file.hidden)}")

    pool = ServerPool(list({client.url: client for client in clients}.values()), args.wait)
    for problem in () if only else file.problems:
        pool.fail(problem)
    folder = VideoFolder(args.out)
    this_round = Round(file, only, Workflow(Path(args.workflow).name, template), folder, pool)
    with folder.held():
        try:
            counts, page = asyncio.run(this_round.rehearse() if args.dry_run else this_round.run())
        except KeyboardInterrupt:
            warn("Stopped. The finished videos stay, and the same command goes on from there.")
            raise
    counts["failed"] = len(pool.failures)
    print(", ".join(f"{count} {label}" for label, count in counts.items() if count) + f". Open {page}")
    if pool.failures or counts["not run"]:
        warn("Mend what is reported above and run the same command again: finished jobs are skipped.")
        return 1
    return 0


def _chosen_shots(file: JobFile, typed: list[str]) -> set[str]:
    shots = {folded(job.shot): job.shot for job in file.jobs}
    names = [name.strip() for word in typed for name in ([word] if folded(word) in shots else word.split(",")) if name]
    if unknown := [name for name in names if folded(name) not in shots]:
        known = ", ".join(list(shots.values())[:30]) or "none"
        raise SaberError(
            " ".join([f"--only: there is no shot {unknown[0]!r}. The shots are: {known}.", *file.problems])
        )
    return {shots[folded(name)] for name in names}
