"""What SAM is asked about one picture: its subject, the thing in a box or at a point, and the part to leave out."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..edits import Found
from ..hints import Box, Point
from ..masks import pixel_of, without_specks
from .embedded import EmbeddedPicture, to_mask
from .masks import SURE, one_piece, stability, surrounds, tidy
from .paper import figures_on_paper
from .subject import survey

LARGEST_PART = 0.4
"""Of the whole: a click leaves out no more, unless SAM sees nothing smaller there."""
MANY = 5
FLAT = 2.5 / 255
"""A picture that varies less is one colour, give or take compression."""


@dataclass(frozen=True)
class SamOutliner:
    picture: EmbeddedPicture
    height: int
    width: int
    """Of the masks that it returns."""

    def guess(self, split: bool) -> Found:
        pixels = self.picture.pixels
        if (pixels - pixels[0, 0]).abs().max() < FLAT:  # SAM would invent an outline
            return Found([])
        if on_paper := figures_on_paper(self.picture):
            largest = max(on_paper, key=lambda figure: int((figure > 0).sum()))
            things, left_out = (on_paper, False) if split else ([largest], True)
        else:
            found = survey(self.picture)
            things = [found.subject, *(found.others if split else ())]
            # The survey's few points cannot find every one of many things.
            left_out = len(found.others) >= (MANY if split else 1)
        return Found([mask.float() for thing in things if (mask := self._mask(thing)).any()], left_out)

    def thing_in(self, box: Box) -> Tensor:
        return self._mask(survey(self.picture, torch.tensor(box) * self._size.repeat(2)).subject)

    def thing_at(self, point: Point, avoided: Sequence[Point]) -> Tensor:
        """The largest steady thing there, so that a click on a sleeve gives the person."""
        masks = self._readings(point)
        merit = (masks > 0).float().mean((1, 2)) * stability(masks) ** 2 * ~surrounds(masks)
        return self._mask(masks[(merit - _holds(masks, avoided)).argmax()], [point, *avoided])

    def part_at(self, point: Point, whole: Tensor, spared: Sequence[Point]) -> Tensor:
        """The largest steady part there that leaves most of the `whole`, and every earlier click."""
        masks = self._readings(point)
        chosen = F.interpolate(whole[None, None].float(), masks.shape[1:], mode="area")[0, 0]
        share = ((masks > 0) * chosen).sum((1, 2)) / chosen.sum()
        merit = torch.where(share < LARGEST_PART, share * stability(masks) ** 2, -share)
        # A little wider than SAM draws it, or its outline would stay behind as a thread.
        part = one_piece(masks[(merit - 2 * _holds(masks, spared)).argmax()] + SURE, pixel_of(point, masks))
        rest = whole & ~self._mask(part, [point, *spared])
        return whole & ~without_specks(rest)

    @property
    def _size(self) -> Tensor:
        return torch.tensor([self.picture.width, self.picture.height])

    def _readings(self, point: Point) -> Tensor:
        """SAM's readings of a click, each as the one piece that holds it."""
        masks = self.picture.predict((torch.tensor(point[:2]) * self._size)[None, None])
        cell = pixel_of(point, masks)
        masks[:, *cell] = masks[:, *cell].clamp(min=SURE)
        return torch.stack([one_piece(mask, cell) for mask in masks])

    def _mask(self, logits: Tensor, clicks: Sequence[Point] = ()) -> Tensor:
        return to_mask(tidy(logits, keep=_cells(clicks, logits)), self.height, self.width)


def _cells(points: Sequence[Point], masks: Tensor) -> tuple[Tensor, Tensor]:
    rows, columns = torch.tensor([pixel_of(point, masks) for point in points], dtype=torch.long).view(-1, 2).T
    return rows, columns


def _holds(masks: Tensor, points: Sequence[Point]) -> Tensor:
    """`[M]`: how many of the points each mask holds."""
    return (masks[:, *_cells(points, masks)] > 0).sum(1)
