"""Load weights with the host's loaders, and find out their family. Each also says what it chose, and why."""

from pathlib import Path
from typing import Any

import folder_paths
import nodes

from ..model.checkpoint import family_in, read_metadata
from ..model.family import Family
from ..model.names import choose_family
from .adapters import adapter_on, apply_adapter
from .checks import check_channels
from .patch import NAME, base_note, patch

FOLDER = "diffusion_models"


def load_model(name: str, family: str, adapter_name: str | None, dtype: str, ignore_name: bool) -> tuple[Any, str]:
    """A patched MODEL from diffusion_models, with an adapter from loras if one is named."""
    declared = _declared_by(Path(folder_paths.get_full_path_or_raise(FOLDER, name)))
    adapter = Path(folder_paths.get_full_path_or_raise("loras", adapter_name)) if adapter_name else None
    chosen, why = choose_family(family, (adapter and _declared_by(adapter)) or declared, name, ignore_name)

    (model,) = nodes.UNETLoader().load_unet(name, dtype)
    model = patch(model, chosen, "" if ignore_name else name)
    if adapter:
        model = apply_adapter(model, adapter)
    check_channels(model, chosen, name)
    return model, _said(model, chosen, why)


def patch_loaded_model(model: Any, family: str, ignore_name: bool = False) -> tuple[Any, str]:
    """For a MODEL from any loader. Its channels are checked when it samples, since an adapter may still follow."""
    declared = _declared_by(adapter) if (adapter := adapter_on(model)) else model.get_attachment(NAME)
    name, loaded_by = "", getattr(model, "cached_patcher_init", None)
    if loaded_by and isinstance(loaded_by[1][0], str):
        path = Path(loaded_by[1][0])
        roots = [root for root in folder_paths.get_folder_paths(FOLDER) if path.is_relative_to(root)]
        name, declared = str(path.relative_to(roots[0])) if roots else path.name, declared or _declared_by(path)
    chosen, why = choose_family(family, declared, name, ignore_name)
    model = patch(model, chosen, "" if ignore_name else name)
    return model, _said(model, chosen, why)


def _declared_by(path: Path) -> Family | None:
    return family_in(read_metadata(path), path.name)


def _said(model: Any, family: Family, why: str) -> str:
    return f"{family.name}, {why}. {base_note(model)}".strip()
