"""The templates' sample pictures. Load Image lists only the host's input folder, so they are copied there."""

import logging
import shutil
from pathlib import Path

import folder_paths

SAMPLES = Path(__file__).parents[2] / "samples"


def install_samples() -> None:
    """A file of the same name is the user's, and is left alone."""
    try:
        for sample in SAMPLES.glob("saber_*"):
            target = Path(folder_paths.get_input_directory()) / sample.name
            if not target.exists():
                shutil.copyfile(sample, target)
    except OSError as error:
        logging.warning("Saber could not copy its sample pictures to the input folder: %s", error)
