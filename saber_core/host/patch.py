"""Put references on the host's own Wan, through three stateless wrappers and no copied forward pass."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import comfy.conds
import torch
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ..errors import SaberError
from ..model import bernini, refalign
from ..model.blocks import with_bias
from ..model.checkpoint import base_in, family_in, read_metadata
from ..model.family import FAMILIES, Family
from ..model.geometry import token_count
from ..model.inputs import EncodedReferences
from ..model.names import compare_bases
from ..model.packing import with_packing
from . import checks
from .adapters import adapter_on
from .conditioning import KEY, UNPATCHED, carried_by, first_carried

NAME = "saber"
FILE = "saber_file"
PREPARE = "saber_prepare"
"""An attachment for weights with needs of their own. Encode References calls it with the references, both
conditionings, the VAE and the latent's shape, and gets back the references to use and notes for the artist."""
FAMILY, STREAMS, TOKENS, BIAS = "saber_family", "saber_streams", "saber_tokens", "saber_bias"
WIDTH_14B = 5120
UMT5_FEATURES = 4096


def patch(model: Any, family: Family, file: str = "") -> Any:
    """A clone of the MODEL that understands the conditioning from Encode References. `file` is its telling name."""
    checks.check_architecture(model, family, file)
    model = model.clone()
    if family.settings_14b and model.model.diffusion_model.dim >= WIDTH_14B:
        family = replace(family, settings=family.settings_14b)
    model.set_attachments(NAME, family)
    model.set_attachments(FILE, file)
    # The host reads this when it decides how many guidance passes fit into one batch.
    model.add_object_patch("memory_usage_factor_conds", (STREAMS,))
    for kind, wrapper in (
        (WrappersMP.OUTER_SAMPLE, _unpack_references),
        (WrappersMP.PREPARE_SAMPLING, _reserve_memory),
        (WrappersMP.DIFFUSION_MODEL, _append_references),
    ):
        model.remove_wrappers_with_key(kind, NAME)
        model.add_wrapper_with_key(kind, NAME, wrapper)
    return model


def family_of(model: Any) -> Family:
    family: Family | None = model.get_attachment(NAME)
    if family is None:
        raise SaberError(UNPATCHED)
    # An adapter may have been added after the patch.
    if (adapter := adapter_on(model)) and (declared := family_in(read_metadata(adapter), adapter.name)):
        return replace(declared, settings=family.settings) if family.name == declared.name else declared
    return family


def reads_umt5(model: Any) -> bool:
    """True of every Wan of real size. A miniature has a smaller text encoder."""
    return bool(model.model.diffusion_model.text_dim == UMT5_FEATURES)


def file_of(model: Any) -> str:
    return model.get_attachment(FILE) or ""


def base_note(model: Any) -> str:
    """Says so if the model's adapter was trained on another file."""
    adapter = adapter_on(model)
    return compare_bases(adapter.name, base_in(read_metadata(adapter)), file_of(model)) if adapter else ""


def _unpack_references(executor: Any, noise: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Once a run, before the weights load: check it, and turn each ReferenceCond into conds that the host can batch."""
    guider = executor.class_obj
    model = guider.model_patcher
    family = family_of(model)
    entries = [entry for group in guider.conds.values() for entry in group]
    some = first_carried(entries)
    if some is None:
        raise SaberError("the conditioning carries no references. Pass both prompts through Encode References.")
    if not all(map(carried_by, guider.conds.get("positive", []))):
        raise SaberError("positive carries no references. Connect the positive output of Encode References.")
    checks.check_channels(model, family, file_of(model))
    checks.check_patches(guider.model_options["transformer_options"], family)
    for entry in entries:
        references = carried_by(entry) or some.absent()
        checks.check_references(references, family, noise.shape)
        checks.check_entry(entry, model.model.diffusion_model.text_dim)
        _unpack(entry, references, model.load_device)
    return executor(noise, *args, **kwargs)


def _unpack(entry: dict[str, Any], references: EncodedReferences, device: torch.device) -> None:
    # The entry is this run's own copy, but its `model_conds` still belongs to the cached conditioning.
    conds = {key: cond for key, cond in entry["model_conds"].items() if key != KEY}
    if references.tokens.numel():
        # Context windows would slice a plain tensor cond, and CONDRegular would batch different token lists.
        conds[FAMILY] = comfy.conds.CONDConstant(references.family.name)
        conds[STREAMS] = comfy.conds.CONDList([stream.to(device) for stream in references.streams])
        conds[TOKENS] = comfy.conds.CONDConstant(references.tokens.to(device))
    if references.bias is not None:
        conds[BIAS] = comfy.conds.CONDConstant(references.bias.to(device))
    if references.video_channels is not None:
        entry["noise_concat"] = references.video_channels.to(device)
    entry["model_conds"] = conds


def _reserve_memory(executor: Any, model: Any, shape: Sequence[int], conds: Any, *args: Any, **kwargs: Any) -> Any:
    """Wan's estimate counts video tokens only. The width is scaled, since context windows clamp the frames."""
    kept = [entry["model_conds"].get(TOKENS) for group in conds.values() for entry in group]
    extra = max((tokens.cond.shape[1] for tokens in kept if tokens is not None), default=0)
    frames = min(shape[2], getattr(model.model_options.get("context_handler"), "context_length", shape[2]))
    width = math.ceil(shape[4] * (1 + extra / token_count((frames, shape[3], shape[4]))))
    return executor(model, [*shape[:4], width], conds, *args, **kwargs)


def _append_references(
    executor: Any, x: Tensor, t: Tensor, text: Tensor, image: Any, appended: Any, options: dict[str, Any], **kwargs: Any
) -> Any:
    """Every pass: the references join the video's tokens, in the family's way."""
    name, streams, tokens, bias = (kwargs.pop(key, None) for key in (FAMILY, STREAMS, TOKENS, BIAS))
    if streams:
        family, dit, video_tokens = FAMILIES[name], executor.class_obj, token_count(x.shape[2:])
        if bias is not None:
            options = with_bias(options, len(dit.blocks), video_tokens, bias)
        if not family.references_read_text:
            options = refalign.without_text(options, dit, video_tokens)
        if family.own_sizes:
            kwargs["context_latents"] = streams
            if len(streams) > bernini.TRAINED_IDS:
                options = bernini.with_spread_ids(options, dit, video_tokens, streams)
        else:
            (appended,) = streams
            if tokens.shape[1] < token_count(appended.shape[2:]):
                options = with_packing(options, len(dit.blocks), video_tokens, tokens)
    return executor(x, t, text, image, appended, options, **kwargs)
