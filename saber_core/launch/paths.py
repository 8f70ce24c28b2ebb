"""Where the pack is, and where it keeps what it downloads."""

import os
from pathlib import Path

# Not resolved: a pack that is linked into custom_nodes still sits in that install.
PACK = Path(__file__).absolute().parents[2]


def cache() -> Path:
    """The folder for the environment, fetched copies of ComfyUI and the demo server's files."""
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().absolute() / "saber-comfyui"
