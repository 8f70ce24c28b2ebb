"""The pictures in the host's input folder and below it."""

import os
from functools import lru_cache

import folder_paths

from ..references.files import SUFFIXES


def picture_names() -> list[str]:
    """As a loader's widget holds them: the folder's own first, and then each subfolder's."""
    return _below(folder_paths.get_input_directory(), "")


def _below(root: str, prefix: str) -> list[str]:
    try:
        pictures, folders = _listing(root, prefix, os.stat(f"{root}/{prefix}").st_mtime_ns)  # noqa: PTH116
    except OSError:  # It has just been deleted, or may not be read.
        return []
    return [*pictures, *(name for folder in folders for name in _below(root, folder))]


@lru_cache(maxsize=16384)
def _listing(root: str, prefix: str, _changed_at: int) -> tuple[list[str], list[str]]:
    """Remembered, because the host asks for a node's schema many times a run, and a cast may have many folders."""
    with os.scandir(f"{root}/{prefix}") as found:
        entries = sorted((entry for entry in found if not entry.name.startswith(".")), key=lambda entry: entry.name)
    pictures = [prefix + entry.name for entry in entries if entry.name.lower().endswith(SUFFIXES) and entry.is_file()]
    return pictures, [f"{prefix}{entry.name}/" for entry in entries if entry.is_dir(follow_symlinks=False)]
