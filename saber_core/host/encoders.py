"""The VAE and the text encoder, for commands that run outside a graph."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import comfy.model_management
import comfy.sd
import comfy.utils
import torch
from torch import Tensor

from ..errors import SaberError
from ..model.checkpoint import read_metadata
from .latents import check_vae


def load_vae(path: Path) -> Any:
    read_metadata(path)
    vae = comfy.sd.VAE(comfy.utils.load_torch_file(str(path)))
    check_vae(vae)
    return vae


def load_text_encoder(path: Path) -> Any:
    read_metadata(path)
    if "spiece_model" not in comfy.utils.load_torch_file(str(path)):
        raise SaberError(f"text_encoder: {path.name} is not ComfyUI's umT5. Use the umt5_xxl file that Wan runs with.")
    return comfy.sd.load_clip([str(path)], clip_type=comfy.sd.CLIPType.WAN)


def keep_loaded(vae: Any) -> None:
    comfy.model_management.load_models_gpu([vae.patcher], force_full_load=True)


@contextmanager
def encoding_text(load: Callable[[], Any]) -> Iterator[Callable[[str], Tensor]]:
    """Yields a function from a caption to `[L, D]`, by the CLIP that `load` gives. Afterwards its memory is free."""
    loaded = [load()]

    @torch.inference_mode()
    def encode(caption: str) -> Tensor:
        return loaded[0].encode_from_tokens_scheduled(loaded[0].tokenize(caption))[0][0][0]

    try:
        yield encode
    finally:
        loaded.clear()
        gc.collect()
        comfy.model_management.cleanup_models()
        comfy.model_management.soft_empty_cache()
