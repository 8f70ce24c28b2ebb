"""Load weights with the host's loaders, and find out their family."""

from pathlib import Path
from typing import Any

import folder_paths
import nodes

from ..model.checkpoint import choose_family, family_in, read_metadata
from ..model.family import Family
from .adapters import adapter_on, apply_adapter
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
    declared = _declared_by(adapter) if (adapter := adapter_on(model)) else model.get_attachment(NAME)
    loaded_by = getattr(model, "cached_patcher_init", None)
    if declared is None and loaded_by and isinstance(loaded_by[1][0], str):
        declared = _declared_by(Path(loaded_by[1][0]))
    return patch(model, choose_family(family, declared))


def _declared_by(path: Path) -> Family | None:
    return family_in(read_metadata(path), path.name)
