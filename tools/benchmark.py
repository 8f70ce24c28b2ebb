"""`run.py benchmark NAME [ARGUMENTS]`"""

import os
import subprocess
import sys
from collections.abc import Sequence

from ..saber_core.errors import SaberError
from ..saber_core.launch import comfyui
from ..saber_core.launch.paths import PACK

NAMES = ("speed", "training", "interfaces", "segmentation", "claims", "shortcuts", "ablations")


def main(words: Sequence[str]) -> int:
    if not words or words[0] not in NAMES:
        raise SaberError(f"name a benchmark: {', '.join(NAMES)}.")
    variables = {"COMFYUI_PATH": str(comfyui.fetch()), "PYTHONPATH": str(PACK)}
    return subprocess.call([sys.executable, "-m", f"benchmarks.{words[0]}", *words[1:]], env=os.environ | variables)
