"""Segment Reference's work: its inputs, read by where they come from, to a batch of references."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ..errors import SaberError
from ..files import digest
from ..model.family import check_limit
from ..references.cutout import Request, Segmenter, cut_out
from ..references.fit import check_picture, size_of, stacked, to_bytes
from ..references.hints import Hints, made_on, parse_hints
from ..references.masks import ReadMask, read_mask
from ..references.original import is_painted
from . import pictures
from .segmenter import segmenter_of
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
    tied_to = made_on(points, box)
    is_stale = bool(tied_to) and tied_to != {picture_id(image)}
    hints = Hints() if is_stale else parse_hints(points, box, *marked_size(image))
    if not isinstance(segmenter, Segmenter):
        segmenter = segmenter_of(None, remover=segmenter)
    request = Request(mode, split, segmenter, hints)

    cutouts = []
    for picture, marked in pictures.watched(_marked_pictures(image, mask, mask_marks, mode)):
        cutouts += cut_out(picture, marked, request)
        check_limit(len(cutouts))
    note = "; the marks were for another picture, and are not used" if is_stale else ""
    return stacked([cutout.image for cutout in cutouts]), [cutout.how + note for cutout in cutouts]


def picture_id(image: WiredInput) -> str:
    """What ties marks to the picture that they were made on."""
    return pictures.file_id(image.origin.path) if image.origin else digest(to_bytes(image.value[0].cpu()).tobytes())[:8]


def marked_size(image: WiredInput) -> tuple[int, int]:
    """Load Reference shrinks a large photo, and marks are in the photo's own pixels."""
    return pictures.file_size(image.origin.path) if image.origin else size_of(image.value[0])


def _marked_pictures(
    image: WiredInput, mask: WiredInput | None, mask_marks: str, mode: str
) -> list[tuple[Tensor, ReadMask | None]]:
    images, origin = image.value, image.origin
    if origin and (mask is None or (mask.origin == origin and mask_marks == "auto")):
        if is_painted(origin.path) and mode != "scene":
            # A click may add what was not painted, so the whole picture is needed.
            whole, paint = pictures.load_painted(origin.path, None if origin.is_stock else pictures.MAX_LOADED_PIXELS)
            return [(whole, ReadMask(paint, is_transparency=False, how="the painted part") if paint.any() else None)]
        if origin.is_stock:
            # Load Image turns some photos wrongly, and loses colour profiles and some alpha. Its file has them all.
            images, mask = pictures.load(origin.path, max_pixels=None), None
    if mask is None:
        return [(picture, None) for picture in images]
    meaning = _meaning(mask, mask_marks)
    return [(picture, read_mask(own, meaning, picture)) for picture, own in _pairs(images, mask.value)]


def _meaning(mask: WiredInput, mask_marks: str) -> str:
    """Load Image's MASK is an ordinary file's transparency. Any other is left as `auto`, which means the subject."""
    is_transparency = mask.origin and not is_painted(mask.origin.path)
    return "background" if mask_marks == "auto" and is_transparency else mask_marks


def _pairs(images: Tensor, masks: Tensor) -> list[tuple[Tensor, Tensor]]:
    if masks.numel() == 0:
        raise SaberError("mask is empty: the node that made it found nothing. Mend that node, or disconnect mask.")
    masks = masks.reshape(-1, *masks.shape[-2:])
    count = max(len(images), len(masks))
    check_limit(count)
    if {len(images), len(masks)} - {1, count}:
        raise SaberError(f"mask holds {len(masks)} masks for {len(images)} images. Give one, or one for each image.")
    return list(zip(images.expand(count, -1, -1, -1), masks.expand(count, -1, -1), strict=True))
