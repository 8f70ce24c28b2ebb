"""`saber caption`: write a caption for each shot that has none of its own."""

import argparse
import os
import time
from pathlib import Path

from accelerate import Accelerator
from accelerate.utils import gather_object
from tqdm import tqdm

from ..errors import SaberError
from ..files import sole_holder
from ..training import captioning, shots
from ..training.cache import NOTES, Notes
from ..training.captioner import DEFAULT_MODEL, Captioner
from ..training.config import FIELDS, TrainConfig
from ..training.index import read_index
from ..training.index_writer import IndexWriter
from ..training.parallel import start_processes
from .training_flags import flag

WIDTH, HEIGHT = 640, 368
"""The model is shown frames of about this area."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="the footage; it gets a metadata.csv")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a hub name or a folder (default: %(default)s)")
    for name in ("min_frames", "workers"):
        words = f"{FIELDS[name].metadata['help']}, as for train (default: %(default)s)"
        parser.add_argument(flag(name), type=int, default=FIELDS[name].default, help=words)


def run(args: argparse.Namespace) -> int:
    if not args.data.is_dir():
        raise SaberError(f"data: {args.data} is not a folder. Give the folder that holds the footage.")
    if not os.access(args.data, os.W_OK):
        raise SaberError(
            f"data: {args.data} is read-only, and the captions go there. Use a folder of links to its files."
        )
    config = TrainConfig(min_frames=args.min_frames, workers=args.workers, width=WIDTH, height=HEIGHT)
    started, accelerator = time.perf_counter(), start_processes("Captioning")
    rank, count, quiet = accelerator.process_index, accelerator.num_processes, not accelerator.is_main_process
    refusal = f"Another saber caption is working on {args.data}. Wait for it."
    with sole_holder(args.data / NOTES / f"caption{rank}.lock", 0, refusal):
        found = read_index(args.data, show=accelerator.print)
        if not found:
            raise SaberError(f"data: {args.data} holds no videos or pictures. Check the path.")
        videos = list(dict.fromkeys(entry.video for entry in captioning.wanted(found)))
        scanned = shots.scan(videos[rank::count], Notes(args.data / NOTES), config, quiet)
        footage = captioning.uncaptioned(found, dict(gather_object(list(scanned.items()))), config)
        for problem in footage.problems:
            accelerator.print(f"Left out: {problem.name}: {problem.reason}")

        # Neighbouring shots stay together, so that each process decodes few files.
        mine = footage.shots[len(footage.shots) * rank // count : len(footage.shots) * (rank + 1) // count]
        index = IndexWriter(args.data)
        failures, model_seconds = _caption(mine, args.model, accelerator, index)
        failures = gather_object(failures)
    if footage.shots:
        done, share = len(footage.shots) - len(failures), model_seconds / (time.perf_counter() - started)
        summary = f"{done} shot(s) captioned, with {share:.0%} of the time in the model. Read and edit {index.path}."
        accelerator.print(*failures, summary, sep="\n")
    else:
        accelerator.print("No shot needs a caption.")
    accelerator.end_training()
    return 1 if failures else 0


def _caption(
    todo: list[shots.Shot], name: str, accelerator: Accelerator, index: IndexWriter
) -> tuple[list[str], float]:
    """Returns the failures, and the seconds that the model took."""
    if not todo:
        return [], 0.0
    model, failures, seconds = Captioner(name, accelerator.device), [], 0.0
    pictured = captioning.with_frames(todo, TrainConfig.fps)
    for shot, frames in tqdm(pictured, "captioning", len(todo), disable=not accelerator.is_main_process, unit="shot"):
        if isinstance(frames, str):
            failures.append(f"Failed: {shot.name}: {frames}")
            continue
        started = time.perf_counter()
        caption = model.describe(frames)
        seconds += time.perf_counter() - started
        if caption:
            index.add(shot, caption)
        else:
            failures.append(f"Failed: {shot.name}: the model said nothing.")
    return failures, seconds
