"""Which clips each process sees at each step, and their samples padded into batches."""

import math
import signal
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.random import Generator
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

from ..errors import SaberError
from ..model.geometry import LatentShape
from ..model.inputs import kept_tokens, latent_mask
from .config import TrainConfig
from .samples import Clips, Sample, draw_sample
from .stopping import STOP_SIGNALS

PAD_TOKENS_TO = 32
"""Few distinct lengths mean few attention kernels to plan."""
SPLIT, ORDER, TRAIN, HELD_OUT = range(4)
"""Independent random streams."""


class Batch(NamedTuple):
    videos: Tensor
    text: Tensor
    """`[B, L, D]`"""
    pictures: Tensor
    """`[R, H, W, 4]` uint8: the references of all samples, one after another"""
    present: Tensor
    """`[R]`: each picture's place among the `B * K` reference frames"""
    cells: Tensor
    """`[B, K, h, w]` bool"""
    tokens: Tensor
    """`[B, N]`: each sample's kept reference tokens, then padding"""
    real: Tensor | None
    """`[B, N]` bool, false on padding; None if there is none"""
    times: Tensor
    """`[B]`"""
    noise_seeds: list[int]
    given: list[int]
    """How many of each video's first latent frames are start frames."""

    def to(self, device: torch.device) -> "Batch":
        return Batch._make(item.to(device, non_blocking=True) if isinstance(item, Tensor) else item for item in self)


def collate(samples: Sequence[Sample], attention_mask: bool) -> Batch:
    cells = [latent_mask(sample.references[..., 3]) > 0 for sample in samples]
    tokens = [kept_tokens(mask, attention_mask) for mask in cells]
    counts = torch.tensor([len(kept) for kept in tokens])
    frames = max(map(len, cells))
    padded = pad_sequence(tokens, batch_first=True)
    real = None
    if counts.min() < counts.max():
        length = math.ceil(padded.shape[1] / PAD_TOKENS_TO) * PAD_TOKENS_TO
        padded = F.pad(padded, (0, length - padded.shape[1]))
        real = torch.arange(length) < counts[:, None]
    return Batch(
        videos=torch.stack([sample.video for sample in samples]),
        text=torch.stack([sample.text for sample in samples]),
        pictures=torch.cat([sample.references for sample in samples]),
        present=torch.cat([row * frames + torch.arange(len(mask)) for row, mask in enumerate(cells)]),
        cells=pad_sequence(cells, batch_first=True),
        tokens=padded,
        real=real,
        times=torch.tensor([sample.time for sample in samples]),
        noise_seeds=[sample.noise_seed for sample in samples],
        given=[sample.given for sample in samples],
    )


class Batches(Dataset[Batch]):
    """Indexed by a list of (clip, sample number)."""

    def __init__(self, clips: Clips, config: TrainConfig, stream: int = TRAIN) -> None:
        self.clips, self.config, self.stream = clips, config, stream

    def __getitem__(self, picks: Sequence[tuple[int, int]]) -> Batch:
        rngs = [np.random.default_rng([self.config.seed, self.stream, number]) for _, number in picks]
        samples = [
            draw_sample(self.clips, self.config, index, rng, may_drop=self.stream == TRAIN)
            for (index, _), rng in zip(picks, rngs, strict=True)
        ]
        return collate(samples, self.config.attention_mask)


def micro_batch_size(config: TrainConfig, processes: int) -> int:
    if config.batch_size % processes:
        raise SaberError(f"batch_size is {config.batch_size}. Make it a multiple of the {processes} processes.")
    return math.gcd(config.batch_size // processes, config.micro_batch)


def loader(
    clips: Clips, indices: Sequence[int], config: TrainConfig, done: int, rank: int, processes: int, pin: bool
) -> DataLoader[Batch]:
    """This process's micro-batches from step `done` on. A step's samples do not depend on how many share it."""
    size = micro_batch_size(config, processes)
    order = _clip_order(clips.shapes, indices, config)
    numbered = ((index, number) for number, index in enumerate(order))
    remaining = islice(numbered, done * config.batch_size, config.steps * config.batch_size)
    micro_batches = _in_groups(remaining, size)
    picks = islice(micro_batches, rank, None, processes)
    return DataLoader(
        Batches(clips, config),
        batch_size=None,
        sampler=picks,
        **in_workers(config.workers, _outlast_signals),
        pin_memory=pin,
    )


def _in_groups(picks: Iterator[tuple[int, int]], size: int) -> Iterator[list[tuple[int, int]]]:
    while group := list(islice(picks, size)):
        yield group


def in_workers(count: int, start: Callable[[int], None]) -> dict[str, Any]:
    """A DataLoader's arguments. On Linux the workers are forked, which spares each of them importing torch again."""
    is_forked = count and sys.platform == "linux"
    return {"num_workers": count, "worker_init_fn": start, "multiprocessing_context": "fork" if is_forked else None}


def one_thread(_worker: int) -> None:
    cv2.setNumThreads(0)


@contextmanager
def iterating(batches: DataLoader[Batch]) -> Iterator[Iterator[Batch]]:
    """Ends the workers afterwards, however the run ends: they ignore the signal that Python would end them with."""
    iterator = iter(batches)
    try:
        yield iterator
    finally:
        if batches.num_workers:
            iterator._shutdown_workers()  # type: ignore[attr-defined]


def _outlast_signals(worker: int) -> None:
    """Ctrl-C and a scheduler signal every process, and the step in hand still needs its batches."""
    one_thread(worker)
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _clip_order(shapes: Sequence[LatentShape], indices: Sequence[int], config: TrainConfig) -> Iterator[int]:
    """Endless. Each run of `micro_batch` clips has one shape, and a bucket repeats no clip before it is used up."""
    rng = np.random.default_rng([config.seed, ORDER])
    buckets = defaultdict(list)
    for index in indices:
        buckets[shapes[index]].append(index)
    streams = [_shuffled_forever(rng, bucket) for bucket in buckets.values()]
    run_length = math.gcd(config.batch_size, config.micro_batch)
    # A bucket takes as many turns as it has clips.
    turns = [number for number, bucket in enumerate(buckets.values()) for _ in bucket]
    for number in _shuffled_forever(rng, turns):
        yield from islice(streams[number], run_length)


def _shuffled_forever(rng: Generator, items: Sequence[int]) -> Iterator[int]:
    while True:
        yield from rng.permutation(items).tolist()
