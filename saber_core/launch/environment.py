"""Where a command gets its packages: from the running Python, or from an environment in the cache folder."""

import importlib.metadata
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import SaberError
from ..files import content_hash
from .paths import PACK, cache, is_users_own

CONSTRAINTS = PACK / "constraints.txt"
PYTHON = "3.14"
"""The environment's, as in .python-version. It is the newest for which ComfyUI's kornia-rs is built."""
# Hundreds of megabytes of stock templates. The web UI, and the pack's own templates, work without them.
SKIPPED = {"comfyui-workflow-templates"}
# These wheels share one folder, so any serves, and a second would overwrite the first.
OPENCV = "opencv-python-headless"
OTHER_OPENCV = {"opencv-python", "opencv-contrib-python", "opencv-contrib-python-headless"}
PIP_STEP = re.compile(r"Collecting \S+|Downloading \S+ \(.*\)|Installing collected packages")
SLOW_STEP = re.compile(r"\d{3}\.\d MB|GB|^Installing")


@dataclass(frozen=True)
class Requirements:
    lines: Sequence[str]
    constraints: Path | None = None
    """A file of the versions to take."""

    def record_lines(self) -> set[str]:
        """What installing these makes true. A line that is met at a pinned version is met as it stands, too."""
        if self.constraints is None:
            return set(self.lines)
        pins = content_hash(self.constraints)
        return {*self.lines, *(f"{line} pinned by {pins}" for line in self.lines)}


def folder() -> Path:
    return cache() / "env"


def is_active() -> bool:
    """Whether this process runs in the environment."""
    return Path(sys.prefix).resolve() == folder().resolve()


def python() -> Path:
    """The environment's interpreter. It is made afresh if there is none, only half of one, or one of another Python."""
    scripts, suffix = (folder() / "Scripts", ".exe") if os.name == "nt" else (folder() / "bin", "")
    interpreter, settings = scripts / f"python{suffix}", folder() / "pyvenv.cfg"
    is_whole = interpreter.exists() and (scripts / f"pip{suffix}").exists()
    if not (is_whole and f"version = {PYTHON}." in settings.read_text(encoding="utf-8")):
        print(f"Making a Python environment in {folder()}", file=sys.stderr)
        if subprocess.call([*_base_python(), "-m", "venv", "--clear", folder()], stdout=sys.stderr):
            raise SaberError(f"Could not make an environment in {folder()}. The reason and its remedy are above.")
    return interpreter


def _base_python() -> list[str]:
    if sysconfig.get_python_version() == PYTHON:
        return [sys.executable]
    command = ["py", f"-{PYTHON}"] if os.name == "nt" else [f"python{PYTHON}"]
    if not shutil.which(command[0]):
        raise SaberError(f"ComfyUI's packages need Python {PYTHON}. Install it, and run the same command again.")
    return command


def pip(*arguments: str | Path) -> None:
    """Shows one line of progress. pip's own words are kept for a failure."""
    command = [python(), "-u", "-m", "pip", *arguments]
    said: list[str] = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace") as process:
        for line in process.stdout or ():
            said.append(line.rstrip())
            if step := PIP_STEP.match(line.strip()):
                _show_progress(step[0])
    _show_progress("")
    if process.returncode:
        raise SaberError("\n".join([f"pip {arguments[0]} failed. The same command carries on from here.", *said[-15:]]))


def _show_progress(step: str) -> None:
    # Standard output is kept for a command's result. A log gets only the slow steps.
    if sys.stderr.isatty():
        print(f"\r{step[:78]:<78}\r", end="", file=sys.stderr, flush=True)
    elif SLOW_STEP.search(step):
        print(step, file=sys.stderr)


def requirements(host: Path | None, extras: Sequence[str] = ()) -> Requirements:
    """What the pack's `extras` need and, if there is a `host`, that ComfyUI and the nodes."""
    project = tomllib.loads((PACK / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = [line for extra in extras for line in project["optional-dependencies"][extra]]
    if host:
        lines = (host / "requirements.txt").read_text(encoding="utf-8").splitlines()
        wanted += [line.partition("#")[0].strip() for line in lines] + project["dependencies"]
    # A user's own ComfyUI may need other versions than those that were tested with the fetched one.
    constraints = None if host and is_users_own(host) else CONSTRAINTS
    return Requirements(sorted({line for line in wanted if line and package_name(line) not in SKIPPED}), constraints)


def provide(wanted: Requirements) -> bool:
    """Whether this process has the packages. If not, the environment now has them, and `hand_over` goes there."""
    if not is_active():
        # By name alone: a user's ComfyUI runs on the versions that it has.
        present = {package_name(package.name or "") for package in importlib.metadata.distributions()}
        if present.intersection(OTHER_OPENCV):
            present.add(OPENCV)
        missing = [line for line in wanted.lines if package_name(line) not in present]
        if not missing:
            return True
        if importlib.util.find_spec("venv") is None:  # as in portable ComfyUI
            names = " ".join(f'"{line}"' for line in missing)
            raise SaberError(f'Some packages are missing. Install them with: "{sys.executable}" -m pip install {names}')
    install(wanted)
    return is_active()


def install(wanted: Requirements) -> None:
    """Bring the environment up to `wanted`. Returns at once if an earlier call did."""
    python()
    record = folder() / "installed.txt"
    met = set(record.read_text(encoding="utf-8").splitlines()) if record.exists() else set()
    if wanted.record_lines() <= met:
        return
    print(f"Installing packages into {folder()}. With torch, that is about 7 GB and a few minutes.", file=sys.stderr)
    # The record is absent while pip works, so an interrupted install is never taken for a finished one.
    record.unlink(missing_ok=True)
    before = _installed_versions()
    pins = [f"--constraint={wanted.constraints}"] if wanted.constraints else []
    pip("install", *wanted.lines, *pins)
    # What was met before still is, unless pip has replaced something.
    if not before <= _installed_versions():
        met.clear()
    record.write_text("\n".join(sorted(met | wanted.record_lines())), encoding="utf-8")


def _installed_versions() -> set[str]:
    pattern = "Lib/site-packages/*.dist-info" if os.name == "nt" else "lib/*/site-packages/*.dist-info"
    return {path.name for path in folder().glob(pattern)}


def hand_over(words: Sequence[str]) -> int:
    """Carry on with `run.py WORDS` in the environment."""
    command = [str(python()), str(PACK / "run.py"), *words]
    if os.name == "nt":  # There, exec gives the prompt back before the new process ends.
        return subprocess.call(command)
    os.execv(command[0], command)


def package_name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement, maxsplit=1)[0].lower().replace("_", "-")
