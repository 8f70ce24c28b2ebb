"""Refusals for models and runs that would otherwise fail late, or give a wrong video in silence."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import comfy.ldm.wan.model
import comfy.lora

from ..errors import SaberError
from ..model.checkpoint import EMBEDDING
from ..model.family import FAMILIES, Family
from ..model.geometry import LATENT_CHANNELS, video_size
from ..model.inputs import EncodedReferences

PATCH_EMBEDDING = f"{EMBEDDING}.weight"
GRID_PATCHES = ("attn1_patch", "attn2_patch", "double_block")
RIVAL_CONDITIONS = {
    "time_dim_concat": "the stock Phantom node",
    "context_latents": "Bernini Conditioning",
    "vace_frames": "the VACE node",
    "concat_latent_image": "an image-to-video node",
    "reference_latents": "Reference Latent",
    "area": "an area-conditioning node",
}


def check_architecture(model: Any, family: Family, file: str) -> None:
    dit = getattr(model.model, "diffusion_model", model.model)
    kind = None
    if hasattr(dit, "vace_blocks"):
        kind = "a VACE model, whose side blocks need every token"
    elif type(dit) is not comfy.ldm.wan.model.WanModel:
        kind = f"a {type(dit).__name__}"
    elif dit.out_dim != LATENT_CHANNELS:
        kind = "Wan 2.2 5B, which has another VAE and a timestep for each frame"
    elif dit.model_type != "t2v" or dit.ref_conv is not None:
        kind = "a Wan image-to-video or control model"
    if kind:
        raise SaberError(f"{file or 'model'} is {kind}. Use the weights of one of these: {', '.join(FAMILIES)}.")
    if family.own_sizes and "source_id" not in inspect.signature(dit.rope_encode).parameters:
        raise SaberError(f"This ComfyUI is too old for {family.name} weights. Update it to 0.30.0 or newer.")


def check_channels(model: Any, family: Family, file: str) -> None:
    """Counts the input channels as they are once LoRAs apply, since an adapter widens the first layer."""
    weight = model.model.diffusion_model.patch_embedding.weight
    channels = comfy.lora.calculate_shape(model.patches.get(PATCH_EMBEDDING, []), weight, PATCH_EMBEDDING)[1]
    if channels != family.channels:
        raise SaberError(
            f"{file or 'model'} takes {channels} input channels, but the {family.name} family needs {family.channels}. "
            "Plain Wan T2V becomes Saber through an adapter made by `saber train`. For other weights, change family."
        )


def check_references(references: EncodedReferences, family: Family, latent: Sequence[int]) -> None:
    encoded_for = references.family
    remedy = "Connect the same model, with any adapter, to Encode References and to the sampler."
    if encoded_for.name != family.name:
        raise SaberError(
            f"the references were encoded for another model ({encoded_for.name}) than the sampler's "
            f"({family.name}). {remedy}"
        )
    if encoded_for.attention_mask != family.attention_mask:
        raise SaberError(f"only one of the two nodes' models was trained with the attention mask. {remedy}")
    if references.has_start_frames and not family.start_frames:
        raise SaberError("the sampler's model was not trained to begin with given frames. Disconnect start_frames.")
    if tuple(latent[1:]) != (LATENT_CHANNELS, *references.shape):
        size = "{}x{} with {} frames".format
        actual = size(*video_size(latent[2:])) if len(latent) == 5 else "not a video"
        raise SaberError(
            f"the references were encoded for {size(*video_size(references.shape))}, but latent_image is {actual}. "
            "Use the latent that Encode References outputs, or give both the same size."
        )


def check_entry(entry: Mapping[str, Any], text_dim: int) -> None:
    for key, source in RIVAL_CONDITIONS.items():
        if entry.get(key) is not None:
            raise SaberError(f"the conditioning also went through {source}, which cannot be combined. Remove it.")
    text = entry.get("cross_attn")
    if text is not None and text.shape[-1] != text_dim:
        raise SaberError(
            f"the prompt was encoded to {text.shape[-1]} features, but the model reads {text_dim}. Connect the "
            "model's own text encoder to both prompts. For full-size weights that is umT5, with type wan."
        )


def check_patches(transformer_options: Mapping[str, Any], family: Family) -> None:
    patches = [patch for name in GRID_PATCHES for patch in transformer_options.get("patches", {}).get(name, [])]
    if patches and family.attention_mask:
        names = ", ".join(getattr(patch, "__name__", type(patch).__name__) for patch in patches)
        raise SaberError(
            f"model carries a patch that reads the whole token grid ({names}), while Saber drops tokens. "
            "Remove the node that adds it."
        )
