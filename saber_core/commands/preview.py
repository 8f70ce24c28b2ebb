"""`saber preview`: a sheet of masked references from the user's own clips. It needs no weights and no ComfyUI."""

import argparse
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..errors import SaberError
from ..files import atomic
from ..references.fit import to_bytes
from ..references.sheet import sheet
from ..training.augment import greyed, masked_reference
from ..training.config import TrainConfig
from ..training.index import Entry, Problem, read_index, report
from ..training.video import read_clip
from .training_flags import add_flags, config_from, require

CLIPS = 6
REFERENCES = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser)


def run(args: argparse.Namespace) -> int:
    config = config_from(args)
    require(config, "data")
    out = Path(config.out or ".")
    found = read_index(Path(config.data), ignored=out)
    problems = [item for item in found if isinstance(item, Problem)]
    entries = [item for item in found if isinstance(item, Entry)]
    rng = np.random.default_rng(config.seed)

    pictures: list[Tensor] = []
    captions: list[str] = []
    for index in rng.permutation(len(entries)):
        try:
            pictures += _row(rng, entries[index], config)
            captions += [entries[index].caption, *(f"reference {number + 1}" for number in range(REFERENCES))]
        except SaberError as error:
            problems.append(Problem(entries[index].name, str(error)))
        if len(pictures) == CLIPS * (REFERENCES + 1):
            break
    report(problems, len(found) - len(problems), config.data)

    path = out if out.suffix.lower() in (".png", ".jpg") else out / "preview.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as draft:
        Image.fromarray(to_bytes(sheet(pictures, captions, side=288, columns=REFERENCES + 1))).save(draft)
    print(path)
    return 0


def _row(rng: np.random.Generator, entry: Entry, config: TrainConfig) -> list[Tensor]:
    frames, masking = read_clip(entry.video, config), config.masking(rng)
    masked = [masked_reference(rng, frame, masking) for frame in rng.choice(frames, REFERENCES)]
    return [torch.from_numpy(frames[0]) / 255, *greyed(torch.from_numpy(np.stack(masked)))]
