"""`saber build-demo`: train the demo's codec and the two stages of its model."""

import argparse
import os
import shutil
from dataclasses import replace
from pathlib import Path

from ..demo.assets import CODEC, MODEL, WEIGHTS
from ..files import atomic
from ..host.startup import start
from ..launch import comfyui
from ..model.checkpoint import write_tensors
from ..training.parallel import start_processes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("runs/demo"), help="the run's folder; the command resumes")
    parser.add_argument("--weights", type=Path, help="where the two finished files go (default: OUT/weights)")
    parser.add_argument("--from-shipped", action="store_true", help="run only the second stage, on the shipped weights")
    parser.add_argument("--codec-steps", type=int, default=7000)
    parser.add_argument("--steps", type=int, default=5700, help="of each stage")
    parser.add_argument("--outline-steps", type=int, help="of the second stage, if not --steps; 0 leaves it out")
    parser.add_argument("--batch-size", type=int, default=96)
    parser.add_argument("--bf16", action="store_true", help="compute in bf16 on a CPU too: recent ones are faster so")


def run(args: argparse.Namespace) -> int:
    accelerator = start_processes()
    start(comfyui.require())
    from ..demo.build.recipe import demo_config, train_on_masks, train_on_outlines
    from ..demo.build.train_codec import train_codec

    on_gpu = accelerator.device.type == "cuda"
    workers = max(0, (os.cpu_count() or 2) - 2)
    machine = {"workers": workers, "compile": on_gpu, "precision": "bf16" if args.bf16 else "auto"}
    args.out.mkdir(parents=True, exist_ok=True)

    codec_path, model_path = CODEC, MODEL
    if not args.from_shipped:
        config = demo_config(args.out, args.steps, args.batch_size, **machine)
        codec_path = args.out / CODEC.name
        if not codec_path.exists():
            codec = train_codec(args.codec_steps, accelerator.device, workers).half()
            write_tensors(codec_path, {name: value.contiguous() for name, value in codec.state_dict().items()})
        model_path = train_on_masks(config, codec_path, accelerator)
    if steps := args.steps if args.outline_steps is None else args.outline_steps:
        config = demo_config(args.out / "outlines", steps, args.batch_size, **machine)
        # A micro-batch has one size, so each step needs several. A CPU is fastest with no padding at all.
        config = replace(config, micro_batch=max(1, args.batch_size // 4) if on_gpu else 1)
        model_path = train_on_outlines(config, codec_path, model_path, accelerator)

    weights = args.weights or args.out / "weights"
    weights.mkdir(parents=True, exist_ok=True)
    for source, name in ((codec_path, CODEC.name), (model_path, MODEL.name)):
        with atomic(weights / name) as draft:
            shutil.copyfile(source, draft)
    print(f"The weights are in {weights}. Load Saber Demo reads those in {WEIGHTS}.")
    return 0
