"""Pixels to Wan's normalised latent space and back, through the host's VAE."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import comfy.latent_formats
import torch
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor

from ..errors import SaberError
from ..files import digest
from ..model.checkpoint import write_tensors
from ..model.family import GREY, MAX_REFERENCES
from ..model.geometry import CELL, LATENT_CHANNELS, TOKEN, LatentShape, video_size
from ..recent import Recent

WAN = comfy.latent_formats.Wan21()
LATENTS_KEPT = 4 * MAX_REFERENCES
GREY_FILES_KEPT = 32

_latents: WeakKeyDictionary[Any, Recent[Any]] = WeakKeyDictionary()


def is_wan_vae(vae: Any) -> bool:
    return type(vae.first_stage_model).__name__ == "WanVAE"


def check_vae(vae: Any, allow_codec: bool = False) -> None:
    """Other VAEs give latents of Wan's shape that mean something else, which would only show as a ruined video.

    A miniature model may have a codec of its own.
    """
    network = type(vae.first_stage_model)
    fits = is_wan_vae(vae) or (allow_codec and getattr(network, "has_wan_latents", False))
    if not fits or (vae.latent_channels, vae.spacial_compression_encode()) != (LATENT_CHANNELS, CELL):
        raise SaberError(
            f"vae is a {network.__name__} with {vae.latent_channels} latent channels, not the Wan 2.1 VAE. "
            "Load wan_2.1_vae.safetensors, for both Encode References and VAE Decode."
        )


def encode_video(vae: Any, frames: Tensor) -> Tensor:
    """`[F, H, W, 3]` in 0..1 to `[1, 16, T, h, w]`."""
    return WAN.process_in(vae.encode(frames).float())


def decode_video(vae: Any, latent: Tensor) -> Tensor:
    """`[1, 16, T, h, w]` to `[F, H, W, 3]` in 0..1."""
    return vae.decode(WAN.process_out(latent))[0]


def encode_once(vae: Any, frames: Tensor) -> Tensor:
    """`encode_video`, remembered. Give each reference alone: the host reads a batch as the frames of one video."""
    key = frames.shape, digest(frames.float().cpu().numpy().tobytes())
    return _latents.setdefault(vae, Recent(LATENTS_KEPT)).get(key, lambda: encode_video(vae, frames))


def encode_still_batch(vae: Any, pictures: Tensor) -> Tensor:
    """`[K, H, W, 3]` references in one call, as `[K, 16, h, w]`, for a VAE that the caller keeps loaded."""
    videos = vae.process_input(pictures.to(vae.device)).to(vae.vae_dtype).permute(0, 3, 1, 2)[:, :, None]
    return WAN.process_in(vae.first_stage_model.encode(videos).float())[:, :, 0]


def grey_video(vae: Any, shape: LatentShape, folder: Path | None = None) -> Tensor:
    """`z_zero`, `[1, 16, T, h, w]`. It costs as much as encoding a real video, so it is kept, also in `folder`.

    The VAE is causal: a shorter video's latent is the start of a longer one's.
    """
    width, height, length = video_size(shape)
    kept: dict[str, Tensor] = _latents.setdefault(vae, Recent(LATENTS_KEPT)).get((width, height), dict)

    def is_long_enough() -> bool:
        return "grey" in kept and kept["grey"].shape[2] >= shape[0]

    if not is_long_enough():
        path = folder and folder / f"{_fingerprint(vae)}-{width}x{height}.safetensors"
        if path:
            with suppress(OSError, SafetensorError):
                kept.update(load(path.read_bytes()))
        if not is_long_enough():
            grey = torch.tensor(GREY, dtype=vae.vae_dtype).expand(length, height, width, 3)
            kept["grey"] = encode_video(vae, grey).contiguous()
            if path:
                _store(path, kept)
    return kept["grey"][:, :, : shape[0]]


def _fingerprint(vae: Any) -> str:
    """A VAE is known by what it makes of a few pixels, which covers its weights, their type and any patch."""
    probe = torch.linspace(0, 1, 5 * TOKEN * TOKEN * 3).view(5, TOKEN, TOKEN, 3)
    return digest(encode_once(vae, probe).cpu().numpy().tobytes())


def _store(path: Path, tensors: dict[str, Tensor]) -> None:
    with suppress(OSError, SaberError):  # A full or read-only disk costs only the time.
        path.parent.mkdir(parents=True, exist_ok=True)
        write_tensors(path, tensors)
        for old in sorted(path.parent.glob("*.safetensors"), key=os.path.getmtime)[:-GREY_FILES_KEPT]:
            old.unlink()
