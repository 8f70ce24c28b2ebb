"""Decide which pixels of a picture are its references."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import SaberError
from ..model.bernini import within_token_cost
from ..model.family import GREY
from .fit import FAINT, NOTHING_VISIBLE, alpha_of, box_round, cropped, flattened, resized, size_of
from .masks import Marked, figures

LEAST_TRANSPARENT = 0.05
"""With less, as from round corners or a stray pixel, a picture is still a photo."""


@dataclass(frozen=True)
class Found:
    subjects: list[Tensor]
    """`[H, W]` bool, none of them empty"""
    left_out: bool = False
    """Whether the picture holds other things too."""


@dataclass(frozen=True)
class Request:
    mode: str
    split: bool = False
    find: Callable[[Tensor], Found] | None = None
    """The segmenter, given an `[H, W, 3]` picture."""
    hinted: bool = False
    painted: bool = False


@dataclass(frozen=True)
class Cutout:
    image: Tensor
    """`[H, W, 4]`, whose alpha is the subject."""
    how: str
    """Where the subject came from, in words for the user."""


def cut_out(image: Tensor, marked: Marked | None, request: Request) -> list[Cutout]:
    """The first that says something wins: points or a box, the mask, the picture's alpha, the segmenter."""
    image = image.cpu()
    alpha = alpha_of(image)
    if marked and marked.is_transparency:
        alpha, marked = alpha.minimum(marked.alpha), None
    visible = alpha > FAINT
    if not visible.any():
        raise SaberError(NOTHING_VISIBLE)
    if request.mode == "scene":
        how = "scene: the whole picture" if visible.all() else "scene: all but the transparent part"
        return [Cutout(_rgba(image, alpha), how)]

    clear = 1 - int((alpha > 1 - FAINT).count_nonzero()) / alpha.numel()
    if request.hinted or not (marked or clear > (0 if request.painted else LEAST_TRANSPARENT)):
        subjects, how = _segmented(flattened(_rgba(image, alpha))[..., :3] if clear else image[..., :3], request)
    else:
        subjects = [visible & (marked.alpha > 0) if marked else visible]
        how = "the mask marks the subject" if marked else "the painted part" if request.painted else "a cut-out"
        if request.split and subjects[0].any():
            subjects = figures(subjects[0])

    cutouts = []
    for subject in subjects:
        if not (subject := subject & visible).any():
            raise SaberError(f"no subject is left ({how}). Check the mask, or point at an opaque part of the picture.")
        if request.mode == "box":
            cutouts.append(_boxed(image, alpha, subject, how))
        else:
            rgba = _rgba(image, alpha * subject)
            cutouts.append(Cutout(cropped(rgba) if len(subjects) > 1 else rgba, how))
    return cutouts


def _boxed(image: Tensor, alpha: Tensor, subject: Tensor, how: str) -> Cutout:
    """Later nodes see only the crop, so this is the last place where its cost can be held to the picture's."""
    box = box_round(subject)
    crop = _rgba(image[box], alpha[box])
    width, height = (max(1, int(side)) for side in within_token_cost(size_of(image), size_of(crop)))
    if (width, height) == size_of(crop):
        return Cutout(crop, f"box: {how}")
    return Cutout(resized(crop, width, height), f"box, shrunk to {width}x{height}: {how}")


def _segmented(picture: Tensor, request: Request) -> tuple[list[Tensor], str]:
    if request.find is None:
        if request.hinted:
            raise SaberError("points and box need a segmenter. Connect Load SAM, or clear them.")
        raise SaberError(
            "nothing says where the subject is: the picture is a photo, and no mask marks it. "
            "Connect a segmenter (Load SAM), or set mode to scene to use the whole picture."
        )
    found = request.find(picture)
    if request.hinted:
        return found.subjects, "found from the points or box"
    return found.subjects, "found by the segmenter" + ("; other things were left out" if found.left_out else "")


def _rgba(image: Tensor, alpha: Tensor) -> Tensor:
    """Colour that was hidden under transparency is gone."""
    hidden = alpha <= FAINT
    rgba = torch.empty((*alpha.shape, 4))
    rgba[..., :3], rgba[..., 3] = image[..., :3], alpha
    rgba[..., :3].masked_fill_(hidden[..., None], GREY)
    rgba[..., 3].masked_fill_(hidden, 0)
    return rgba
