"""`saber build-demo`: train the demo's codec and model, and put them where Load Saber Demo reads them."""

import argparse
import os
import shutil
from pathlib import Path

from ..files import atomic
from ..host.startup import start
from ..model.checkpoint import write_tensors
from ..training.parallel import start_processes
from .files import CODEC, MODEL, WEIGHTS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("runs/demo"), help="the run's folder; the command resumes")
    parser.add_argument("--weights", type=Path, default=WEIGHTS, help="where the two finished files go")
    parser.add_argument("--codec-steps", type=int, default=7000)
    parser.add_argument("--steps", type=int, default=5700)
    parser.add_argument("--batch-size", type=int, default=96)


def run(args: argparse.Namespace) -> int:
    accelerator = start_processes()
    start()
    from .recipe import demo_config, train_model
    from .train_codec import train_codec

    workers = max(1, (os.cpu_count() or 2) - 2)
    config = demo_config(
        args.out, args.steps, args.batch_size, workers=workers, compile=accelerator.device.type == "cuda"
    )
    codec_path = args.out / CODEC.name
    args.out.mkdir(parents=True, exist_ok=True)
    if not codec_path.exists():
        codec = train_codec(args.codec_steps, accelerator.device, workers).half()
        write_tensors(codec_path, {name: value.contiguous() for name, value in codec.state_dict().items()})
    model_path = train_model(config, codec_path, accelerator)

    args.weights.mkdir(parents=True, exist_ok=True)
    for source, name in ((codec_path, CODEC.name), (model_path, MODEL.name)):
        with atomic(args.weights / name) as draft:
            shutil.copyfile(source, draft)
    print(f"The demo's weights are in {args.weights}")
    return 0
