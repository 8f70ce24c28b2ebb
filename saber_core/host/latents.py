"""Pixels to Wan's normalised latent space and back, through the host's VAE."""

from collections import OrderedDict
from typing import Any
from weakref import WeakKeyDictionary

import comfy.latent_formats
import torch
from torch import Tensor

from ..errors import SaberError
from ..model.family import GREY
from ..model.geometry import CELL, LATENT_CHANNELS, LatentShape, video_size

WAN = comfy.latent_formats.Wan21()
GREY_VIDEOS_KEPT = 8

_grey_videos: WeakKeyDictionary[Any, OrderedDict[tuple[int, int], Tensor]] = WeakKeyDictionary()


def check_vae(vae: Any) -> None:
    # Other video VAEs share Wan's geometry, but their latents mean something else to the model.
    network = type(vae.first_stage_model)
    is_wan = network.__name__ == "WanVAE" or getattr(network, "has_wan_latents", False)
    if not is_wan or (vae.latent_channels, vae.spacial_compression_encode()) != (LATENT_CHANNELS, CELL):
        raise SaberError(
            f"vae is a {network.__name__} with {vae.latent_channels} latent channels, not the Wan 2.1 VAE. "
            "Load wan_2.1_vae.safetensors."
        )


def encode_video(vae: Any, frames: Tensor) -> Tensor:
    """`[F, H, W, 3]` in 0..1 to `[1, 16, T, h, w]`."""
    return WAN.process_in(vae.encode(frames).float())


def decode_video(vae: Any, latent: Tensor) -> Tensor:
    """`[1, 16, T, h, w]` to `[F, H, W, 3]` in 0..1."""
    return vae.decode(WAN.process_out(latent))[0]


def encode_stills(vae: Any, pictures: Tensor) -> Tensor:
    """`[K, H, W, 3]` to `[1, 16, K, h, w]`, each alone: the host would read a batch as the frames of one video."""
    return torch.cat([encode_video(vae, picture[None]) for picture in pictures], dim=2)


def encode_still_batch(vae: Any, pictures: Tensor) -> Tensor:
    """`encode_stills` in one call, as `[K, 16, h, w]` on the VAE's device, for a VAE that the caller keeps loaded."""
    videos = vae.process_input(pictures.to(vae.device)).to(vae.vae_dtype).permute(0, 3, 1, 2)[:, :, None]
    return WAN.process_in(vae.first_stage_model.encode(videos).float())[:, :, 0]


def grey_video(vae: Any, shape: LatentShape) -> Tensor:
    """`z_zero`, `[1, 16, T, h, w]`. It costs as much as encoding a real video, so it is kept while the VAE lives.

    The VAE is causal: a shorter video's latent is the start of a longer one's.
    """
    width, height, length = video_size(shape)
    kept = _grey_videos.setdefault(vae, OrderedDict())
    latent = kept.pop((width, height), None)
    if latent is None or latent.shape[2] < shape[0]:
        latent = encode_video(vae, torch.tensor(GREY, dtype=vae.vae_dtype).expand(length, height, width, 3))
    kept[width, height] = latent
    if len(kept) > GREY_VIDEOS_KEPT:
        kept.popitem(last=False)
    return latent[:, :, : shape[0]]
