"""`run.py test`: lint, types, layers, the tests, and the host tests again on the oldest supported ComfyUI."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

from ..saber_core.launch import comfyui
from ..saber_core.launch.paths import PACK, cache, link
from .browser import installed_chromium

NOTHING_SELECTED = 5  # pytest's exit status
IN_PARALLEL = ("--numprocesses=logical", "--maxprocesses=4", "--dist=loadgroup")


def main(words: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="run.py test", description=__doc__, allow_abbrev=False)
    parser.add_argument("--quick", action="store_true", help="leave out the slow tests and the oldest ComfyUI")
    args, pytest_arguments = parser.parse_known_args(words)
    passed = {
        "ruff check": _run("ruff", "check") == 0,
        "ruff format": _run("ruff", "format", "--check") == 0,
        "deno lint": _run("deno", "lint", "web") == 0,
        "mypy": _check_types() == 0,
        "import-linter": _check_layers() == 0,
    }
    if args.quick:
        passed["quick tests"] = _pytest(comfyui.fetch(), *IN_PARALLEL, "-m", "not slow", *pytest_arguments) == 0
    else:
        passed |= _all_tests(pytest_arguments)
    for name, ok in passed.items():
        print(f"{'passed' if ok else 'FAILED'}  {name}")
    return 0 if all(passed.values()) else 1


def _all_tests(pytest_arguments: Sequence[str]) -> dict[str, bool]:
    passed = {}
    if installed_chromium() is None:
        passed["Chromium's download"] = _run("playwright", "install", "--only-shell", "chromium") == 0
    # The two runs share the cores, so that neither stands idle while a run starts or its last test ends.
    with ThreadPoolExecutor() as pool, tempfile.TemporaryFile("w+") as log:
        oldest = pool.submit(_pytest, comfyui.fetch(comfyui.OLDEST), *pytest_arguments, "-m", "host", output=log)
        newest = _pytest(comfyui.fetch(), *IN_PARALLEL, *pytest_arguments)
        # A user's own selection need not hold a host test.
        accepted = (0, NOTHING_SELECTED) if pytest_arguments else (0,)
        passed[f"tests on ComfyUI {comfyui.NEWEST}"] = newest == 0
        passed[f"host tests on ComfyUI {comfyui.OLDEST}"] = oldest.result() in accepted
        log.seek(0)
        print(log.read(), end="")
    return passed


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


def _pytest(host: Path, *arguments: str, output: IO[str] | None = None) -> int:
    # The tests' tensors are small, so a process for each core does more than a thread for each.
    return _run("pytest", *arguments, output=output, COMFYUI_PATH=str(host), OMP_NUM_THREADS="1")


def _run(module: str, *arguments: str, folder: Path = PACK, output: IO[str] | None = None, **variables: str) -> int:
    print("+", *(f"{name}={value}" for name, value in variables.items()), module, *arguments, file=output, flush=True)
    # -P keeps the pack's folder, and so its `nodes`, off the import path.
    command = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.call(command, cwd=folder, env=os.environ | variables, stdout=output)
