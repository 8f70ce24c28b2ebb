"""Import the pack the way ComfyUI does, as a package of its own, in a process that is not the server."""

import importlib
import importlib.util
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
NAME = "saber_r2v"


def load(*host_flags: str) -> None:
    """Afterwards `saber_r2v` and the host's modules can be imported."""
    if NAME not in sys.modules:
        spec = importlib.util.spec_from_file_location(NAME, ROOT / "__init__.py")
        assert spec and spec.loader
        sys.modules[NAME] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[NAME])
    importlib.import_module(f"{NAME}.saber_core.host.startup").start(*host_flags)
