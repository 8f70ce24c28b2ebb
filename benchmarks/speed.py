"""Whole sampling runs at equal steps, beside the stock graphs: 832x480, 81 frames, three subjects, Wan 1.3B's width."""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import Any

import comfy.utils
import torch
from torch import Tensor

from ..saber_core.devices import device_name
from ..saber_core.model.family import BERNINI, FAMILIES, PHANTOM, SABER
from ..saber_core.model.geometry import latent_shape, token_count
from ..saber_core.sampling import draft
from .demo_runner import make
from .graphs import DEVICE, DIM, FFN, HEIGHT, STEPS, TEXT, WIDTH, Graphs, Sampling
from .shortcuts import easycache
from .trials import row, single

GPU = DEVICE.type == "cuda"


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    if GPU:
        torch.cuda.synchronize()
    started = time.perf_counter()
    result = work()
    if GPU:
        torch.cuda.synchronize()
    return result, time.perf_counter() - started


@dataclass
class Clock:
    """Times runs. On a CPU it computes one pass of each shape, and charges that time for every other like it."""

    blocks: int
    passes: dict[Any, tuple[Tensor, float]] = field(default_factory=dict)

    def run(self, sampling: Sampling) -> tuple[float, float]:
        """The seconds, and the FLOPs of the blocks' matrix products."""
        owed = flops = 0.0

        def one_pass(apply: Callable[..., Tensor], args: dict[str, Any]) -> Tensor:
            nonlocal owed, flops
            conds, work = args["c"], partial(apply, args["input"], args["timestep"], **args["c"])
            n = token_count(args["input"].shape[2:]) + _reference_tokens(conds)
            flops += len(args["input"]) * self.blocks * (2 * n * DIM * (6 * DIM + 2 * FFN) + 4 * n * (n + TEXT) * DIM)
            key = args["input"].shape, n, conds.get("saber_family"), *sorted(conds)
            if GPU or key not in self.passes:
                self.passes[key] = timed(work)
            else:
                owed += self.passes[key][1]
            return self.passes[key][0]

        def watch(model: Any) -> Any:
            model = model.clone()
            model.set_model_unet_function_wrapper(one_pass)
            return model

        return timed(partial(sampling, watch))[1] + owed, flops


def _reference_tokens(conds: dict[str, Any]) -> int:
    if "saber_tokens" in conds:
        return int(conds["saber_tokens"].shape[1])
    streams = [conds["time_dim_concat"]] if "time_dim_concat" in conds else conds.get("context_latents", [])
    return sum(token_count(stream.shape[2:]) for stream in streams)


def passes_under_easycache(speed: str) -> tuple[float, float]:
    """The small and the full passes that EasyCache leaves to compute, of a three-pass run.

    What it skips depends on the weights, and random ones say nothing, so this runs the demo with 832x480's switch.
    """
    settings = {"steps": STEPS, "speed": speed, "cfg": 3.0, "reference_cfg": 2.0}
    switch, cached = draft.switch_level(latent_shape(WIDTH, HEIGHT, 81)), partial(easycache, threshold=0.2)
    videos = [make(single(number, settings=settings, patch=cached, switch_level=switch)) for number in range(4)]
    return fmean(video.small_passes for video in videos), fmean(video.passes - video.small_passes for video in videos)


def compare(what: str, ours: float, theirs: float) -> None:
    row(what, f"{ours:.0f}", f"{theirs:.0f}", f"{theirs / ours:.2f}x")


def drafts(graphs: Graphs, clock: Clock) -> None:
    floor, floor_flops = clock.run(graphs.floor())
    row("family", "exact, seconds", "draft, seconds", "gain", "exact against its arithmetic")
    exact, drafted = {}, {}
    for name, family in FAMILIES.items():
        (exact[name], flops), (drafted[name], _) = (
            clock.run(graphs.ours(family, speed)) for speed in ("exact", "draft")
        )
        cost = exact[name] / (floor * flops / floor_flops)
        row(
            name,
            f"{exact[name]:.0f}",
            f"{drafted[name]:.0f}",
            f"{exact[name] / drafted[name]:.2f}x",
            f"{cost - 1:+.1%}",
        )

    row("comparison", "ours, seconds", "the other, seconds", "gain")
    phantom = clock.run(graphs.stock_phantom())[0]
    compare("exact Phantom, against the stock Phantom graph", exact["phantom"], phantom)
    compare("draft Phantom, against the same", drafted["phantom"], phantom)
    each = [seconds / key[0][0] for key, (_, seconds) in clock.passes.items() if key[2] == PHANTOM.name]
    (small, full), (_, stock) = passes_under_easycache("draft"), passes_under_easycache("exact")
    counts = f"{small:.0f} small and {full:.0f} full passes against {stock:.0f}"
    compare(
        f"the same with EasyCache on both: {counts}",
        small * min(each) + full * max(each),
        phantom * stock / (3 * STEPS),
    )
    compare("exact Saber, against the same", exact["saber"], phantom)
    compare("draft Saber, against the stock Bernini graph", drafted["saber"], clock.run(graphs.stock_bernini())[0])
    for length in (81, 33):
        boxes, whole = (clock.run(graphs.ours(BERNINI, length=length, boxes=on))[0] for on in (True, False))
        compare(f"exact Bernini with box crops, against whole pictures, {length} frames", boxes, whole)


def few_steps(graphs: Graphs, clock: Clock) -> None:
    """A LoRA is merged into the weights before a run, so it changes no pass's cost on either side."""
    row("comparison", "ours, seconds", "the other, seconds", "gain")
    ours = clock.run(graphs.ours(BERNINI, "draft", steps=8, cfg=1.0))[0]
    compare(
        "draft Bernini in 8 passes, against the stock graph", ours, clock.run(graphs.stock_bernini(steps=8, cfg=1.0))[0]
    )


def solvers(graphs: Graphs, clock: Clock) -> None:
    """With one pass a step, where the solver counts for most."""
    runs = {name: graphs.ours(PHANTOM, cfg=1.0, sampler_name=name) for name in ("auto", "euler")}
    clock.run(runs["euler"])  # On a CPU, both are then charged the same for a pass.
    row("solver", "seconds a step")
    for name, sampling in runs.items():
        row(name, f"{clock.run(sampling)[0] / STEPS:.3f}")


PARTS = {part.__name__: part for part in (drafts, few_steps, solvers)}


@torch.inference_mode()
def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=30 if GPU else 1)
    parser.add_argument("--fp32", action="store_true", help="for a CPU without bf16, which would take hours")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    args = parser.parse_args(words)
    comfy.utils.set_progress_bar_enabled(False)
    print(f"{device_name(DEVICE)}, {torch.get_num_threads()} thread(s), torch {torch.__version__}")
    graphs, clock = Graphs(args.blocks, torch.float32 if args.fp32 else torch.bfloat16), Clock(args.blocks)
    Clock(args.blocks).run(graphs.ours(SABER, length=1))  # warms up
    for name in args.only:
        PARTS[name](graphs, clock)
