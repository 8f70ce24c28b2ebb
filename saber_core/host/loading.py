"""Load weights with the host's loaders, and find out their family."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import comfy.lora
import comfy.lora_convert
import comfy.sd
import comfy.utils
import folder_paths
import nodes

from ..errors import SaberError
from ..model.checkpoint import choose_family, family_in, read_metadata
from ..model.family import Family
from .checks import check_channels
from .patch import NAME, patch


def load_model(model_name: str, family: str, adapter_name: str | None, weight_dtype: str) -> Any:
    """A patched MODEL from diffusion_models, with an adapter from loras if one is named."""
    path = Path(folder_paths.get_full_path_or_raise("diffusion_models", model_name))
    adapter = Path(folder_paths.get_full_path_or_raise("loras", adapter_name)) if adapter_name else None
    declared = _declared_by(path)
    chosen = choose_family(family, (adapter and _declared_by(adapter)) or declared)

    (model,) = nodes.UNETLoader().load_unet(model_name, weight_dtype)
    model = patch(model, chosen)
    if adapter:
        model = apply_adapter(model, adapter)
    check_channels(model, chosen)
    return model


def patch_loaded_model(model: Any, family: str) -> Any:
    """For a MODEL from any loader. Its channels are checked when it samples, since an adapter may still follow."""
    declared = family_in(model.get_attachment("lora_metadata") or {}, "the LoRA") or model.get_attachment(NAME)
    loaded_by = getattr(model, "cached_patcher_init", None)
    if declared is None and loaded_by and isinstance(loaded_by[1][0], str):
        declared = _declared_by(Path(loaded_by[1][0]))
    return patch(model, choose_family(family, declared))


def apply_adapter(model: Any, path: Path) -> Any:
    tensors = comfy.utils.load_torch_file(str(path))
    _check_fit(model, tensors, path.name)
    return comfy.sd.load_lora_for_models(model, None, tensors, 1.0, 0.0)[0]


def _declared_by(path: Path) -> Family | None:
    return family_in(read_metadata(path), path.name)


def _check_fit(model: Any, adapter: Mapping[str, Any], name: str) -> None:
    """The host only logs a LoRA that was made for another model, and then samples without it."""
    keys = comfy.lora.model_lora_keys_unet(model.model, {})
    patches = comfy.lora.load_lora(comfy.lora_convert.convert_lora(dict(adapter)), keys, log_missing=False)
    weights = model.model_state_dict()
    ups = {key.replace(".lora_up.", "."): len(up) for key, up in adapter.items() if ".lora_up." in key}
    misfits = [key for key, rows in ups.items() if key in weights and weights[key].shape[0] != rows]
    strays = [key for key in ups if key.startswith("diffusion_model.") and key not in weights]
    if misfits or strays or not patches:
        raise SaberError(f"adapter_name: {name} was made for another model. Choose the base it was trained on.")
