"""Where the pack is, and where it keeps what it downloads."""

import os
import shutil
from pathlib import Path

# Not resolved: a pack that is linked into custom_nodes still sits in that install.
PACK = Path(__file__).absolute().parents[2]


def cache() -> Path:
    """The folder for the environment, fetched copies of ComfyUI and the demo server's files."""
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().absolute() / "saber-comfyui"


def is_users_own(host: Path) -> bool:
    """Whether `host` is an install that nothing may be written into."""
    return not host.is_relative_to(cache())


def link(source: Path, name: Path) -> None:
    """Make the file or folder `source` appear at `name`."""
    name.parent.mkdir(parents=True, exist_ok=True)
    if os.name != "nt":
        name.unlink(missing_ok=True)
        name.symlink_to(source)
    # Windows lets only administrators make symbolic links.
    elif source.is_dir():
        shutil.copytree(source, name, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "runs"))
    elif not name.exists():
        shutil.copyfile(source, name.with_suffix(".part")).rename(name)
