"""Tell whether a mask marks the subject or the background.

Load Image marks a cut-out's transparent background with 1. The mask editor, on that same output, and background
removers mark the subject with 1.
"""

from torch import Tensor

from ..errors import SaberError

CLEAR_MAJORITY = 0.6
CLEAR_LEAD = 0.25
"""A background holds most of the border or, round a close portrait, far more of it than of the centre."""


def marks_background(marked: Tensor, image: Tensor) -> bool:
    """For a `[H, W]` bool mask that has both values, over its `[H, W, C]` picture. Raises where it cannot tell."""
    by_border, by_colour = _by_border(marked), _by_colour(marked, image)
    verdicts = {by_border, by_colour} - {None}
    if len(verdicts) != 1:
        raise SaberError(
            "mask_marks is auto, but this mask could mark either the subject or the background. Set mask_marks to "
            "background for a cut-out from Load Image, or to subject for a painted or detected subject."
        )
    return bool(verdicts.pop())


def _by_border(marked: Tensor) -> bool | None:
    """The background is the side that surrounds the other."""
    corners = marked[[0, 0, -1, -1], [0, -1, 0, -1]].tolist()
    if len(set(corners)) == 1:
        # This also holds for a tightly cropped box with round corners, whose border is nearly all subject.
        return bool(corners[0])
    # Subjects stand on the bottom edge far more often than they hang from the top one.
    if corners[0] != corners[1]:
        return None
    top_side = marked == corners[0]
    edges = top_side[0], top_side[-1], top_side[:, 0], top_side[:, -1]
    height, width = marked.shape
    centre = top_side[height // 4 : height - height // 4, width // 4 : width - width // 4]
    on_border = sum(map(_share, edges)) / len(edges)
    return bool(corners[0]) if on_border > min(CLEAR_MAJORITY, _share(centre) + CLEAR_LEAD) else None


def _share(mask: Tensor) -> float:
    return int(mask.count_nonzero()) / mask.numel()


def _by_colour(marked: Tensor, image: Tensor) -> bool | None:
    """Editors often blank what they make transparent to black or white: a blank side beside a varied one."""
    stride = max(1, int((marked.numel() / 2**18) ** 0.5))
    marked, colours = marked[::stride, ::stride], image[::stride, ::stride, :3]
    inside, outside = colours[marked], colours[~marked]
    for side, other, verdict in ((inside, outside, True), (outside, inside, False)):
        if len(side) and len(other) and _is_blank(side) and not (other == other[0]).all():
            return verdict
    return None


def _is_blank(colours: Tensor) -> bool:
    return bool((colours == 0).all() or (colours == 1).all())
