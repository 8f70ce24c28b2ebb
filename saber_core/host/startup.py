"""Make ComfyUI's modules importable in a process that is not its server."""

import sys
from pathlib import Path

import torch

from ..errors import SaberError


def start(root: Path, cpu: bool = False) -> None:
    """Call before importing any other module of this package. The host settles on its device once, here."""
    if started := sys.modules.get("comfy.model_management"):
        if cpu and started.get_torch_device().type != "cpu":
            raise SaberError("ComfyUI has already been started on a GPU in this process, and cannot move to the CPU.")
        return
    # First on the path, since the host's `nodes` must win over this pack's folder of that name.
    sys.path.insert(0, str(root))
    flags = ["--use-pytorch-cross-attention"]
    if cpu or not torch.accelerator.is_available():
        flags.append("--cpu")

    import comfy.options

    comfy.options.enable_args_parsing()
    own_arguments, sys.argv = sys.argv, [sys.argv[0], *flags]
    try:
        import comfy.model_management
    finally:
        sys.argv = own_arguments
