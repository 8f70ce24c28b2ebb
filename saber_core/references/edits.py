"""The artist's marks, applied in turn to what is shown. A matte is `[H, W]` in 0..1, where 1 is the subject."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from ..errors import SaberError
from .hints import Box, Hints, Point
from .masks import FAINT, FIGURE, figures, piece_at, pixel_of

MOST = 0.9
"""An outline with this much of a figure stands for all of it."""


@dataclass(frozen=True)
class Found:
    subjects: list[Tensor]
    """Mattes, none of them empty"""
    left_out: bool = False
    """Whether the picture holds other things too."""


class Outliner(Protocol):
    """SAM on one picture. Its outlines are bool `[H, W]`."""

    def guess(self, split: bool) -> Found:
        """The subject or, with `split`, each of them. There may be none."""

    def thing_in(self, box: Box) -> Tensor: ...

    def thing_at(self, point: Point, avoided: Sequence[Point]) -> Tensor: ...

    def part_at(self, point: Point, whole: Tensor, spared: Sequence[Point]) -> Tensor: ...


def edited(
    shown: list[Tensor], hints: Hints, split: bool, sam: Callable[[], Outliner], visible: Tensor
) -> list[Tensor]:
    """`sam` is called only for a mark that needs a new outline. With `split`, each result is a reference."""
    editor = _Editor(shown, split, sam, visible)
    if hints.boxes:
        editor.choose(hints.boxes)
    for number, point in enumerate(hints.points):
        if not point.wanted:
            editor.leave_out(point)
        else:
            editor.take(point, is_first=number == 0 and not hints.boxes)
    return [thing for thing in editor.things if (thing > FAINT).any()]


def union(mattes: Sequence[Tensor], like: Tensor) -> Tensor:
    whole = torch.zeros(like.shape)
    for matte in mattes:
        torch.maximum(whole, matte, out=whole)
    return whole


@dataclass(frozen=True)
class _Removal:
    part: Tensor
    is_figure: bool
    before: dict[int, Tensor]
    """The things that it was taken from, by their place in the list."""


class _Editor:
    def __init__(self, shown: list[Tensor], split: bool, sam: Callable[[], Outliner], visible: Tensor) -> None:
        self.things, self.split, self.sam, self.visible = list(shown), split, sam, visible
        self.start = union(shown, visible)
        self.figures = [thing > FAINT for thing in shown] if split or not shown else figures(self.start > FAINT)
        self.removals: list[_Removal] = []
        self.kept: list[Point] = []
        self.refused: list[Point] = []
        self.is_boxed = False

    def choose(self, boxes: Sequence[Box]) -> None:
        self.things, self.is_boxed = [self._boxed(box) for box in boxes], True

    def take(self, point: Point, is_first: bool) -> None:
        at = pixel_of(point, self.visible)
        if not self.visible[at]:
            raise SaberError("a point lies on a transparent part of the picture. Undo it, and click on the subject.")
        self.kept.append(point)
        if self._thing_under(point) is not None:
            if not is_first:
                return
            self.things = []
        if removal := next((removal for removal in reversed(self.removals) if removal.part[at]), None):
            self._bring_back(removal, point)
            return
        figure = next((figure for figure in self.figures if figure[at]), None)
        if figure is None:
            thing = self.sam().thing_at(point, []).float()
        elif len(self.figures) > 1:
            thing = self.start * figure
        else:
            thing = self._as_shown(self.sam().thing_at(point, []))
        for removal in self.removals:
            thing = thing * ~removal.part
        self.things.append(thing)

    def leave_out(self, point: Point) -> None:
        self.refused.append(point)
        if (thing := self._thing_under(point)) is None:
            return
        whole = union(self.things, self.visible) > FAINT
        part = thing > FAINT if self.split else piece_at(whole, pixel_of(point, whole))
        is_wanted = self.is_boxed or any(part[pixel_of(kept, part)] for kept in self.kept)
        is_figure = not is_wanted and bool((whole & ~part).sum() >= FIGURE * part.sum())
        if not is_figure:
            part = self.sam().part_at(point, part, self.kept)
        before = {place: thing for place, thing in enumerate(self.things) if (thing * part).any()}
        self.removals.append(_Removal(part, is_figure, before))
        for place, thing in before.items():
            self.things[place] = thing * ~part

    def _bring_back(self, removal: _Removal, point: Point) -> None:
        """Of a part that took too much, only what the point lies on comes back."""
        part = removal.part if removal.is_figure else removal.part & self.sam().thing_at(point, self.refused)
        for place, thing in removal.before.items():
            self.things[place] = self.things[place].maximum(thing * part)

    def _thing_under(self, point: Point) -> Tensor | None:
        return next((thing for thing in self.things if thing[pixel_of(point, thing)] > FAINT), None)

    def _boxed(self, box: Box) -> Tensor:
        top, left = pixel_of(Point(*box[:2]), self.visible)
        bottom, right = pixel_of(Point(*box[2:]), self.visible)
        inside = torch.zeros_like(self.visible)
        inside[top : bottom + 1, left : right + 1] = True
        if enclosed := [self.start * figure for figure in self.figures if _holds(inside, figure)]:
            return union(enclosed, inside)
        if not (outline := self.sam().thing_in(box) & self.visible).any():
            raise SaberError("nothing was found in a box. Draw it closely round the subject, or click on the subject.")
        return self._as_shown(outline) if _holds(self.start > FAINT, outline) else outline.float()

    def _as_shown(self, outline: Tensor) -> Tensor:
        """What was there to begin with keeps its own edge, which may be soft."""
        return self.start * next((figure for figure in self.figures if _holds(outline, figure)), outline)


def _holds(outer: Tensor, inner: Tensor) -> bool:
    return bool((outer & inner).sum() >= MOST * inner.sum())
