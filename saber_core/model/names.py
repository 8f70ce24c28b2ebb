"""What a weights file's name tells. Tensor shapes cannot tell the public families apart, nor from plain Wan."""

import re
from collections.abc import Sequence
from pathlib import PureWindowsPath

from ..errors import SaberError
from .family import FAMILIES, SABER, Family

PLAIN, IMAGE_TO_VIDEO = "plain Wan T2V", "Wan image-to-video"
PATTERNS = {
    **{name: family.file_name for name, family in FAMILIES.items() if family.file_name},
    IMAGE_TO_VIDEO: "i2v|flf2v",
    PLAIN: "t2v",
    "a SkyReels model other than R2V": r"skyreels.*([va]2v|[va][12](?!\d))",
}
"""The first that matches counts: a merge is often named after its base too."""
EVERY_WAN_HAS = ("patch_embedding.weight", "blocks.0.self_attn.q.weight", "head.modulation")
INSIST = "If the name is what is wrong, turn on ignore_name."


def kind_of(file: str) -> str | None:
    """A family's name or another kind of Wan, by the file's name, or else by its folder's."""
    parts = reversed(PureWindowsPath(file.lower()).parts)
    return next((kind for part in parts for kind, pattern in PATTERNS.items() if re.search(pattern, part)), None)


def expert_of(file: str) -> str | None:
    """`high` or `low`, for one of a pair of experts."""
    found = re.search(r"(?<![a-z])(high|low)(?![a-mo-z])", PureWindowsPath(file.lower()).name)
    return found[1] if found else None


def choose_family(choice: str, declared: Family | None, file: str, ignore_name: bool) -> tuple[Family, str]:
    """Settles a node's `family` against the files' metadata and name. Also returns the reason, in words."""
    if declared:
        if choice not in ("auto", declared.name):
            raise SaberError(f"family is {choice}, but the weights declare {declared.name}. Set family to auto.")
        return declared, "as the weights declare"
    kind = None if ignore_name else kind_of(file)
    if choice == "auto":
        if kind in FAMILIES:
            return FAMILIES[kind], "by the file's name"
        told = f"is {kind}, which cannot read references" if kind else "has no Saber metadata and no telling name"
        raise SaberError(
            f"family is auto, but {file or 'the model'} {told}. Choose reference weights, or add an adapter made by "
            f"`saber train`. If you know what the weights are, set family to one of {', '.join(FAMILIES)}."
        )
    # An adapter may yet make any 16-channel model Saber. Without one, its channels give it away.
    if kind not in (None, choice) and (choice != SABER.name or kind == IMAGE_TO_VIDEO):
        remedy = "Set family to auto" if kind in FAMILIES else f"Choose {choice} weights"
        raise SaberError(f"family is {choice}, but by its name {file} is {kind}. {remedy}. {INSIST}")
    return FAMILIES[choice], "as set"


def check_loadable(tensor_names: Sequence[str], file: str, choice: str) -> None:
    """The authors' own files are shards, or have diffusers' tensor names. The host would only say "unknown model"."""

    def has(ending: str) -> bool:
        return any(name.endswith(ending) for name in tensor_names)

    if any(re.match(r"blocks\.\d+\.attn1\.to_q", name) for name in tensor_names):
        fault = "is in diffusers' format"
    elif has(".self_attn.q.weight") and not all(map(has, EVERY_WAN_HAS)):
        fault = "is only one part of a model"
    else:
        return
    family = FAMILIES.get(kind_of(file) or choice)
    if family and family.downloads:
        remedy = f"These {family.name} files load: {' '.join(family.downloads)}"
    else:
        remedy = "Download the single file that the model's template links to instead."
    raise SaberError(f"model_name: {file} {fault}, which ComfyUI cannot load. {remedy}")


def compare_bases(adapter: str, base: str, file: str) -> str:
    """A note if the adapter, trained on `base`, is on a file of another name. Another kind of model is refused."""
    if not (base and file) or PureWindowsPath(file).name == base:
        return ""
    said = f"{adapter} was trained on {base}, and is on {file}."
    if len({kind_of(base), kind_of(file)} - {None}) > 1:
        raise SaberError(f"{said} Load that base. {INSIST}")
    return said
