"""From flags and a TOML file to a `TrainConfig`. Flags win, and `demo` may stand for a file."""

import argparse
import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..demo import assets
from ..demo.settings import TRAINING_DEFAULTS
from ..errors import SaberError
from ..files import read_text
from ..tables import resolve_path
from ..training.config import FIELDS, TrainConfig

DEMO = "demo"
DEMO_FILES = {"base": assets.MODEL, "vae": assets.CODEC, "text_encoder": assets.TEXT_ENCODER}


def config_from(args: argparse.Namespace) -> TrainConfig:
    given = _given_settings(args)
    if DEMO in (given.get("base"), given.get("vae")):
        given = {"vae": DEMO, "text_encoder": DEMO, **TRAINING_DEFAULTS, **given}
    return TrainConfig(**given)


def file_for(config: TrainConfig, name: str) -> Path:
    value = getattr(config, name)
    return DEMO_FILES[name] if value == DEMO and name in DEMO_FILES else Path(value)


def require(config: TrainConfig, *names: str) -> None:
    """Each must be set and, but for `out`, name something that exists."""
    for name in names:
        if not getattr(config, name):
            raise SaberError(f"{name} is not set. Give {flag(name)}: {_help(name)}.")
        if name != "out" and not file_for(config, name).exists():
            raise SaberError(f"{name}: {getattr(config, name)} does not exist. Check the path.")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="TOML", help="a file of the settings below; see recipes/")
    for name, item in FIELDS.items():
        default = item.default
        options: dict[str, Any] = {"type": type(default), "choices": item.metadata.get("choices")}
        if isinstance(default, bool):
            options = {"action": argparse.BooleanOptionalAction}
        elif isinstance(default, tuple):
            options |= {"type": str, "nargs": "+"}
        shown = "" if default == "" or isinstance(default, tuple) else f" (default: {default})"
        parser.add_argument(flag(name), default=argparse.SUPPRESS, help=_help(name) + shown, **options)


def _given_settings(args: argparse.Namespace) -> dict[str, Any]:
    """What the user set, by file and by flag."""
    given = read_toml(args.config) if args.config else {}
    given |= {name: value for name, value in vars(args).items() if name in FIELDS}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in given.items()}


def read_toml(path: Path) -> dict[str, Any]:
    """Paths in the file are relative to it."""
    try:
        table: Mapping[str, Any] = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise SaberError(f"{path} is not valid TOML: {error}. Write Windows paths in single quotes.") from error
    settings = {}
    for key, value in table.items():
        name = key.replace("-", "_")
        if name not in FIELDS:
            hint = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, FIELDS, n=1))
            raise SaberError(f"{path}: there is no setting named {key}.{hint}")
        is_path = FIELDS[name].metadata.get("path") and isinstance(value, str) and value not in ("", DEMO)
        settings[name] = str(resolve_path(path, value)) if is_path else value
    return settings


def _help(name: str) -> str:
    return FIELDS[name].metadata["help"] + (f", or {DEMO}" if name in DEMO_FILES else "")
