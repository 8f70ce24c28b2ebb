"""`saber evaluate`: score folders of videos against their job file."""

import argparse
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from ..batch.folder import VideoFolder
from ..batch.jobs import Job, JobFile, read_jobs
from ..batch.scores import VideoScore
from ..batch.takes_page import PAGE, Shown, write_takes
from ..devices import best_device, device_name
from ..errors import SaberError
from ..evaluation.dino_metrics import DEFAULT_MODEL
from ..evaluation.report import write_report
from ..evaluation.scoring import Scorer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("jobs", type=Path, help="the job file that the videos were made from")
    parser.add_argument("runs", type=Path, nargs="+", metavar="VIDEOS", help="folders of videos, one for each run")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="DINOv2's hub name or folder (default: %(default)s)")
    parser.add_argument("--out", type=Path, default=Path("scores"), help="the report's folder (default: %(default)s)")


def run(args: argparse.Namespace) -> int:
    file = read_jobs(args.jobs)
    for problem in file.problems:
        print(problem, file=sys.stderr)
    folders = [VideoFolder(path) for path in args.runs]
    for folder in folders:
        if not any(folder.video(job.id) for job in file.jobs):
            raise SaberError(
                f"{folder.path} has no video of any job in {args.jobs}. Give saber generate's --out folder."
            )
    args.out.mkdir(parents=True, exist_ok=True)

    print(f"Scoring on {device_name(best_device())}.", file=sys.stderr)
    scorer = Scorer(args.model)
    jobs = [job.of_batch(index) for job in file.jobs for index in range(_batch(job, folders))]
    table = [[scorer.score(job, folder) for folder in folders] for job in tqdm(jobs, disable=None, leave=False)]
    print(f"{scorer.measured} video(s) were new, and have been scored.", file=sys.stderr)
    pages = [_add_to_page(folder, jobs, [row[index] for row in table], file) for index, folder in enumerate(folders)]
    means, written = write_report(args.out, jobs, args.runs, table, args.model, file.problems)

    problems = [
        f"{job.where}, in {folder.path}: {video.problem}"
        for job, row in zip(jobs, table, strict=True)
        for folder, video in zip(folders, row, strict=True)
        if video.problem
    ]
    for problem in problems:
        print(problem, file=sys.stderr)
    print(*map(_summary, means), *written, *filter(None, pages), sep="\n")
    return 1 if problems or file.problems else 0


def _add_to_page(folder: VideoFolder, jobs: list[Job], results: list[VideoScore], file: JobFile) -> Path | None:
    """Only `generate`'s own folders have a page. Its best takes are chosen among that folder's alone."""
    if not folder.stored or not os.access(folder.path, os.W_OK):
        return None
    takes = []
    for job, result in zip(jobs, results, strict=True):
        record = folder.record(job.id)
        takes.append(Shown(job, replace(result), notes=record.notes if record else ()))
    write_takes(folder.path / PAGE, "Takes", takes, file.problems)
    return folder.path / PAGE


def _batch(job: Job, folders: list[VideoFolder]) -> int:
    return max((record.batch for folder in folders if (record := folder.record(job.id))), default=1)


def _summary(run: dict[str, Any]) -> str:
    means = [
        f"{name} {score['mean']:.3f} (n={score['jobs']})" for name, score in run["scores"].items() if score["jobs"]
    ]
    return f"{run['folder']}: {', '.join(means) or 'no job was scored in every run'}"
