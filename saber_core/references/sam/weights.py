"""Recognise SAM's weights, under their original names or the hub's, and build the model round them."""

import re
from collections.abc import Mapping

import torch
from segment_anything import sam_model_registry
from segment_anything.modeling import Sam

from ...errors import SaberError
from .attention import FusedAttention

POSITIONS = "image_encoder.pos_embed"  # its last dimension is the encoder's width
VARIANT_BY_WIDTH = {768: "vit_b", 1024: "vit_l", 1280: "vit_h"}

# From the names that `transformers` uses to those of `segment_anything`, applied in this order.
HUB_RENAMES = (
    (r"^vision_encoder\.layers", "vision_encoder.blocks"),
    (r"^vision_encoder", "image_encoder"),
    (r"patch_embed\.projection", "patch_embed.proj"),
    (r"neck\.conv1", "neck.0"),
    (r"neck\.layer_norm1", "neck.1"),
    (r"neck\.conv2", "neck.2"),
    (r"neck\.layer_norm2", "neck.3"),
    (r"mask_embed\.conv1", "mask_downscaling.0"),
    (r"mask_embed\.layer_norm1", "mask_downscaling.1"),
    (r"mask_embed\.conv2", "mask_downscaling.3"),
    (r"mask_embed\.layer_norm2", "mask_downscaling.4"),
    (r"mask_embed\.conv3", "mask_downscaling.6"),
    (r"point_embed\.(\d)", r"point_embeddings.\1"),
    (r".*\.positional_embedding", "prompt_encoder.pe_layer.positional_encoding_gaussian_matrix"),
    (r"upscale_conv1", "output_upscaling.0"),
    (r"upscale_layer_norm", "output_upscaling.1"),
    (r"upscale_conv2", "output_upscaling.3"),
    (r"layer_norm", "norm"),
    (r"layers\.0\.(weight|bias)", r"layers.1.\1"),
    (r"proj_in", "layers.0"),
    (r"proj_out", "layers.2"),
)


def build_sam(weights: Mapping[str, torch.Tensor]) -> Sam:
    """SAM ViT-B, L or H in float32. Every tensor must be there, in its shape, and nothing else."""
    if "vision_encoder.pos_embed" in weights:
        weights = {_original_name(name): tensor for name, tensor in weights.items()}
    if POSITIONS not in weights or weights[POSITIONS].shape[-1] not in VARIANT_BY_WIDTH:
        raise SaberError("it has none of their image encoders")
    with torch.device("meta"):  # skips a random initialisation that the weights would replace
        sam = sam_model_registry[VARIANT_BY_WIDTH[weights[POSITIONS].shape[-1]]]()
    if misfits := sorted({name for name, _ in _shapes(weights) ^ _shapes(sam.state_dict())}):
        raise SaberError(f"{len(misfits)} of its tensors are missing, extra or misshapen, such as {misfits[0]}")
    sam.load_state_dict(weights, assign=True)
    for block in sam.image_encoder.blocks:
        block.attn = FusedAttention(block.attn)
    return sam.float().requires_grad_(False)


def _original_name(name: str) -> str:
    for pattern, replacement in HUB_RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def _shapes(weights: Mapping[str, torch.Tensor]) -> set[tuple[str, torch.Size | None]]:
    return {(name, getattr(value, "shape", None)) for name, value in weights.items()}
