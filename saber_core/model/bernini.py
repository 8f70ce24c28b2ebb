"""Bernini's references: their sizes, and their source ids."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .blocks import Block, Options, around_blocks
from .geometry import TOKEN

LONGEST_EDGE = 848
SHORTEST_EDGE = 240
TRAINED_IDS = 5
SHRINK = 0.99
"""Sides snap to whole tokens, so a size that fits is searched for in steps of this."""


def reference_size(crop: Sequence[float], picture: Sequence[int], video: Sequence[int]) -> tuple[int, int]:
    """The size of a crop: its scale is the one that the whole picture would have had.

    A small one is enlarged towards the least that training saw, though not beyond the video or the picture's cost.
    """
    least = min(SHORTEST_EDGE, *video) / min(crop)
    zoom = max(min(1, LONGEST_EDGE / max(picture)), least)
    wanted = [side * zoom for side in crop]
    return _encoded_size(within_token_cost(picture, wanted))


def within_token_cost(picture: Sequence[int], crop: Sequence[float]) -> Sequence[float]:
    """The size `crop`, shrunk if it would cost more tokens than a whole picture of that size.

    Only the long edge is capped, so a crop that is squarer than its picture can cost more.
    """
    while math.prod(_encoded_size(crop)) > math.prod(_encoded_size(picture)):
        crop = [side * SHRINK for side in crop]
    return crop


def _encoded_size(size: Sequence[float]) -> tuple[int, int]:
    zoom = min(1, LONGEST_EDGE / max(size))
    width, height = (max(1, round(side * zoom / TOKEN)) * TOKEN for side in size)
    return width, height


def with_spread_ids(options: Options, dit: Any, video_tokens: int, streams: Sequence[Tensor]) -> dict[str, Any]:
    """The host numbers references 1, 2, 3 and on. More than training saw are spread over the ids that it did see."""
    rope: list[Tensor] = []

    def run(index: int, args: dict[str, Any], block: Block) -> Tensor:
        if index == 0:
            like = {"device": args["img"].device, "dtype": args["img"].dtype, "transformer_options": options}
            step = (TRAINED_IDS - 1) / (len(streams) - 1)
            own = [dit.rope_encode(*z.shape[2:], source_id=1 + k * step, **like) for k, z in enumerate(streams)]
            rope.append(torch.cat([args["pe"][:, :video_tokens], *own], dim=1))
        return block({**args, "pe": rope[0]})

    return around_blocks(options, len(dit.blocks), run)
