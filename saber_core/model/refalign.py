"""RefAlign's reference tokens get nothing from the text."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .blocks import Attention, Block, Options, around_attention, around_blocks


def without_text(options: Options, dit: Any, video_tokens: int) -> dict[str, Any]:
    def video_only(attention: Attention, q: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return F.pad(attention(q[:, :video_tokens], *args, **kwargs), (0, 0, 0, q.shape[1] - video_tokens))

    def run(index: int, args: dict[str, Any], block: Block) -> Tensor:
        def take_back_bias(added: dict[str, Any]) -> Tensor:
            """The layer after the attention has turned those zeros into its bias."""
            x = added["x"]
            x[:, video_tokens:] -= dit.blocks[index].cross_attn.o(torch.zeros_like(x[:, :1]))
            return x

        inner = around_attention(args["transformer_options"], text=video_only)
        patches = inner.get("patches", {})
        inner["patches"] = {**patches, "attn2_patch": [take_back_bias, *patches.get("attn2_patch", [])]}
        return block({**args, "transformer_options": inner})

    return around_blocks(options, len(dit.blocks), run)
