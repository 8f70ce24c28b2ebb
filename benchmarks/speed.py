"""Time our sampling beside the stock graphs, interleaved in one run, at 832x480 and Wan 1.3B's width."""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import comfy.utils
import torch
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ..saber_core.model.geometry import latent_shape, token_count
from ..saber_core.model.inputs import kept_tokens, latent_mask
from .graphs import DEVICE, DIM, FFN, HEIGHT, TEXT, WIDTH, Graph, Graphs, subject_picture
from .shortcuts import easycache
from .trials import row

GPU = DEVICE.type == "cuda"
CASES = {
    "33 frames, 3 subjects": (33, 3, 0),
    "17 frames, 3 subjects": (17, 3, 0),
    "81 frames, 3 subjects": (81, 3, 0),
    "33 frames, 1 subject": (33, 1, 0),
    "33 frames, 8 subjects": (33, 8, 0),
    "33 frames, 2 subjects and a scene": (33, 2, 1),
}
STOCK = ("Phantom", "VACE", "Bernini")


def timed(work: Callable[[], Any]) -> tuple[Any, float, int]:
    """The result, the seconds it took and, on a GPU, the most memory it added."""
    if not GPU:
        started = time.perf_counter()
        return work(), time.perf_counter() - started, 0
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    before, started = torch.cuda.memory_allocated(), time.perf_counter()
    result = work()
    torch.cuda.synchronize()
    return result, time.perf_counter() - started, torch.cuda.max_memory_allocated() - before


def one_step(graph: Graph) -> tuple[float, int]:
    """A guided step, with all its passes: its seconds, and its peak memory beyond the weights."""
    readings = []

    def measure(executor: Any, *args: Any) -> Tensor:
        result, seconds, memory = timed(partial(executor, *args))
        readings.append((seconds, memory))
        return result

    model = graph.model.clone()
    model.add_wrapper(WrappersMP.PREDICT_NOISE, measure)
    graph.run(model, 1)
    return readings[0]


def step_flops(pictures: list[Tensor], length: int, blocks: int) -> float:
    """Matrix products in the blocks, for our two passes."""
    kept = kept_tokens(latent_mask(torch.cat(pictures)[..., 3] > 0.5), attention_mask=True)
    n = token_count(latent_shape(WIDTH, HEIGHT, length)) + len(kept)
    return 2 * blocks * (2 * n * DIM * (6 * DIM + 2 * FFN) + 4 * n * (n + TEXT) * DIM + 4 * TEXT * DIM**2)


def pictures_for(subjects: int, scenes: int) -> list[Tensor]:
    return [subject_picture() for _ in range(subjects)] + [subject_picture().clamp(min=0.6) for _ in range(scenes)]


def steps_table(graphs: Graphs, cases: list[str], blocks: int, rounds: int) -> dict[str, float]:
    """Returns the first case's seconds for each graph."""
    row("case", "graph", "seconds a step", "against ours", "peak GB beyond the weights")
    medians = []
    for case in cases:
        length, subjects, scenes = CASES[case]
        pictures = pictures_for(subjects, scenes)
        peers = graphs.all(pictures, length)
        # A GPU plans its kernels in the first round, which is left out.
        readings = [{name: one_step(graph) for name, graph in peers.items()} for _ in range(GPU + rounds)][GPU:]
        seconds = {name: statistics.median(reading[name][0] for reading in readings) for name in peers}
        for name in peers:
            memory = f"{readings[-1][name][1] / 1e9:.2f}" if GPU else ""
            row(case, name, f"{seconds[name]:.3f}", f"{seconds[name] / seconds['ours']:.2f}x", memory)
        row(case, "ours, TFLOP/s", f"{step_flops(pictures, length, blocks) / seconds['ours'] / 1e12:.2f}", "", "")
        medians.append(seconds)
    return medians[0]


def runs_table(graphs: Graphs, case: str, fastest_stock: str) -> None:
    length, subjects, scenes = CASES[case]
    pictures = pictures_for(subjects, scenes)
    peers, phantom = graphs.all(pictures, length), graphs.our_phantom(pictures, length)
    ours, rival = peers["ours"], peers[fastest_stock]
    runs = {
        "ours, fast": partial(ours.run, ours.model, 50, "fast"),
        "ours on Phantom weights, fast": partial(phantom.run, phantom.model, 50, "fast"),
        fastest_stock: partial(rival.run, rival.model, 50),
        f"{fastest_stock} with EasyCache 0.2": partial(rival.run, easycache(rival.model, 0.2), 50),
    }
    seconds = {name: timed(run)[1] for name, run in runs.items()}
    row(f"50 steps, {case}", "seconds", "against ours, fast")
    for name, taken in seconds.items():
        row(name, f"{taken:.1f}", f"{taken / seconds['ours, fast']:.2f}x")


def attention_kernels(graph: Graph) -> set[str]:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        graph.run(graph.model, 1)
    return {event.key for event in profile.key_averages() if "_scaled_dot_product" in event.key}


@torch.inference_mode()
def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=30 if GPU else 2)
    parser.add_argument("--rounds", type=int, default=2 if GPU else 1)
    parser.add_argument("--cases", type=int, default=len(CASES) if GPU else 1, help="how many of the cases to run")
    parser.add_argument("--whole-runs", action=argparse.BooleanOptionalAction, default=GPU)
    args = parser.parse_args(words)
    comfy.utils.set_progress_bar_enabled(False)
    print(torch.cuda.get_device_name() if GPU else f"{torch.get_num_threads()} CPU threads", "torch", torch.__version__)

    graphs, cases = Graphs(args.blocks), list(CASES)[: args.cases]
    seconds = steps_table(graphs, cases, args.blocks, args.rounds)
    if args.whole_runs:
        runs_table(graphs, cases[0], min(STOCK, key=seconds.__getitem__))
    if GPU:
        peers = graphs.all(pictures_for(3, 0), 17)
        for name in ("ours", "dense mask"):
            print(f"attention kernels, {name}:", *attention_kernels(peers[name]))
        square = torch.randn(8192, 8192, device=DEVICE, dtype=torch.bfloat16)
        taken = min(timed(lambda: square @ square)[1] for _ in range(10))
        print(f"a large bf16 matrix product: {2 * 8192**3 / taken / 1e12:.0f} TFLOP/s")
