"""`run.py benchmark NAME [--cpu] [ARGUMENTS]`"""

import importlib
from collections.abc import Sequence

from ..saber_core.errors import SaberError
from ..saber_core.host.startup import start
from ..saber_core.launch import comfyui

NAMES = (
    "speed",
    "job",
    "training",
    "interfaces",
    "segmentation",
    "subjects",
    "cuts",
    "claims",
    "previews",
    "shortcuts",
    "ablations",
)


def main(words: Sequence[str]) -> int:
    if not words or words[0] not in NAMES:
        raise SaberError(f"name a benchmark: {', '.join(NAMES)}. Add --cpu to keep it off the GPU.")
    # `segmentation --time` reports CPU time, so it too needs the CPU.
    start(comfyui.fetch(), cpu="--cpu" in words or "--time" in words)
    importlib.import_module(f"..benchmarks.{words[0]}", __package__).main([w for w in words[1:] if w != "--cpu"])
    return 0
