"""Ways into Wan's forward pass that need no copy of it. Each returns `transformer_options` for one pass."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from typing import Any

import torch.nn.functional as F
from torch import Tensor

Options = Mapping[str, Any]
Block = Callable[[dict[str, Any]], Tensor]
"""From Wan's arguments for a block (`img`, `pe`, `transformer_options` and more) to its `[B, L, D]` output."""
Attention = Callable[..., Tensor]
OVERRIDE = "optimized_attention_override"


def around_blocks(options: Options, blocks: int, run: Callable[[int, dict[str, Any], Block], Tensor]) -> dict[str, Any]:
    """`run(index, args, block)` takes each block's place. `block` includes any replacement already in `options`."""
    replacements = options.get("patches_replace", {})
    existing = replacements.get("dit", {})

    def replacement(index: int) -> Any:
        chained = existing.get(("double_block", index))

        def call(args: dict[str, Any], extra: dict[str, Any]) -> dict[str, Tensor]:
            def block(args: dict[str, Any]) -> Tensor:
                return (chained(args, extra) if chained else extra["original_block"](args))["img"]

            return {"img": run(index, args, block)}

        return call

    ours = {("double_block", index): replacement(index) for index in range(blocks)}
    return {**options, "patches_replace": {**replacements, "dit": {**existing, **ours}}}


def around_attention(options: Options, own: Attention | None = None, text: Attention | None = None) -> dict[str, Any]:
    """For one block, whose first attention is its `own` and any later one to the `text`.

    Each is called as `(attention, q, k, v, ...)`, where `attention` includes any override already in `options`.
    """
    chained, calls = options.get(OVERRIDE), count()

    def override(attention: Attention, *args: Any, **kwargs: Any) -> Tensor:
        attention = partial(chained, attention) if chained else attention
        ours = text if next(calls) else own
        return ours(attention, *args, **kwargs) if ours else attention(*args, **kwargs)

    return {**options, OVERRIDE: override}


def with_key_bias(options: Options, bias: Tensor) -> dict[str, Any]:
    """For one block: adds `bias` `[B, L]` to every token's scores for the L tokens. No L x L mask is built."""

    def biased(attention: Attention, q: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return attention(q, *args, **{**kwargs, "mask": bias[:, None, None].to(q.dtype)})

    return around_attention(options, own=biased)


def with_bias(options: Options, blocks: int, video_tokens: int, bias: Tensor) -> dict[str, Any]:
    """Adds `bias` `[1, N]` to the attention scores for the N reference tokens, in every block."""
    padded = F.pad(bias, (video_tokens, 0))

    def run(_: int, args: dict[str, Any], block: Block) -> Tensor:
        return block({**args, "transformer_options": with_key_bias(args["transformer_options"], padded)})

    return around_blocks(options, blocks, run)
