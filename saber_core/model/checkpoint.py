"""Weight files: writing them whole, and the `saber` metadata entry of checkpoints and adapters."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from ..errors import SaberError
from ..files import atomic
from .family import FAMILIES, SABER, Family

FORMAT = 1
KEY = "saber"
EMBEDDING = "diffusion_model.patch_embedding"
SAFETENSORS_SUFFIXES = (".safetensors", ".sft")
MAX_HEADER_BYTES = 100_000_000


def describe(training: Mapping[str, Any], attention_mask: bool, start_frames: bool = False) -> dict[str, str]:
    """The metadata of a file that the trainer writes."""
    abilities = {"attention_mask": attention_mask, "start_frames": start_frames}
    entry = {"format": FORMAT, "family": SABER.name, **abilities, "training": training}
    return {KEY: json.dumps(entry)}


class Header(NamedTuple):
    metadata: dict[str, str]
    tensor_names: list[str]


def read_metadata(path: Path) -> dict[str, str]:
    return read_header(path).metadata


def read_header(path: Path) -> Header:
    """It is enough to notice a truncated file before a long load. Other formats than safetensors give an empty one."""
    if path.suffix.lower() not in SAFETENSORS_SUFFIXES:
        return Header({}, [])
    # safetensors' own reader maps the whole file, which a system with less memory than that refuses.
    try:
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(min(length, MAX_HEADER_BYTES)))
        metadata = header.pop("__metadata__", None) or {}
        size = 8 + length + max((tensor["data_offsets"][1] for tensor in header.values()), default=0)
        if size != path.stat().st_size:
            raise ValueError(f"it has {path.stat().st_size:,} bytes of {size:,}")
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise SaberError(f"{path.name} is truncated or damaged ({error}). Download or copy it again.") from error
    return Header(dict(metadata), list(header))


def family_in(metadata: Mapping[str, str], name: str) -> Family | None:
    """The family that a file's metadata declares, or None for a file that this pack did not write."""
    if KEY not in metadata:
        return None
    try:
        entry = json.loads(metadata[KEY])
        version = int(entry["format"])
        if version <= FORMAT:
            family = FAMILIES[entry["family"]]
            masked = bool(entry.get("attention_mask", family.attention_mask))
            return replace(family, attention_mask=masked, start_frames=bool(entry.get("start_frames")))
    except (ValueError, KeyError, TypeError) as error:
        raise SaberError(f"{name} has a damaged '{KEY}' metadata entry ({error!r}). Export it again.") from error
    raise SaberError(f"{name} is in checkpoint format {version}, and this pack reads up to {FORMAT}. Update the pack.")


def base_in(metadata: Mapping[str, str]) -> str:
    """The name of the file that training started from, for metadata that `family_in` has read."""
    return str(json.loads(metadata[KEY]).get("training", {}).get("base", ""))


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    try:
        with atomic(path) as draft:
            save_file(tensors, draft, metadata)
    except SafetensorError as error:
        raise SaberError(f"{path} could not be written ({error}). Free disk space and run the same command.") from None
