"""Saber's attention mask, done by dropping tokens.

An invalid token's row and column of the mask are blank, so it influences nothing, and leaving it out together
with its RoPE row gives the same video. No N x N mask is built, and fused attention kernels stay usable.
"""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .blocks import Block, around_blocks


def with_packing(options: Mapping[str, Any], blocks: int, video_tokens: int, tokens: Tensor) -> dict[str, Any]:
    """A copy of Wan's `transformer_options` under which one forward pass sees only the kept reference tokens.

    `tokens` is `[B, N]` or `[1, N]`, counted from the first reference token. Block replacements that are
    already in `options` still run, on the packed sequence.
    """
    rows = tokens + video_tokens
    rope: list[Tensor] = []

    def run(index: int, args: dict[str, Any], block: Block) -> Tensor:
        x, all_tokens = args["img"], args["pe"].shape[1]
        if index == 0:
            x = _gather(x, video_tokens, rows)
            rope.append(_gather(args["pe"].expand(len(rows), *args["pe"].shape[1:]), video_tokens, rows))
        x = block({**args, "img": x, "pe": rope[0]})
        # Wan's head wants the whole grid. It works token by token, and reference frames are cut off after it.
        return F.pad(x, (0, 0, 0, all_tokens - x.shape[1])) if index == blocks - 1 else x

    return around_blocks(options, blocks, run)


def _gather(sequence: Tensor, video_tokens: int, rows: Tensor) -> Tensor:
    """`[B, L, ...]` to `[B, video_tokens + N, ...]`."""
    samples = torch.arange(len(sequence), device=rows.device)[:, None]
    return torch.cat([sequence[:, :video_tokens], sequence[samples, rows]], dim=1)
