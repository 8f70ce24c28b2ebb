"""From a command line to a `TrainConfig`, where `demo` may stand for a file."""

import argparse
from pathlib import Path

from ..demo.files import FILES, TRAINING_DEFAULTS
from .config import DEMO, TrainConfig, given_settings


def config_from(args: argparse.Namespace) -> TrainConfig:
    given = given_settings(args)
    is_demo = DEMO in (given.get("base"), given.get("vae"))
    return TrainConfig(**(TRAINING_DEFAULTS if is_demo else {}) | given)


def file_for(config: TrainConfig, name: str) -> Path:
    value = getattr(config, name)
    return FILES[name] if value == DEMO and name in FILES else Path(value)
