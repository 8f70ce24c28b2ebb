"""Run the pack on a machine that has only Python 3.14.

usage: python3 run.py COMMAND [ARGUMENTS]

A command runs in this Python if it has the packages. Otherwise an environment is made in the cache folder.
"""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

if sys.version_info < (3, 14):
    raise SystemExit(f"saber: Python 3.14 or newer is needed, and this is {sys.version.split()[0]}.")

PACKAGE = "saber_r2v"
TOOLS = {
    "test": ("tools.checks", "lint, check types and run the tests, or with --quick the fast ones"),
    "benchmark": ("tools.benchmark", "run one of the measurements in benchmarks/, such as speed"),
    "workflows": ("tools.workflows.write", "write the files in workflows/ from their source"),
    "pictures": ("tools.pictures", "redraw the templates' thumbnails and the manual's pictures"),
}
ALL_EXTRAS = ["train", "generate", "evaluate", "test"]


def register_pack() -> None:
    """Make this folder importable as `saber_r2v`, whatever it is called."""
    folder = Path(__file__).absolute().parent
    # Left on the path, the pack's `nodes` could be taken for the host's.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder.resolve()]
    spec = importlib.util.spec_from_file_location(PACKAGE, folder / "__init__.py")
    assert spec is not None
    sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)


def load(name: str) -> Any:
    return importlib.import_module(f"{PACKAGE}.{name}")


def main(words: list[str]) -> int:
    cli, comfyui, environment = (
        load(f"saber_core.{name}") for name in ("commands.cli", "launch.comfyui", "launch.environment")
    )
    commands = {**cli.COMMANDS, **TOOLS}
    command = words[0] if words else ""
    if command not in commands:
        print(__doc__, *(f"  {name:<12}{entry[1]}" for name, entry in commands.items()), sep="\n")
        return 0 if command in ("-h", "--help") else 2
    if command in TOOLS:
        environment.install(environment.requirements(comfyui.fetch(), ALL_EXTRAS))
        return load(TOOLS[command][0]).main(words[1:]) if environment.is_active() else environment.hand_over(words)
    # The demo sets itself up, once it has checked its arguments.
    if command != "demo":
        needs = cli.COMMANDS[command]
        host = (comfyui.find() or comfyui.fetch()) if needs.comfyui else None
        if not environment.provide(environment.requirements(host, [needs.extra])):
            return environment.hand_over(words)
    return cli.main(words)


# This folder, and the host that a command imports, may be a user's own ComfyUI.
sys.dont_write_bytecode = True
# Outside the guard below: worker processes and the tests import this file, and then the pack.
register_pack()

if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except (load("saber_core.errors").SaberError, OSError) as error:
        sys.exit(f"saber: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
