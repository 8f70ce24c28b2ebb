"""The demo's three parts, as the host's MODEL, CLIP and VAE."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import comfy.ldm.wan.vae
import comfy.model_patcher
import comfy.sd
import comfy.utils
import torch
from torch import Tensor

from ..host.latents import WAN
from ..host.loading import patch_loaded_model
from ..host.patch import PREPARE, family_of, patch
from . import codec
from .assets import CODEC, MODEL
from .prepare import prepare
from .settings import SAMPLING
from .text import TextEncoder


class DemoCodec(torch.nn.Module):
    """The codec works in normalised latents. The host expects a VAE's raw ones, and normalises them itself."""

    has_wan_latents = True

    def __init__(self, inner: codec.Codec) -> None:
        super().__init__()
        self.inner = inner

    def encode(self, video: Tensor) -> Tensor:
        return WAN.process_out(self.inner.encode_video(video).float())

    def decode(self, latent: Tensor) -> Tensor:
        return self.inner.decode_video(WAN.process_in(latent))


def load_model(path: Path = MODEL) -> Any:
    model, _ = patch_loaded_model(comfy.sd.load_diffusion_model(str(path)), "auto", ignore_name=True)
    model = patch(model, replace(family_of(model), settings=SAMPLING))
    model.set_attachments(PREPARE, prepare)
    preview = model.model.latent_format
    preview.latent_rgb_factors, preview.latent_rgb_factors_bias = codec.preview_factors().tolist(), None
    preview.taesd_decoder_name = None
    return model


def load_text_encoder() -> TextEncoder:
    return TextEncoder()


def load_vae(path: Path = CODEC) -> Any:
    """A stock VAE object set up for Wan's geometry, with the codec as its network, so tiled decoding works too."""
    network = codec.Codec()
    network.load_state_dict(comfy.utils.load_torch_file(str(path)))
    with torch.device("meta"):
        wan = comfy.ldm.wan.vae.WanVAE(dim=1, z_dim=16, temperal_downsample=[False, True, True])
    vae = comfy.sd.VAE({key: torch.zeros(like.shape) for key, like in wan.state_dict().items()}, dtype=torch.float32)
    vae.first_stage_model, vae.size, vae.disable_offload = DemoCodec(network).eval(), None, True
    vae.patcher = comfy.model_patcher.ModelPatcher(vae.first_stage_model, vae.device, vae.patcher.offload_device)
    return vae
