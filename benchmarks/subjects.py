"""Whether SAM alone finds the subject of seeded composites, and the figures of seeded character sheets."""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
import torch

from ..saber_core.host.segmenter import load_sam
from ..saber_core.launch.sam import download_sam
from . import composites
from .composites import Composite
from .segmentation import GOOD_IOU, iou
from .trials import row

VERDICTS = ("right", "partly right", "asks for a click", "backdrop")


def verdict(found: Sequence[np.ndarray], truths: Sequence[np.ndarray]) -> str:
    """A mask is the backdrop if most of it lies off every subject."""
    if not found:
        return "asks for a click"
    if any((mask & np.any(truths, axis=0)).sum() < 0.5 * mask.sum() for mask in found):
        return "backdrop"
    is_right = len(found) == len(truths) and all(iou(*pair) >= GOOD_IOU for pair in zip(found, truths, strict=True))
    return "right" if is_right else "partly right"


def in_the_middle(composite: Composite) -> list[np.ndarray]:
    """The baseline: the middle of the frame, cut into as many columns as there are subjects."""
    columns = np.array_split(np.arange(composite.picture.width), len(composite.masks))
    masks = [np.zeros_like(truth) for truth in composite.masks]
    for mask, own in zip(masks, columns, strict=True):
        mask[len(mask) // 5 : -len(mask) // 5, own[len(own) // 5 : -len(own) // 5]] = True
    return masks


def score(name: str, pictures: Sequence[Composite], find: Callable[[Composite], list[np.ndarray]]) -> None:
    counts = Counter(verdict(find(picture), picture.masks) for picture in pictures)
    row(name, *(str(counts[one]) for one in VERDICTS))


@torch.inference_mode()
def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--first-seed", type=int, default=300, help="the rule was tuned on seeds below 300, and from 1000"
    )
    parser.add_argument("--photos", type=int, default=100)
    parser.add_argument("--sheets", type=int, default=20)
    args = parser.parse_args(words)
    sam = load_sam(download_sam())

    def find(composite: Composite) -> list[np.ndarray]:
        outliner = sam.outliner(torch.from_numpy(np.array(composite.picture)) / 255)
        return [matte.numpy() > 0 for matte in outliner.guess(split=len(composite.masks) > 1).subjects]

    row("pictures", *VERDICTS)
    for name, make, count in (("photos", composites.photo, args.photos), ("sheets", composites.sheet, args.sheets)):
        pictures = [make(args.first_seed + number) for number in range(count)]
        score(f"{count} {name}", pictures, find)
        score("the middle of the frame, as a baseline", pictures, in_the_middle)
