"""The packages that ComfyUI does not bring are imported when first needed, so the pack loads without them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import SaberError

FILE = Path(__file__).parents[1] / "requirements.txt"


@contextmanager
def importing(requirement: str) -> Iterator[None]:
    """Turns a failed import into a message that says what to install, and with which Python."""
    try:
        yield
    except ImportError as error:
        command = f'"{sys.executable}" -m pip install -r "{FILE}"'
        raise SaberError(f"Saber needs {requirement} ({error}). Run this, and start again:\n{command}") from error
