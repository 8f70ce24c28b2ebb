"""The Python environment in the cache folder, which the demo and the tests run in."""

import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path

from ..errors import SaberError
from .paths import PACK, cache

# Hundreds of megabytes of stock templates. The web UI, and the pack's own templates, work without them.
SKIPPED = {"comfyui-workflow-templates"}


def folder() -> Path:
    return cache() / "env"


def is_active() -> bool:
    """Whether this process runs in the environment."""
    return Path(sys.prefix).resolve() == folder().resolve()


def python() -> Path:
    """The environment's interpreter. An empty environment is made if there is none, or only half of one."""
    scripts, suffix = (folder() / "Scripts", ".exe") if os.name == "nt" else (folder() / "bin", "")
    interpreter = scripts / f"python{suffix}"
    if not (interpreter.exists() and (scripts / f"pip{suffix}").exists()):
        print(f"Making a Python environment in {folder()}", file=sys.stderr)
        if subprocess.call([sys.executable, "-m", "venv", "--clear", folder()], stdout=sys.stderr):
            raise SaberError(f"Could not make an environment in {folder()}. On Debian or Ubuntu, install python3-venv.")
    return interpreter


def pip(*arguments: str | Path) -> None:
    # Standard output is kept for a command's result.
    if subprocess.call([python(), "-m", "pip", *arguments], stdout=sys.stderr):
        raise SaberError(f"pip {arguments[0]} failed; its reason is above. The same command carries on from here.")


def requirements(host: Path, extras: Sequence[str] = ()) -> list[str]:
    """What the ComfyUI in `host` and the pack, with its `extras`, need."""
    project = tomllib.loads((PACK / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    lines = (host / "requirements.txt").read_text(encoding="utf-8").splitlines()
    wanted = [line.partition("#")[0].strip() for line in lines] + project["dependencies"]
    wanted += [line for extra in extras for line in project["optional-dependencies"][extra]]
    return sorted({line for line in wanted if line and _package(line) not in SKIPPED})


def install(wanted: Sequence[str]) -> None:
    """Bring the environment up to `wanted`. Returns at once if an earlier call did."""
    python()
    record = folder() / "installed.txt"
    installed = record.read_text(encoding="utf-8").splitlines() if record.exists() else []
    if set(wanted) <= set(installed):
        return
    print(f"Installing packages into {folder()}. The first time, this takes a few minutes.", file=sys.stderr)
    # The record is absent while pip works, so an interrupted install is never taken for a finished one.
    record.unlink(missing_ok=True)
    pip("install", *wanted)
    changed = {_package(line) for line in wanted}
    kept = [line for line in installed if _package(line) not in changed]
    record.write_text("\n".join([*kept, *wanted]), encoding="utf-8")


def hand_over(words: Sequence[str]) -> int:
    """Carry on with `run.py WORDS` in the environment."""
    command = [str(python()), str(PACK / "run.py"), *words]
    if os.name == "nt":  # There, exec gives the prompt back before the new process ends.
        return subprocess.call(command)
    os.execv(command[0], command)


def _package(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement, maxsplit=1)[0].lower().replace("_", "-")
