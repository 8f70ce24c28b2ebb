"""The SAM encoder's attention through torch's fused kernel, which never builds the 4096 x 4096 score matrices."""

import torch
import torch.nn.functional as F
from segment_anything.modeling.image_encoder import Attention, get_rel_pos
from torch import Tensor, nn

QUERIES_AT_ONCE = 128


class FusedAttention(nn.Module):
    """Takes over the weights of `attention` and computes what it does."""

    def __init__(self, attention: Attention) -> None:
        super().__init__()
        self.heads = attention.num_heads
        self.qkv, self.proj = attention.qkv, attention.proj
        self.rel_pos_h, self.rel_pos_w = attention.rel_pos_h, attention.rel_pos_w

    def forward(self, x: Tensor) -> Tensor:
        """`[B, H, W, C]` to the same."""
        batch, height, width, _ = x.shape
        q, k, v = self.qkv(x).view(batch, height * width, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        grid = q.unflatten(2, (height, width))
        by_row = torch.einsum("bnhwc,hkc->bnhwk", grid, get_rel_pos(height, height, self.rel_pos_h)).flatten(2, 3)
        by_column = torch.einsum("bnhwc,wkc->bnhwk", grid, get_rel_pos(width, width, self.rel_pos_w)).flatten(2, 3)
        out = torch.empty_like(q)
        # The position bias is as large as the scores, so it is made for a few queries at a time.
        for start in range(0, height * width, QUERIES_AT_ONCE):
            part = slice(start, start + QUERIES_AT_ONCE)
            bias = (by_row[:, :, part, :, None] + by_column[:, :, part, None, :]).flatten(-2)
            out[:, :, part] = F.scaled_dot_product_attention(q[:, :, part], k, v, attn_mask=bias)
        return self.proj(out.transpose(1, 2).reshape(x.shape))
