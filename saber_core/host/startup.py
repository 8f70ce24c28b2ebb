"""Make ComfyUI's modules importable in a process that is not its server."""

import sys

import torch

from ..errors import SaberError
from ..launch.comfyui import find


def start(*arguments: str) -> None:
    """Call before importing any other module of this package. `arguments` are ComfyUI's own command-line flags."""
    if "comfy.model_management" in sys.modules:
        return
    root = find()
    if root is None:
        raise SaberError("ComfyUI was not found. Set COMFYUI_PATH to its folder, or run `saber demo` to fetch one.")
    # First on the path, since the host's `nodes` must win over this pack's folder of that name.
    sys.path.insert(0, str(root))
    flags = ["--use-pytorch-cross-attention", *arguments]
    if not torch.accelerator.is_available():
        flags.append("--cpu")

    import comfy.options

    comfy.options.enable_args_parsing()
    own_arguments, sys.argv = sys.argv, [sys.argv[0], *flags]
    try:
        import comfy.model_management
    finally:
        sys.argv = own_arguments
