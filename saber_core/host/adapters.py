"""Saber adapters on a MODEL: putting one on, and finding the one that any LoRA loader put there."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import comfy.lora
import comfy.lora_convert
import comfy.sd
import comfy.utils
import folder_paths
import torch
from safetensors import safe_open
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from ..errors import SaberError
from ..model.checkpoint import EMBEDDING, KEY, read_metadata

_files = WeakIdKeyDictionary()


def apply_adapter(model: Any, path: Path) -> Any:
    tensors = comfy.utils.load_torch_file(str(path))
    _check_fit(model, tensors, path.name)
    return comfy.sd.load_lora_for_models(model, None, tensors, 1.0, 0.0)[0]


def adapter_on(model: Any) -> Path | None:
    """Known by its change to the patch embedding, since the host keeps the last LoRA's metadata at most."""
    for _, change, *_ in model.patches.get(f"{EMBEDDING}.weight", []):
        for up in getattr(change, "weights", ())[:1]:
            if up not in _files:
                _files[up] = _file_with(up)
            if _files[up]:
                return Path(_files[up])
    return None


def _file_with(up: Tensor) -> str | None:
    name = f"{EMBEDDING}.lora_up.weight"
    for path in (folder_paths.get_full_path("loras", file) for file in folder_paths.get_filename_list("loras")):
        with suppress(SaberError, OSError):  # Some other LoRA may be damaged.
            if path and KEY in read_metadata(Path(path)):
                with safe_open(path, framework="pt") as file:
                    if name in file.keys() and torch.equal(file.get_tensor(name), up.cpu()):  # noqa: SIM118
                        return str(path)
    return None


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
