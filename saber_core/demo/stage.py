"""Where subjects stand in the demo's frame, how large, and in which colours. Training and sampling both follow it."""

from collections.abc import Sequence
from typing import NamedTuple

PALETTE = {
    "red": (200, 35, 30),
    "orange": (238, 125, 35),
    "yellow": (240, 212, 50),
    "green": (55, 165, 70),
    "blue": (45, 100, 205),
    "purple": (135, 60, 180),
    "pink": (240, 145, 180),
    "brown": (135, 92, 58),
    "white": (232, 230, 226),
    "black": (32, 30, 34),
}
MAX_SUBJECTS = 3
PLACES = ("left", "middle", "right")
IN_A_SCENE = 0.72
"""Subjects are smaller in a scene, so that more of it is seen."""


class Spot(NamedTuple):
    x: float
    """Its centre, as a share of the frame's width."""
    size: float
    """Its longer side, as a share of the frame's shorter one."""


def spots(places: Sequence[str], scene: bool = False) -> list[Spot]:
    """For subjects at different `places`, each left, middle or right."""
    if list(places) == ["middle"]:
        spacing, size = 0.0, 0.75
    elif "middle" in places:
        spacing, size = 1 / 3, 0.32
    else:
        spacing, size = 1 / 4, 0.45
    offsets = {"left": -spacing, "middle": 0.0, "right": spacing}
    return [Spot(0.5 + offsets[place], size * IN_A_SCENE if scene else size) for place in places]
