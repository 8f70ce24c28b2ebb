"""`saber caption`: write a caption for each shot that has none of its own."""

import argparse
import time
from pathlib import Path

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

FRAME_SIZE = {"width": 640, "height": 368}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="the footage; it gets a metadata.csv")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a hub name or a folder (default: %(default)s)")
    for name in ("min_frames", "workers"):
        words = f"{FIELDS[name].metadata['help']}, as for train (default: %(default)s)"
        parser.add_argument(f"--{name.replace('_', '-')}", type=int, default=FIELDS[name].default, help=words)


def run(args: argparse.Namespace) -> int:
    if not args.data.is_dir():
        raise SaberError(f"data: {args.data} is not a folder. Give the folder that holds the footage.")
    config = TrainConfig(min_frames=args.min_frames, workers=args.workers, **FRAME_SIZE)
    started, accelerator = time.perf_counter(), start_processes("Captioning")
    rank, count, quiet = accelerator.process_index, accelerator.num_processes, not accelerator.is_main_process
    refusal = f"Another saber caption is working on {args.data}. Wait for it."
    with sole_holder(args.data / NOTES / f"caption{rank}.lock", 0, refusal):
        found = read_index(args.data, show=accelerator.print)
        videos = [entry.video for entry in captioning.whole_files(found)]
        if not videos:
            raise SaberError(f"data: {args.data} holds no videos or pictures. Check the path.")
        scanned = shots.scan(videos[rank::count], Notes(args.data / NOTES), config, quiet)
        footage = captioning.uncaptioned(found, dict(gather_object(list(scanned.items()))), config)
        for problem in footage.problems:
            accelerator.print(f"Left out: {problem.name}: {problem.reason}")

        # Neighbouring shots stay together, so that each process decodes few files.
        mine = footage.shots[len(footage.shots) * rank // count : len(footage.shots) * (rank + 1) // count]
        index = IndexWriter(args.data)
        failures, model_seconds = (
            _caption(mine, Captioner(args.model, accelerator.device), index, quiet) if mine else ([], 0.0)
        )
        failures = gather_object(failures)
    share = model_seconds / (time.perf_counter() - started)
    done = f"{len(footage.shots) - len(failures)} shot(s) captioned, with {share:.0%} of the time in the model."
    accelerator.print(
        *failures, f"{done} Read and edit {index.path}." if footage.shots else "No shot needs a caption.", sep="\n"
    )
    accelerator.end_training()
    return 1 if failures else 0


def _caption(todo: list[shots.Shot], model: Captioner, index: IndexWriter, quiet: bool) -> tuple[list[str], float]:
    """Returns the failures, and the seconds that the model took."""
    failures, seconds = [], 0.0
    for shot, frames in tqdm(
        captioning.with_frames(todo, TrainConfig.fps), "captioning", len(todo), disable=quiet, unit="shot"
    ):
        started = time.perf_counter()
        caption = "" if isinstance(frames, str) else model.describe(frames)
        seconds += time.perf_counter() - started
        if caption:
            index.add(shot, caption)
        else:
            failures.append(f"Failed: {shot.name}: {frames if isinstance(frames, str) else 'the model said nothing.'}")
    return failures, seconds
