"""The `saber` command line. Each command is a module with `add_arguments(parser)` and `run(args) -> int`."""

import argparse
import importlib
import io
import sys
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import SaberError


class Command(NamedTuple):
    module: str
    summary: str
    extra: str = ""
    """The optional dependencies that it needs."""
    comfyui: bool = False
    """Whether it imports ComfyUI."""


COMMANDS = {
    "demo": Command("demo", "make a video with the bundled demo model"),
    "generate": Command("generate", "queue a file of jobs on ComfyUI servers", "generate"),
    "evaluate": Command("evaluate", "score generated videos against their jobs", "evaluate"),
    "caption": Command("caption", "write a caption for each shot of some footage", "train"),
    "train": Command("train", "train Saber weights on captioned videos", "train", comfyui=True),
    "preview": Command("preview", "draw the masked references that training would see", "train"),
    "build-demo": Command("build_demo", "train the demo's weights", "train", comfyui=True),
}


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name or caption may not fit a redirected stream's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        args = _parser(words[:1]).parse_args(words)
        return int(args.run(args))
    except ModuleNotFoundError as error:
        extra = COMMANDS[words[0]].extra
        advice = f'Install the extra with pip install ".[{extra}]", or run' if extra else "Run"
        print(f"saber: {error}. {advice} `python3 run.py {words[0]}`, which sets everything up.", file=sys.stderr)
        return 1
    except (SaberError, OSError) as error:
        print(f"saber: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _parser(chosen: Sequence[str]) -> argparse.ArgumentParser:
    """Only the chosen command is imported: the others may need packages that are slow or absent."""
    parser = argparse.ArgumentParser(prog="saber", description="Saber reference-to-video for ComfyUI.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module_name, summary, *_) in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in chosen:
            module = importlib.import_module(f".{module_name}", __package__)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser
