"""Quick previews on the demo, beside exact runs of the same cost.

A sketch is a draft with no guidance at full size. It loses here, which is why the sampler does not offer it.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ..saber_core.demo.settings import SAMPLING
from ..saber_core.model.geometry import CELL, latent_shape
from ..saber_core.sampling import draft
from ..saber_core.sampling.guidance import Guidance
from .claims import both_where_asked, pair_job
from .demo_runner import DemoRunner, Video, options
from .trials import row, score, single

SMALL_PASS = 0.25
"""The most that a half-size pass costs, as a share of a full one: it has a quarter of the tokens."""


def unguided_at_full_size(model: Any) -> Any:
    def predict(executor: Any, x: Tensor, *args: Any) -> Tensor:
        if x.shape[-1] * CELL == SAMPLING.width:
            executor.class_obj.set_guidance(Guidance(1, 1))
        return executor(x, *args)

    model = model.clone()
    model.add_wrapper(WrappersMP.PREDICT_NOISE, predict)
    return model


def cost(videos: Sequence[Video]) -> float:
    return fmean(video.passes - (1 - SMALL_PASS) * video.small_passes for video in videos)


def report(runner: DemoRunner, count: int, name: str, **changes: Any) -> float:
    """Prints a run's scores, and returns its cost in full-size passes."""
    singles = runner.make([single(number, **changes) for number in range(count)])
    scores, pairs = score(singles), []
    for placed in (True, False):
        videos = runner.make([replace(pair_job(number, placed=placed), **changes) for number in range(count)])
        pairs.append(fmean(both_where_asked(video.middle, number) for number, video in enumerate(videos)))
    row(name, f"{cost(singles):.1f}", scores.identity, scores.pattern, scores.prompt, f"{scores.outline:.3f}", *pairs)
    return cost(singles)


def main(words: list[str]) -> None:
    args = options(__doc__, count=32).parse_args(words)
    runner = DemoRunner(args.workers, args.bf16)
    row("run", "cost", "by colour", "by pattern", "prompt followed", "outline IoU", "placed pairs", "centred pairs")
    step_cost = report(runner, args.count, f"exact, {SAMPLING.steps} steps") / SAMPLING.steps
    # The demo is so small that few of its steps are at half size. A real video has most of them there.
    full_size = draft.switch_level(latent_shape(832, 480, 81))
    drafted = {"speed": "draft"}
    report(runner, args.count, "draft", settings=drafted)
    for switch, which in ((None, ""), (full_size, ", changing size where 832x480 does")):
        sketch: dict[str, Any] = {"settings": drafted, "patch": unguided_at_full_size, "switch_level": switch}
        steps = round(report(runner, args.count, f"sketch{which}", **sketch) / step_cost)
        report(runner, args.count, f"exact, {steps} steps", settings={"steps": steps})
