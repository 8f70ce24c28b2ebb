"""Decide which pixels of a picture are its references."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from ..errors import SaberError
from ..model.bernini import within_token_cost
from ..model.family import GREY
from .edits import Found, Outliner, edited, union
from .fit import NOTHING_VISIBLE, alpha_of, box_round, cropped, flattened, resized, size_of
from .hints import Hints
from .masks import FAINT, ReadMask, figures

STRAY_PIXELS, STRAY_SHARE = 9, 2e-5
"""A picture with no more transparency than these two together is a photo with a speck on it."""


@dataclass(frozen=True)
class Segmenter:
    """Each is given an `[H, W, 3]` picture."""

    first_try: Callable[[Tensor], Tensor] | None = None
    """A background-removal model, which gives a matte."""
    sam: Callable[[Tensor], Outliner] | None = None


@dataclass(frozen=True)
class Request:
    mode: str
    split: bool = False
    segmenter: Segmenter = field(default_factory=Segmenter)
    hints: Hints = field(default_factory=Hints)


@dataclass(frozen=True)
class Cutout:
    image: Tensor
    """`[H, W, 4]`, whose alpha is the subject."""
    how: str
    """Where the subject came from, in words for the user."""


def is_cut_out(alpha: Tensor) -> bool:
    return bool((alpha < 1 - FAINT).sum() > STRAY_PIXELS + STRAY_SHARE * alpha.numel())


def cut_out(image: Tensor, marked: ReadMask | None, request: Request) -> list[Cutout]:
    """The mask, the picture's alpha or else the segmenter says what is shown, and the marks then edit that."""
    image = image.cpu()
    alpha = alpha_of(image)
    if marked and marked.is_transparency:
        alpha, marked = alpha.minimum(marked.alpha), None
    visible = alpha > FAINT
    if not visible.any():
        raise SaberError(NOTHING_VISIBLE)
    if request.mode == "scene":
        how = "scene: the whole picture" if visible.all() else "scene: all but the transparent part"
        unused = "; this mode uses no marks or mask" if request.hints or marked else ""
        return [Cutout(_rgba(image, alpha), how + unused)]

    subjects, how = _subjects(_Picture(image, alpha, request.segmenter), marked, request)
    subjects = [subject for matte in subjects if ((subject := matte * alpha) > FAINT).any()]
    if not subjects:
        raise SaberError(f"no subject is left ({how}). Check the mask, or undo a mark.")
    if request.mode == "box":
        return [_boxed(image, alpha, subject > FAINT, how) for subject in subjects]
    if len(subjects) == 1:
        return [Cutout(_rgba(image, subjects[0]), how)]
    return [Cutout(cropped(_rgba(image, subject)), how) for subject in subjects]


@dataclass(frozen=True)
class _Picture:
    image: Tensor
    alpha: Tensor
    segmenter: Segmenter

    @cached_property
    def seen(self) -> Tensor:
        """`[H, W, 3]`, as a segmenter gets it."""
        return (flattened(_rgba(self.image, self.alpha)) if is_cut_out(self.alpha) else self.image)[..., :3]

    @cached_property
    def sam(self) -> Outliner:
        if self.segmenter.sam is None:
            raise SaberError(
                "these marks need SAM, since they are not on one whole figure of several. Connect "
                "Load SAM to segmenter, or undo them. A background-removal model then goes into Load SAM's first_try."
            )
        return self.segmenter.sam(self.seen)


def _subjects(picture: _Picture, marked: ReadMask | None, request: Request) -> tuple[list[Tensor], str]:
    """Mattes that the picture's own alpha is still to be applied to."""
    visible, hints = picture.alpha > FAINT, request.hints
    matte, how = _matte(picture, marked)
    if matte is not None:
        shown = [matte * figure for figure in figures(matte > FAINT)] if request.split else [matte]
        if request.split and len(shown) == 1 and not hints:
            how += "; split found only one figure, since all of it touches"
    elif hints.name_the_subject:
        shown, how = [], "found from the points or box"
    else:
        found = _guessed(picture, request)
        shown, how = found.subjects, how + ("; other things were left out" if found.left_out and not hints else "")
    if not hints:
        return shown, how
    things = edited(shown, hints, request.split, lambda: picture.sam, visible)
    if shown:
        how += ", then marked"
    return (things if request.split else [union(things, visible)]), how


def _matte(picture: _Picture, marked: ReadMask | None) -> tuple[Tensor | None, str]:
    """None if it is left to SAM."""
    visible = picture.alpha > FAINT
    if marked:
        if not ((matte := marked.alpha * visible) > FAINT).any():
            raise SaberError("the mask marks only what is transparent. Connect the one that belongs to this picture.")
        return matte, marked.how
    if is_cut_out(picture.alpha):
        return visible.float(), "a cut-out"
    first_try = picture.segmenter.first_try
    if first_try and (matte := first_try(picture.seen)).max() > 0.5:
        return matte, "found by the background-removal model"
    return None, "found by SAM"


def _guessed(picture: _Picture, request: Request) -> Found:
    if not (request.segmenter.sam or request.segmenter.first_try):
        raise SaberError(
            "nothing says where the subject is: the picture is a photo, and no mask marks it. "
            "Connect a segmenter (Load SAM), or set mode to scene to use the whole picture."
        )
    found = picture.sam.guess(request.split) if request.segmenter.sam else Found([])
    if not found.subjects and not any(point.wanted for point in request.hints.points):
        raise SaberError(
            "segmenter: no subject was found in the picture. With Load SAM, click on the subject or drag a box "
            "round it. Or connect a mask, or set mode to scene to use the whole picture."
        )
    return found


def _boxed(image: Tensor, alpha: Tensor, subject: Tensor, how: str) -> Cutout:
    """Later nodes see only the crop, so this is the last place where its cost can be held to the picture's."""
    box = box_round(subject)
    crop = _rgba(image[box], alpha[box])
    width, height = (max(1, int(side)) for side in within_token_cost(size_of(image), size_of(crop)))
    if (width, height) == size_of(crop):
        return Cutout(crop, f"box: {how}")
    return Cutout(resized(crop, width, height), f"box, shrunk to {width}x{height}: {how}")


def _rgba(image: Tensor, alpha: Tensor) -> Tensor:
    """Colour that was hidden under transparency is gone."""
    hidden = alpha <= FAINT
    rgba = torch.empty((*alpha.shape, 4))
    rgba[..., :3], rgba[..., 3] = image[..., :3], alpha
    rgba[..., :3].masked_fill_(hidden[..., None], GREY)
    rgba[..., 3].masked_fill_(hidden, 0)
    return rgba
