"""Decide which pixels of a picture are its reference."""

from collections.abc import Callable
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from ..errors import SaberError
from .fit import check_picture, compose, subject_of
from .polarity import marks_background

Finder = Callable[[Tensor], Tensor]
"""`[H, W, 3]` picture to its `[H, W]` bool subject."""


@dataclass(frozen=True)
class Cutout:
    image: Tensor
    """`[H, W, 4]`, whose alpha is the subject."""
    how: str
    """Where the subject came from, in words for the user."""


def cut_out(
    image: Tensor, scene: bool, mask: Tensor | None, mask_marks: str, find: Finder | None, hinted: bool = False
) -> Cutout:
    """The first that says something wins: points or a box (`hinted`), the mask, the picture's alpha, the segmenter."""
    check_picture(image)
    image = image.cpu()
    visible = subject_of(image)
    chosen, how = None, ""

    marked = None if mask is None else _read_mask(mask, mask_marks, *image.shape[:2])
    if marked is not None:
        if marked.all() and mask_marks == "auto":
            background = True
        else:
            background = marks_background(marked, image) if mask_marks == "auto" else mask_marks == "background"
        how = "the mask marks the background (a cut-out)" if background else "the mask marks the subject"
        if background:
            visible = visible & ~marked
        else:
            chosen = marked
    if not visible.any():
        raise SaberError(
            "the picture is wholly transparent, so it has no subject. Use one with opaque pixels or, if the mask "
            "marks the whole picture as the subject, set mask_marks to subject."
        )

    if scene:
        how = "scene: the whole picture" if visible.all() else "scene: all but the transparent part"
        return Cutout(compose(image, visible), how)
    if hinted or (chosen is None and visible.all()):
        if find is None:
            raise SaberError(
                "nothing says where the subject is: the picture has no transparency and no mask marks it. "
                "Connect a segmenter (Load SAM), or set mode to scene to use the whole picture."
                if not hinted
                else "points and box need a segmenter. Connect Load SAM, or clear them."
            )
        chosen = find(image[..., :3] if visible.all() else compose(image, visible)[..., :3])
        how = "found from the points or box" if hinted else "found by the segmenter"

    subject = visible if chosen is None else visible & chosen
    if not subject.any():
        raise SaberError(f"no subject is left ({how}). Check the mask, or point at an opaque part of the picture.")
    return Cutout(compose(image, subject), how or "the picture's own alpha")


def _read_mask(mask: Tensor, mask_marks: str, height: int, width: int) -> Tensor | None:
    """`[h, w]` in 0..1 to `[height, width]` bool, or None for the blank that Load Image gives without alpha."""
    mask = mask.cpu().float()
    # Alpha counts as subject above one half, so its inverse counts as background from one half on.
    if mask.max() < 0.5:
        if mask_marks == "subject":
            raise SaberError("mask_marks is subject, but the mask marks nothing. Mark the subject, or choose auto.")
        return None
    if mask.shape != (height, width):
        rows, columns = mask.shape
        same_aspect = abs(columns * height - rows * width) <= 0.02 * rows * width + max(width, height)
        # Segmentation models often return their square working size, which is the picture stretched.
        if not same_aspect and rows != columns:
            raise SaberError(
                f"the mask is {columns}x{rows} and the picture {width}x{height}, which is another shape. "
                "Connect the mask that belongs to this picture."
            )
        mask = F.interpolate(mask[None, None], (height, width), mode="bilinear", antialias=True)[0, 0]
    return mask >= 0.5
