"""The templates' sample pictures. Load Image lists only the host's input folder, so they are copied there."""

import logging
import shutil
from pathlib import Path

import folder_paths

from ..files import atomic

SAMPLES = Path(__file__).parents[2] / "samples"


def install_samples() -> None:
    """A file of the same name is the user's, and is left alone."""
    try:
        for sample in SAMPLES.glob("saber_*"):
            target = Path(folder_paths.get_input_directory()) / sample.name
            if not target.exists():
                with atomic(target) as draft:
                    shutil.copyfile(sample, draft)
    except OSError as error:
        logging.warning("Saber could not copy its sample pictures to the input folder: %s", error)
