"""From a clip to a training sample. Everything random follows from the seed and the sample's number."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..model.geometry import LatentShape
from ..sampling.schedule import shifted
from .augment import masked_reference
from .config import TrainConfig


@dataclass(frozen=True)
class Clip:
    video: Tensor
    """In the form that its source's `to_latent` takes."""
    text: Tensor
    """`[L, D]`"""
    length: int
    frame: Callable[[int], np.ndarray]
    """`[H, W, 3]` uint8"""

    def draw_references(self, rng: Generator, config: TrainConfig) -> Tensor:
        """`[K, H, W, 4]` uint8, each a random frame under a random mask."""
        count, masking = rng.integers(config.min_references, config.max_references + 1), config.masking(rng)
        frames = [self.frame(int(number)) for number in rng.integers(self.length, size=count)]
        return torch.from_numpy(np.stack([masked_reference(rng, frame, masking) for frame in frames]))

    def gets_start_frames(self, rng: Generator, config: TrainConfig) -> bool:
        return rng.random() < config.start_frames


class Span(NamedTuple):
    """Seconds of the file with this hash."""

    file: str
    start: float
    end: float

    def overlaps(self, other: "Span") -> bool:
        return self.file == other.file and max(self.start, other.start) < min(self.end, other.end)


class Source(NamedTuple):
    key: str
    """A hash of the clip with its caption."""
    name: str
    span: Span


class Clips(Protocol):
    """Video-text pairs."""

    shapes: list[LatentShape]
    empty_text: Tensor
    sources: list[Source]
    """Of each clip. Empty for clips that are made up as they are needed."""
    files: list[Span]
    """The videos that are long enough to be one clip each, in the index's order, as they were for a run of format 1."""

    def load(self, index: int) -> Clip:
        """Runs in a loader worker."""

    def to_latent(self, videos: Tensor) -> Tensor:
        """A stack of `Clip.video`, on the training device, to `[B, 16, T, h, w]`."""


@dataclass(frozen=True)
class Sample:
    video: Tensor
    text: Tensor
    references: Tensor
    """`[K, H, W, 4]` uint8, where K may be 0"""
    time: float
    noise_seed: int
    given: int
    """Its start frames, counted in latent frames."""


def draw_sample(clips: Clips, config: TrainConfig, index: int, rng: Generator, may_drop: bool = True) -> Sample:
    clip = clips.load(index)
    # Half of the rarer drop coincides with the other, so that guidance's `none` pass is trained too.
    luck = rng.random() if may_drop else 1.0
    start = config.drop_caption - min(config.drop_caption, config.drop_references) / 2
    text = clips.empty_text if luck < config.drop_caption else clip.text
    references = clip.draw_references(rng, config)
    if start <= luck < start + config.drop_references:
        references = references[:0]
    time, noise_seed = shifted(rng.random(), config.shift), int(rng.integers(2**63))
    given = _draw_given(rng, clips.shapes[index][0]) if clip.gets_start_frames(rng, config) else 0
    return Sample(clip.video, text, references, time, noise_seed, given)


def _draw_given(rng: Generator, latent_frames: int) -> int:
    """Mostly one frame, which starts a shot, or five, which continue one. Some frame is always left to make."""
    given = rng.integers(1, 3) if rng.random() < 0.9 else rng.integers(1, latent_frames + 1)
    return min(int(given), latent_frames - 1)
