"""Which clips are kept out of training. What is held out is footage, whatever its caption or its windows."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from ..errors import SaberError
from .batches import SPLIT
from .config import TrainConfig
from .samples import Clips, Span
from .state import RunRecord


def split(clips: Clips, config: TrainConfig, saved: RunRecord) -> tuple[list[int], list[int], list[Span]]:
    """The clips to train on, those held out, and all the footage that the run has ever held out."""
    order = _shuffled(len(clips.shapes), config)
    if clips.sources:
        spans = _held_footage(clips, config, saved, order)
        by_file = defaultdict(list)
        for span in spans:
            by_file[span.file].append(span)
        own = [source.span for source in clips.sources]
        held = [index for index in order if any(own[index].overlaps(span) for span in by_file[own[index].file])]
    else:
        spans, held = [], order[: config.held_out]
    if len(held) == len(order):
        raise SaberError(
            f"held_out is {config.held_out}, which leaves none of {len(clips.shapes)} clips, since clips of the same "
            "footage are held out together. Lower it, or add footage."
        )
    skipped = set(held)
    return [index for index in order if index not in skipped], held, spans


def _held_footage(clips: Clips, config: TrainConfig, saved: RunRecord, order: Sequence[int]) -> list[Span]:
    if saved.held_footage is not None:
        return [Span(*span) for span in saved.held_footage]
    if not saved.step:
        return [clips.sources[index].span for index in order[: config.held_out]]
    if saved.clips is None:
        # Format 1 made one clip of each file, and drew those that it held out afresh from the seed.
        return [clips.files[index] for index in _shuffled(len(clips.files), config)[: config.held_out]]
    # Format 2's hashes cover the caption. A clip whose hash has gone is known by the file and times in its name.
    keys, present = set(saved.held_out or ()), {source.key for source in clips.sources}
    gone = [_named_footage(saved.clips[key]) for key in (keys - present) & saved.clips.keys()]
    return [
        source.span
        for source in clips.sources
        if source.key in keys or any(span.overlaps(_named_footage(source.name)) for span in gone)
    ]


def _named_footage(name: str) -> Span:
    """Of `more/a.mp4, 0.0-4.0 s` or `index.csv, line 2 (a.mp4), 0.0-4.0 s`. A still's name has no times."""
    ((file, start, end),) = re.findall(r"^(.*?)(?:, ([\d.]+)-([\d.]+) s)?$", name, re.DOTALL)
    in_row = re.fullmatch(r".*?, (?:line|row)s? [^(]*\((.*)\)", file, re.DOTALL)
    return Span(in_row[1] if in_row else PurePosixPath(file).name, float(start or 0), float(end or 1))


def _shuffled(count: int, config: TrainConfig) -> list[int]:
    return list(np.random.default_rng([config.seed, SPLIT]).permutation(count).tolist())
