"""Subjects that the demo was never trained on, and the single-subject trial that several benchmarks run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch

from ..saber_core.demo.build.clips import BACKDROPS, UNSEEN
from ..saber_core.demo.build.subjects import Subject, draw_subject, draw_upright
from ..saber_core.demo.settings import SIDE
from ..saber_core.demo.stage import spots
from ..saber_core.references.fit import Placement, fit, to_bytes
from . import judge
from .demo_runner import DemoJob, Video

GALLERY = 32
ALONE = spots(["middle"])[0].size
MOTIONS = {
    **{heading: f"moving {heading}" for heading in ("left", "right", "up", "down")},
    "still": "standing still",
    "closer": "coming closer",
}


@cache
def subject(number: int) -> Subject:
    return draw_subject(np.random.default_rng([UNSEEN, number]), two_sided=True)


@cache
def upright_subject(number: int) -> Subject:
    """A symmetrical one, whose look says which way up it belongs."""
    return draw_upright(np.random.default_rng([UNSEEN, number]))


def reference(
    number: int, scale: float = ALONE, turn: float = 0.0, side: int = SIDE, position: float = 0.0
) -> np.ndarray:
    view = torch.tensor(subject(number).view(turn)) / 255
    return to_bytes(fit(view, side, side, placement=Placement(True, scale, position)))


def cutout(number: int) -> np.ndarray:
    """As an artist gives it: not at the video's size, so the nodes place it."""
    return np.pad(subject(number).view(), ((0, 9), (5, 0), (0, 0)))


def peers(number: int) -> range:
    """The 32 subjects, this one among them, that it has to be told from."""
    return range(number - number % GALLERY, number - number % GALLERY + GALLERY)


@cache
def gallery(numbers: range, turn: float = 0.0) -> judge.Gallery:
    return judge.Gallery([reference(number, turn=turn) for number in numbers])


def setting(number: int) -> tuple[str, str]:
    """A motion and a background. Every 36 numbers run through all pairs."""
    return list(MOTIONS)[number % 6], list(BACKDROPS)[(number + number // 6) % 6]


def single(number: int, **changes: Any) -> DemoJob:
    """The prompt says nothing of how the subject looks."""
    motion, background = setting(number)
    return replace(DemoJob(f"a subject {MOTIONS[motion]}, on {background}", [reference(number)], number), **changes)


@dataclass(frozen=True)
class Scores:
    identity: float
    pattern: float
    likeness: float
    prompt: float
    outline: float


def score(videos: Sequence[Video]) -> Scores:
    """For the videos of `single(0)`, `single(1)` and so on. Identity is judged on the middle frame."""
    rows = []
    for number, video in enumerate(videos):
        middle, own, among = video.middle, number % GALLERY, gallery(peers(number))
        followed = (judge.motion(video.frames), judge.background(middle)) == setting(number)
        rows.append(
            [
                among.nearest(middle) == own,
                among.nearest_pattern(middle) == own,
                among.likeness(middle)[own],
                followed,
                judge.outline_iou(middle, reference(number)),
            ]
        )
    return Scores(*np.mean(rows, axis=0).tolist())


def row(*cells: Any) -> None:
    """Prints a line of a Markdown table."""
    print(
        "| " + " | ".join(f"{cell:.1%}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )
