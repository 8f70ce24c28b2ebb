"""`saber demo`: check the arguments, set everything up, and carry on in the environment."""

import argparse
from pathlib import Path

from ..demo.stage import MAX_SUBJECTS
from ..errors import SaberError
from ..launch import comfyui, environment


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--reference",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help=f"a photo of a subject, in place of the cat; give it up to {MAX_SUBJECTS} times",
    )
    parser.add_argument("--prompt", help='what happens, such as "a cat moving left, on snow"')
    parser.add_argument("--seed", type=int, default=0, help="another seed, another video")
    parser.add_argument("--serve", action="store_true", help="leave the web UI running after the video is made")
    parser.add_argument("--port", type=int, default=0, help="the web UI's port on this machine (default: a free one)")


def run(args: argparse.Namespace) -> int:
    _check_references(args.reference)
    host = comfyui.find() or comfyui.fetch()
    if not environment.provide(environment.requirements(host)):
        return environment.hand_over(_words(args))
    # Imported here because it needs the packages that were only just installed.
    from ..demo.showcase import show

    show(host, args.reference, args.prompt, args.seed, args.port, args.serve)
    return 0


def _check_references(paths: list[Path]) -> None:
    if len(paths) > MAX_SUBJECTS:
        raise SaberError(
            f"There are {len(paths)} references, and the demo draws at most {MAX_SUBJECTS}. Leave some out."
        )
    for path in paths:
        if not path.is_file():
            raise SaberError(f"--reference {path} is not a file. Give the path of a photo.")


def _words(args: argparse.Namespace) -> list[str]:
    """The command line that parses to `args`."""
    words = ["demo", f"--seed={args.seed}", f"--port={args.port}", *(f"--reference={path}" for path in args.reference)]
    if args.prompt is not None:
        words.append(f"--prompt={args.prompt}")
    return [*words, "--serve"] if args.serve else words
