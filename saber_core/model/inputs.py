"""The model's input, built the same way for training and for sampling. Latents are in Wan's normalised space.

| channels | video frames | reference frames |
| -------- | ------------ | ---------------- |
| 0-15     | z_t          | z_ref            |
| 16-19    | zeros        | the mask         |
| 20-35    | z_zero       | z_ref            |

A start frame is a video frame that is given: its mask is 1, and its latent stands in for z_zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from einops import reduce
from torch import Tensor

from .family import Family
from .geometry import CELL, LATENT_CHANNELS, PATCH, LatentShape, token_count

MASK_CHANNELS = 4


def latent_mask(mask: Tensor) -> Tensor:
    """`[K, H, W]` bool to `[K, h, w]` bool: a cell is set if any of its pixels is, so thin things survive."""
    return _any_in_squares(mask, CELL)


def token_mask(cells: Tensor) -> Tensor:
    """`[K, h, w]` bool to `[K, h/2, w/2]` bool: a token is valid if any of its cells is set."""
    return _any_in_squares(cells, PATCH)


def kept_tokens(cells: Tensor, attention_mask: bool) -> Tensor:
    """`[K, h, w]` bool to the `[N]` int64 places, counted from the first reference token, of the tokens that stay."""
    valid = token_mask(cells).flatten()
    return valid.nonzero()[:, 0] if attention_mask else torch.arange(len(valid))


def reference_frames(z_ref: Tensor, cells: Tensor) -> Tensor:
    """`[B, 16, K, h, w]` latents and `[B, K, h, w]` masks to the `[B, 36, K, h, w]` frames that follow the video."""
    mask = cells[:, None].to(z_ref).expand(-1, MASK_CHANNELS, -1, -1, -1)
    return torch.cat([z_ref, mask, z_ref], dim=1)


def video_channels(z_zero: Tensor, z_start: Tensor | None = None) -> Tensor:
    """The `[1, 20, T, h, w]` channels beside the noisy video, from `[1, 16, T, h, w]` and `[1, 16, S, h, w]`."""
    channels = F.pad(z_zero, (0, 0, 0, 0, 0, 0, MASK_CHANNELS, 0))
    if z_start is not None:
        given = z_start.shape[2]
        channels[:, :MASK_CHANNELS, :given] = 1
        channels[:, MASK_CHANNELS:, :given] = z_start
    return channels


@dataclass(frozen=True, eq=False)
class EncodedReferences:
    """All that a sampling run needs to know about its references."""

    family: Family
    shape: LatentShape
    streams: list[Tensor]
    """One `[1, family.channels, K, h, w]` or, where references keep their own sizes, K of `[1, 16, 1, h, w]`"""
    tokens: Tensor
    """`[1, N]`, from `kept_tokens`"""
    bias: Tensor | None
    """`[1, N]`, added to those tokens' attention scores; None if every strength is 1"""
    video_channels: Tensor | None
    """`[1, 20, T, h, w]`, for a family that has them"""

    @classmethod
    def build(
        cls,
        family: Family,
        shape: LatentShape,
        z_refs: Sequence[Tensor],
        cells: Sequence[Tensor],
        strengths: Sequence[float],
        beside: Tensor | None,
    ) -> "EncodedReferences":
        """From each reference's `[1, 16, 1, h, w]` latent, `[h, w]` mask and strength, and `video_channels`."""
        empty = max(0, family.slots - len(z_refs))
        streams = [*z_refs, *(torch.zeros_like(z_refs[0]) for _ in range(empty))]
        counts = torch.tensor([token_count(stream.shape[2:]) for stream in streams])
        bias = F.pad(torch.tensor(strengths).log(), (0, empty)).repeat_interleave(counts)
        tokens = torch.arange(len(bias))
        if not family.own_sizes:
            streams = [torch.cat(streams, dim=2)]
        if beside is not None:
            masks = torch.stack(list(cells))
            streams, tokens = [reference_frames(streams[0], masks[None])], kept_tokens(masks, family.attention_mask)
        return cls(family, shape, streams, tokens[None], bias[tokens][None] if bias.any() else None, beside)

    @property
    def has_start_frames(self) -> bool:
        return self.video_channels is not None and bool(self.video_channels[:, :MASK_CHANNELS].any())

    def absent(self) -> "EncodedReferences":
        """What guidance's `none` pass sees in their place."""
        if self.family.zeroed_none_pass:
            return replace(self, streams=[torch.zeros_like(stream) for stream in self.streams], bias=None)
        return replace(self, streams=[], tokens=self.tokens[:, :0], bias=None)


def needs_grey_video(family: Family) -> bool:
    return family.channels > LATENT_CHANNELS


def _any_in_squares(mask: Tensor, side: int) -> Tensor:
    rows = reduce(mask, "k (h side) w -> k h w", "max", side=side)  # rows first, which is several times faster
    return reduce(rows, "k h (w side) -> k h w", "max", side=side)
