"""Load weights with the host's loaders, and find out their family. Each also says what it chose, and why."""

from pathlib import Path
from typing import Any

import folder_paths
import nodes

from ..model.checkpoint import family_in, read_header, read_metadata
from ..model.family import Family
from ..model.names import check_loadable, choose_family
from .adapters import adapter_on, apply_adapter
from .checks import check_channels
from .patch import NAME, base_note, patch

FOLDER = "diffusion_models"


def load_model(name: str, family: str, adapter_name: str | None, dtype: str, ignore_name: bool) -> tuple[Any, str]:
    """A patched MODEL from diffusion_models, with an adapter from loras if one is named."""
    header = read_header(Path(folder_paths.get_full_path_or_raise(FOLDER, name)))
    check_loadable(header.tensor_names, name, family)
    declared = family_in(header.metadata, name)
    adapter = None
    if adapter_name:
        adapter = Path(folder_paths.get_full_path_or_raise("loras", adapter_name))
        declared = _declared_by(adapter) or declared
    chosen, why = choose_family(family, declared, name, ignore_name)
    (model,) = nodes.UNETLoader().load_unet(name, dtype)
    model = patch(model, chosen, "" if ignore_name else name)
    if adapter:
        model = apply_adapter(model, adapter)
    check_channels(model, chosen, name)
    return model, _said(model, chosen, why)


def patch_loaded_model(model: Any, family: str, ignore_name: bool = False) -> tuple[Any, str]:
    """For a MODEL from any loader. Its channels are checked when it samples, since an adapter may still follow."""
    adapter = adapter_on(model)
    declared = _declared_by(adapter) if adapter else model.get_attachment(NAME)
    name = ""
    if path := _file_behind(model):
        name = _listed_name(path)
        declared = declared or _declared_by(path)
    chosen, why = choose_family(family, declared, name, ignore_name)
    model = patch(model, chosen, "" if ignore_name else name)
    return model, _said(model, chosen, why)


def _file_behind(model: Any) -> Path | None:
    """The stock loaders leave their function and its arguments on a MODEL. Other loaders may not."""
    loaded_by = getattr(model, "cached_patcher_init", None)
    if not loaded_by:
        return None
    first_argument = loaded_by[1][0]
    return Path(first_argument) if isinstance(first_argument, str) else None


def _listed_name(path: Path) -> str:
    """As a loader lists it: with its subfolder, which may tell the family too."""
    for root in folder_paths.get_folder_paths(FOLDER):
        if path.is_relative_to(root):
            return str(path.relative_to(root))
    return path.name


def _declared_by(path: Path) -> Family | None:
    return family_in(read_metadata(path), path.name)


def _said(model: Any, family: Family, why: str) -> str:
    return f"{family.name}, {why}. {base_note(model)}".strip()
