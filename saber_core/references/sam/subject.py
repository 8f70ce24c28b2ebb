"""Choose the subject among SAM's masks: the largest steady one that keeps off the backdrop."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..masks import pieces
from .contrast import Contrast
from .embedded import CELL, EmbeddedPicture
from .masks import (
    SURE,
    bounds,
    centrality,
    fills_the_frame,
    is_blank,
    is_ground,
    is_scenery,
    one_piece,
    stability,
    surrounds,
)

# Boxes, as shares of the frame, where photos have a close-up, a half-length portrait and an object.
FRAMINGS = ((0.02, 0.02, 0.98, 0.98), (0.05, 0.03, 0.95, 1.0), (0.15, 0.08, 0.85, 1.0))
SPREAD_POINTS, ODD_SPOTS = 12, 3
MARGINS = 0.3
"""What a thing counts for at the edge of the frame, against 1 in the centre."""
STEADY = 0.9
"""The stability from which a mask is taken for a thing."""
OTHER_THING = 0.1
"""Of the subject's area: smaller things are not worth a mention."""


@dataclass(frozen=True)
class Survey:
    """Masks are logits `[h, w]`."""

    subject: Tensor
    others: list[Tensor]
    """Things that stand apart from it, largest first."""


def survey(picture: EmbeddedPicture, box: Tensor | None = None) -> Survey:
    """The main thing in a box `[4]`, or in the whole picture. It has no positive logit if there is none."""
    frame = torch.tensor([0.0, 0.0, picture.width, picture.height]) if box is None else box
    # Given a loose box, SAM outlines the backdrop. Given one that the subject fills, it outlines the subject.
    whole = picture.predict(boxes=frame[None])
    rows, columns = _window(frame, whole[0])
    framed = whole[0, rows, columns]
    is_backdrop = surrounds(framed) or (box is None and (fills_the_frame(framed) or is_blank(framed, picture.detail())))
    unwanted = torch.ones_like(whole[0], dtype=torch.bool)
    unwanted[rows, columns] = (framed > SURE) & is_backdrop

    contrast = Contrast(picture)
    proposals = [whole, *_proposals(picture, frame, ~unwanted)]
    if box is None:
        proposals.append(picture.predict(contrast.odd_spots(ODD_SPOTS)[:, None]))
    candidates = torch.stack([one_piece(mask) for mask in torch.cat(proposals)])
    ground = (candidates[is_ground(candidates)] > 0).any(0)

    def merits(candidates: Tensor) -> Tensor:
        net_area = ((candidates > 0) * torch.where(unwanted, -1.0, 1.0)).mean((1, 2)).clamp(min=0)
        inside = candidates[:, rows, columns]
        is_thing = ~surrounds(inside) & ~is_scenery(inside)
        if box is None:  # In a box, the artist has said that there is something.
            is_thing &= ~fills_the_frame(inside)
            is_thing &= ~torch.tensor([contrast.is_a_patch(mask > 0, ground) for mask in candidates])
            is_thing &= torch.tensor([contrast.stands_out(mask > 0) for mask in candidates])
        return net_area * stability(candidates) ** 2 * centrality(inside).clamp(min=MARGINS) * is_thing

    merit = merits(candidates)
    if not merit.any():
        return Survey(torch.full_like(whole[0], -SURE), [])
    subject = candidates[merit.argmax()]
    # Shown its own answer, SAM mends frayed parts such as hair.
    redrawn = picture.predict(boxes=bounds(subject > 0) * CELL, previous=subject)
    finalists = torch.stack([subject, *map(one_piece, redrawn)])
    subject = finalists[merits(finalists).argmax()]
    things = candidates[merit.argsort(descending=True)][: int(merit.count_nonzero())]
    return Survey(subject, _apart(subject, things[stability(things) > STEADY]))


def _apart(subject: Tensor, things: Tensor) -> list[Tensor]:
    taken, least, others = subject > 0, OTHER_THING * (subject > 0).sum(), []
    for thing in things:
        area = (thing > 0).sum()
        if area > least and (taken & (thing > 0)).sum() < 0.1 * area:
            others.append(thing)
            taken = taken | (thing > 0)
    return others


def _window(box: Tensor, logits: Tensor) -> tuple[slice, slice]:
    """The rows and columns of `logits` `[h, w]` that a box `[4]` covers: at least one of each."""
    left, top, right, bottom = (box / CELL).long().tolist()
    return slice(min(top, logits.shape[0] - 1), bottom + 1), slice(min(left, logits.shape[1] - 1), right + 1)


def _proposals(picture: EmbeddedPicture, frame: Tensor, region: Tensor) -> list[Tensor]:
    """Masks of the things in `region`, the bool `[h, w]` part of `frame` that is not backdrop."""
    labels, areas = pieces(region)
    framings = frame[:2].repeat(2) + torch.tensor(FRAMINGS) * (frame[2:] - frame[:2]).repeat(2)
    return [
        picture.predict(boxes=torch.cat([framings, bounds(labels == areas.argmax()) * CELL])),
        picture.predict(_spread(region)[:, None]),
    ]


def _spread(region: Tensor) -> Tensor:
    """Points `[N, 2]`, spread evenly over a bool region `[h, w]`."""
    corners = bounds(region).view(2, 2)
    cells = corners[0].lerp(corners[1], torch.quasirandom.SobolEngine(2).draw(1024)[1:]).long()
    off_region = ~region[cells[:, 1], cells[:, 0]]
    return (cells[off_region.argsort(stable=True)[:SPREAD_POINTS]] + 0.5) * CELL
