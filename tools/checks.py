"""`run.py test`: lint, types, layers, the tests, and the host tests again on the oldest supported ComfyUI."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ..saber_core.launch import comfyui
from ..saber_core.launch.paths import PACK, cache, link
from .browser import installed_chromium

NOTHING_SELECTED = 5  # pytest's exit status


def main(pytest_arguments: Sequence[str]) -> int:
    passed = {
        "ruff check": _run("ruff", "check") == 0,
        "ruff format": _run("ruff", "format", "--check") == 0,
        "deno lint": _run("deno", "lint", "web") == 0,
        "mypy": _check_types() == 0,
        "import-linter": _check_layers() == 0,
    }
    if installed_chromium() is None:
        passed["Chromium's download"] = _run("playwright", "install", "--only-shell", "chromium") == 0
    passed[f"tests on ComfyUI {comfyui.NEWEST}"] = _pytest(comfyui.NEWEST, *pytest_arguments) == 0
    # A user's own selection need not hold a host test.
    accepted = (0, NOTHING_SELECTED) if pytest_arguments else (0,)
    status = _pytest(comfyui.OLDEST, *pytest_arguments, "-m", "host")
    passed[f"host tests on ComfyUI {comfyui.OLDEST}"] = status in accepted
    for name, ok in passed.items():
        print(f"{'passed' if ok else 'FAILED'}  {name}")
    return 0 if all(passed.values()) else 1


def _named_folder() -> Path:
    """Holds the pack as `saber_r2v`. Checkers name a package after its folder, which need not be an identifier."""
    link(PACK, cache() / "types" / "saber_r2v")
    return cache() / "types"


def _check_types() -> int:
    options = ["--config-file", str(PACK / "pyproject.toml"), "--exclude", "^saber_r2v/(tests|build|runs)/"]
    return _run("mypy", *options, "saber_r2v", folder=_named_folder())


def _check_layers() -> int:
    command = [str(Path(sys.executable).with_name("lint-imports")), "--no-cache", str(PACK / "pyproject.toml")]
    return subprocess.call(command, cwd=_named_folder())


def _pytest(version: str, *arguments: str) -> int:
    return _run("pytest", *arguments, COMFYUI_PATH=str(comfyui.fetch(version)))


def _run(module: str, *arguments: str, folder: Path = PACK, **variables: str) -> int:
    print("+", *(f"{name}={value}" for name, value in variables.items()), module, *arguments, flush=True)
    # -P keeps the pack's folder, and so its `nodes`, off the import path.
    return subprocess.call([sys.executable, "-P", "-m", module, *arguments], cwd=folder, env=os.environ | variables)
