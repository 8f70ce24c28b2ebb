"""Read a connected MASK, and find the separate pieces of a subject."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from einops import reduce, repeat
from PIL import Image
from torch import Tensor

from ..errors import SaberError
from ..model.family import MAX_REFERENCES
from .hints import Point
from .levels import covers_the_border

FAINT = 0.04
"""An alpha up to this shows nothing."""
PIECES_SIDE = 256
"""Pieces are told apart at this size, which also joins those that all but touch."""
FIGURE = 0.1
"""The least share of the largest piece that makes a piece a figure of its own."""
SMALL_FIGURE = 0.2
"""Of the tallest piece's height: a smaller piece that is this tall, and stands apart, is a figure too."""
SPECK = 0.002
"""Of the whole subject."""


@dataclass(frozen=True)
class ReadMask:
    alpha: Tensor
    """`[H, W]` in 0..1, where 1 stays"""
    is_transparency: bool
    """Whether it only says what can be seen, as a file's alpha does."""
    how: str = "the mask marks the subject"


def read_mask(mask: Tensor, marks: str, picture: Tensor) -> ReadMask | None:
    """`marks` says what 1 means: background, subject, or auto, which is subject unless in doubt."""
    mask = mask.cpu().float()
    keeps_marked = marks in ("auto", "subject")
    if mask.max() < 0.5 and keeps_marked:
        raise SaberError("mask marks nothing at half strength or more. Mark the subject, or disconnect mask.")
    if mask.max() < 0.02:  # the blank that Load Image gives for a file without alpha
        return None
    mask = _at_size(mask, *picture.shape[:2])
    if not keeps_marked:
        return ReadMask(1 - mask, is_transparency=True)
    if marks == "auto" and covers_the_border(Image.fromarray((mask >= 0.5).numpy()).convert("L")):
        raise SaberError(
            "mask should mark the subject, but this one looks like the background. Set mask_marks to background if "
            "it is, as for a cut-out whose mask passed through another node. If not, set mask_marks to subject."
        )
    return ReadMask(mask.clamp(0, 1), is_transparency=False)


def figures(subject: Tensor) -> list[Tensor]:
    """A bool `[H, W]` as its separate figures, in reading order. A small piece goes with the nearest figure.

    One more than the limit of references stands for any number over it.
    """
    from scipy import ndimage  # kept out of ComfyUI's start

    labels, areas, cell = _coarse_pieces(subject)
    boxes = dict(enumerate(ndimage.find_objects(labels.numpy()), start=1))
    heights = torch.tensor([0, *(rows.stop - rows.start for rows, _ in boxes.values())])
    is_figure = areas >= FIGURE * areas.max()
    room = torch.zeros_like(labels, dtype=torch.bool)
    for label in is_figure.nonzero().flatten().tolist():
        room[boxes[label]] = True
    stands_apart = labels[room].bincount(minlength=len(areas)) == 0
    is_figure |= stands_apart & (heights >= SMALL_FIGURE * heights.max()) & (areas >= SMALL_FIGURE**2 / 2 * areas.max())
    large = [label for label in boxes if is_figure[label]]
    distance, nearest = ndimage.distance_transform_edt(~is_figure[labels].numpy(), return_indices=True)
    closest = torch.tensor(ndimage.minimum_position(distance, labels.numpy(), range(len(areas))))
    owners = labels[tuple(torch.from_numpy(nearest).long())][*closest.T][labels]

    def place(label: int) -> tuple[int, int]:
        """The top of the row that it stands in, and its left edge."""
        rows, columns = boxes[label]
        middle = (rows.start + rows.stop) / 2
        return min(boxes[other][0].start for other in large if boxes[other][0].stop > middle), columns.start

    return [_within(subject, owners == label, cell) for label in sorted(large[: MAX_REFERENCES + 1], key=place)]


def piece_at(subject: Tensor, pixel: tuple[int, int]) -> Tensor:
    """The connected piece of a bool `[H, W]` that holds a row and column."""
    labels, _, cell = _coarse_pieces(subject)
    return _within(subject, labels == labels[pixel[0] // cell, pixel[1] // cell], cell)


def pixel_of(point: Point, mask: Tensor) -> tuple[int, int]:
    """Its row and column in `[..., H, W]`."""
    height, width = mask.shape[-2:]
    return min(round(point.y * height), height - 1), min(round(point.x * width), width - 1)


def without_specks(subject: Tensor) -> Tensor:
    labels, areas, cell = _coarse_pieces(subject)
    # Together they must be specks: a spray of small things is a subject.
    small = areas < SPECK * areas.sum()
    return _within(subject, ~small[labels], cell) if areas[small].sum() < 10 * SPECK * areas.sum() else subject


def pieces(cover: Tensor, corners_touch: bool = False) -> tuple[Tensor, Tensor]:
    """Labels the connected pieces of `[h, w]` from 1. Also returns the sum of `cover` under each label."""
    from scipy import ndimage

    neighbours = ndimage.generate_binary_structure(2, 2 if corners_touch else 1)
    labels = torch.from_numpy(ndimage.label(cover.numpy(), neighbours)[0]).long()
    return labels, labels.flatten().bincount(cover.flatten().double())


def _coarse_pieces(subject: Tensor) -> tuple[Tensor, Tensor, int]:
    """Labels on a coarse grid, each label's area, and the pixels to the side of a cell."""
    cell = math.ceil(max(subject.shape) / PIECES_SIDE)
    padded = F.pad(subject, (0, -subject.shape[1] % cell, 0, -subject.shape[0] % cell))
    cover = reduce(padded.view(torch.uint8), "(h y) (w x) -> h w", "sum", y=cell, x=cell)
    return *pieces(cover, corners_touch=True), cell


def _within(subject: Tensor, cells: Tensor, cell: int) -> Tensor:
    fine = repeat(cells, "h w -> (h y) (w x)", y=cell, x=cell)
    return subject & fine[: subject.shape[0], : subject.shape[1]]


def _at_size(mask: Tensor, height: int, width: int) -> Tensor:
    if mask.shape == (height, width):
        return mask
    rows, columns = mask.shape
    same_aspect = abs(columns * height - rows * width) <= 0.02 * rows * width + max(width, height)
    # Segmentation models often return their square working size, which is the picture stretched.
    if not same_aspect and rows != columns:
        raise SaberError(
            f"the mask is {columns}x{rows} and the picture {width}x{height}, which is another shape. "
            "Connect the mask that belongs to this picture."
        )
    return F.interpolate(mask[None, None], (height, width), mode="bilinear", antialias=True)[0, 0]
