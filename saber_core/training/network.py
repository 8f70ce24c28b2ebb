"""The trainable model: the host's Wan, widened to 36 channels, reading references as the nodes give them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..model.blocks import Options, with_key_bias
from ..model.family import SABER
from ..model.geometry import token_count
from ..model.packing import with_packing

TIMESTEPS = 1000
PADDING_BIAS = "saber_padding_bias"


class SaberNetwork(nn.Module):
    def __init__(self, dit: Any) -> None:
        """New input channels start at zero, so the model first predicts just what `dit` did."""
        super().__init__()
        self.diffusion_model = dit
        embedding = dit.patch_embedding
        added = SABER.channels - embedding.in_channels
        embedding.weight = nn.Parameter(F.pad(embedding.weight.detach().float(), (0, 0, 0, 0, 0, 0, 0, added)))
        embedding.in_channels = SABER.channels
        # On the modules, so that a block which is run again in backward counts its attentions afresh.
        for block in dit.blocks:
            block.forward = partial(_hiding_padding, block.forward)

    def recompute_blocks(self) -> None:
        # On the modules: the closure that Wan gives a block replacement would rerun the last block in backward.
        for block in self.diffusion_model.blocks:
            block.forward = partial(checkpoint, block.forward, use_reentrant=False)

    def forward(
        self,
        z_t: Tensor,
        times: Tensor,
        text: Tensor,
        beside: Tensor,
        frames: Tensor,
        tokens: Tensor,
        real: Tensor | None = None,
    ) -> Tensor:
        """The velocity of `[B, 16, T, h, w]` latents.

        `beside` holds their 20 further channels, and `tokens` `[B, N]` the places kept of `frames` `[B, 36, K, h, w]`.
        """
        dit = self.diffusion_model
        x = torch.cat([z_t, beside], dim=1)
        video_tokens = token_count(x.shape[2:])
        options = with_packing({}, len(dit.blocks), video_tokens, tokens)
        if real is not None:
            options[PADDING_BIAS] = F.pad(torch.where(real, 0.0, -torch.inf), (video_tokens, 0))
        return dit(x, times * TIMESTEPS, text, time_dim_concat=frames, transformer_options=options)


def _hiding_padding(forward: Callable[..., Tensor], *args: Any, transformer_options: Options, **kwargs: Any) -> Tensor:
    if PADDING_BIAS in transformer_options:
        transformer_options = with_key_bias(transformer_options, transformer_options[PADDING_BIAS])
    return forward(*args, transformer_options=transformer_options, **kwargs)
