"""The host's Wan on plain torch layers, which peft, autograd and FSDP can work with."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import comfy.model_detection
import comfy.model_management
import comfy.utils
import torch
import torch.nn.functional as F
from comfy.ldm.wan.model import WanModel
from torch import Tensor, nn

from ..errors import SaberError
from ..model.checkpoint import SAFETENSORS_SUFFIXES, family_in, read_metadata
from ..model.family import SABER
from ..model.geometry import LATENT_CHANNELS

HOST_CONFIG = "config"
"""The metadata entry from which the host reads the sizes that tensor shapes do not give."""
SCALES = ("scale_weight", "weight_scale")


class RMSNorm(nn.RMSNorm):
    """Under autocast the input is bf16 and the weight fp32, and torch's fused kernel wants one type."""

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight.to(x.dtype), self.eps)


def build(**sizes: Any) -> WanModel:
    layers = SimpleNamespace(Linear=nn.Linear, Conv3d=nn.Conv3d, LayerNorm=nn.LayerNorm, RMSNorm=RMSNorm)
    return WanModel(**sizes, operations=layers, dtype=torch.float32)


def sizes_metadata(**sizes: Any) -> dict[str, str]:
    return {HOST_CONFIG: json.dumps({"transformer": sizes})}


def read(path: Path) -> tuple[WanModel, dict[str, str]]:
    """The file's model, still mapped from disk in the file's types, and the metadata that a copy of it needs."""
    if path.suffix.lower() not in SAFETENSORS_SUFFIXES:
        raise SaberError(f"base: {path.name} is not a safetensors file. Use the model's safetensors release.")
    metadata = read_metadata(path)
    is_saber = family_in(metadata, path.name) is not None
    tensors = comfy.utils.load_torch_file(str(path))
    if any(".lora_" in key for key in tensors):
        raise SaberError(f"base: {path.name} is an adapter. Give it as --adapter, and its own base as --base.")
    prefix = next((key.removesuffix("head.modulation") for key in tensors if key.endswith("head.modulation")), None)
    sizes = {} if prefix is None else comfy.model_detection.detect_unet_config(tensors, prefix, metadata)
    channels = SABER.channels if is_saber else LATENT_CHANNELS
    if (sizes.get("model_type"), sizes.get("in_dim"), sizes.get("out_dim")) != ("t2v", channels, LATENT_CHANNELS):
        raise SaberError(f"base: {path.name} is not Wan 2.1 T2V, Phantom or a Saber checkpoint. Use one of those.")

    with torch.device("meta"):
        dit = build(**sizes)
    weights = {key: _weight(tensors, f"{prefix}{key}", like, path) for key, like in dit.state_dict().items()}
    dit.load_state_dict(weights, assign=True)
    return dit, {key: value for key, value in metadata.items() if key == HOST_CONFIG}


@contextmanager
def differentiable() -> Iterator[None]:
    """Outside this, the host's RoPE runs a kernel without a gradient. It must span backward too."""
    before, comfy.model_management.in_training = comfy.model_management.in_training, True
    try:
        yield
    finally:
        comfy.model_management.in_training = before


def _weight(tensors: Mapping[str, Tensor], key: str, like: Tensor, path: Path) -> Tensor:
    weight = tensors.get(key)
    if weight is None or weight.shape != like.shape or not weight.is_floating_point():
        raise SaberError(f"base: {path.name} has no usable {key}. Use an fp16, bf16 or fp8 release of the model.")
    for name in SCALES if key.endswith(".weight") else ():
        if (scale := tensors.get(key.removesuffix("weight") + name)) is not None:
            return (weight.float() * scale.float()).bfloat16()
    return weight
