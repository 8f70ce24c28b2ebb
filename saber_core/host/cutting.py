"""Segment Reference's work: its inputs, read by where they come from, to a batch of references."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor

from ..errors import SaberError
from ..model.family import check_limit
from ..references.cutout import Request, cut_out
from ..references.fit import check_picture, size_of, stacked
from ..references.masks import read_mask
from ..references.painted import is_painted
from ..references.sam.hints import parse_hints
from . import pictures
from .segmenter import find_subjects
from .wiring import Origin


@dataclass(frozen=True)
class WiredInput:
    """A tensor, and the loader that it came straight from, if any."""

    value: Tensor
    origin: Origin | None = None


def segment(
    image: WiredInput,
    mask: WiredInput | None,
    mask_marks: str,
    mode: str,
    segmenter: Any,
    points: str,
    box: str,
    split: bool,
) -> tuple[Tensor, list[str]]:
    """`[B, H, W, C]` to `[N, h, w, 4]`, and how each subject was found."""
    check_limit(len(image.value))
    check_picture(image.value[0])
    images, origin = image.value, image.origin
    if origin and origin.is_stock and (mask is None or (mask.origin == origin and mask_marks == "auto")):
        # Load Image turns some photos wrongly, and loses colour profiles and some alpha. Its file has them all.
        images, mask = pictures.load(origin.path, max_pixels=None), None
    # Load Reference shrinks a large photo, and marks are in the photo's own pixels.
    size = pictures.file_size(origin.path) if origin and not origin.is_stock else size_of(images[0])
    hints = parse_hints(points, box, *size)
    find = None if segmenter is None else partial(find_subjects, segmenter, hints=hints, split=split)
    request = Request(mode, split, find, bool(hints), painted=bool(origin and is_painted(origin.path)))

    marks = _meaning(mask, mask_marks)
    cutouts = []
    for picture, own_mask in pictures.watched(_pairs(images, None if mask is None else mask.value)):
        cutouts += cut_out(picture, None if own_mask is None else read_mask(own_mask, marks, picture), request)
        check_limit(len(cutouts))
    return stacked([cutout.image for cutout in cutouts]), [cutout.how for cutout in cutouts]


def _meaning(mask: WiredInput | None, mask_marks: str) -> str:
    """Load Image's MASK is an ordinary file's transparency. Any other is left as `auto`, which means the subject."""
    is_transparency = mask and mask.origin and not is_painted(mask.origin.path)
    return "background" if mask_marks == "auto" and is_transparency else mask_marks


def _pairs(images: Tensor, masks: Tensor | None) -> list[tuple[Tensor, Tensor | None]]:
    if masks is None:
        return [(image, None) for image in images]
    if masks.numel() == 0:
        raise SaberError("mask is empty: the node that made it found nothing. Mend that node, or disconnect mask.")
    masks = masks.reshape(-1, *masks.shape[-2:])
    count = max(len(images), len(masks))
    check_limit(count)
    if {len(images), len(masks)} - {1, count}:
        raise SaberError(f"mask holds {len(masks)} masks for {len(images)} images. Give one, or one for each image.")
    return list(zip(images.expand(count, -1, -1, -1), masks.expand(count, -1, -1), strict=True))
