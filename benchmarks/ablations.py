"""The paper's ablations in miniature: the demo's model and clips at a smaller size, from nothing, two seeds each."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..saber_core.demo.assets import CODEC
from ..saber_core.demo.build.recipe import demo_config, train_on_masks
from ..saber_core.evaluation.pixel_metrics import copy_paste
from ..saber_core.training.parallel import start_processes
from ..saber_core.training.state import RESULT
from . import judge, workers
from .demo_runner import DemoJob, DemoRunner, options
from .trials import reference, row, score, setting, single

SIDE, FRAMES, BATCH = 64, 9, 16
SMALLER = {"dim": 128, "num_heads": 2, "ffn_dim": 256, "num_layers": 4}
SEEDS = (0, 1)
VARIANTS: dict[str, dict[str, Any]] = {
    "full recipe": {},
    "no augmentation": {"augment": 0.0},
    "no attention mask": {"attention_mask": False},
    "ellipses only": {"shapes": ("ellipse",)},
    "area fixed at 0.3": {"area_ratio": 0.3},
}


def folder(out: Path, variant: str, seed: int) -> Path:
    return out / f"{variant.replace(' ', '-')}-{seed}"


def train_one(out: Path, variant: str, seed: int, steps: int) -> None:
    small = {"width": SIDE, "height": SIDE, "frames": FRAMES, "precision": "bf16", "workers": 0}
    changes = {**small, "seed": seed, "augment": 1.0, **VARIANTS[variant]}
    train_on_masks(
        demo_config(folder(out, variant, seed), steps, BATCH, **changes), CODEC, start_processes(), **SMALLER
    )


def train_all(out: Path, steps: int, at_once: int) -> None:
    with workers.pool(at_once) as pool:
        for run in [pool.submit(train_one, out, variant, seed, steps) for seed in SEEDS for variant in VARIANTS]:
            run.result()


def off_centre(number: int) -> DemoJob:
    """The reference stands a little to one side, so that a copy of it differs from a subject that is merely centred."""
    shift = np.random.default_rng(number).integers(-SIDE // 10, SIDE // 10 + 1, 2)
    return single(
        number,
        references=[np.roll(reference(number, 0.7, side=SIDE), shift.tolist(), (0, 1))],
        side=SIDE,
        length=FRAMES,
    )


def report(runner: DemoRunner, out: Path, count: int) -> None:
    jobs = [off_centre(number) for number in range(count)]
    row("variant", "seed", "nearest by colour", "nearest by pattern", "prompt followed", "copy-paste", "grey fringe")
    for variant in VARIANTS:
        for seed in SEEDS:
            videos = runner.make([replace(job, model=folder(out, variant, seed) / RESULT) for job in jobs])
            scores = score(videos)
            pasted = [copy_paste(video.frames, job.references[0]) for video, job in zip(videos, jobs, strict=True)]
            fringes = [judge.grey_fringe(v.middle) for n, v in enumerate(videos) if setting(n)[1] != "studio"]
            figures = (
                scores.identity,
                scores.pattern,
                scores.prompt,
                f"{np.mean(pasted):.2f}",
                float(np.mean(fringes)),
            )
            row(variant, seed, *figures)


def main(words: list[str]) -> None:
    parser = options(__doc__, count=64)
    parser.add_argument("--out", type=Path, default=Path("runs/ablations"), help="the runs' folder; they resume")
    parser.add_argument("--steps", type=int, default=1200)
    args = parser.parse_args(words)
    train_all(args.out, args.steps, max(1, args.workers))
    report(DemoRunner(args.workers, args.bf16), args.out, args.count)
