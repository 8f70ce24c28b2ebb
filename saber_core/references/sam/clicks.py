"""From the artist's marks to masks. Each point acts on what the earlier ones chose, and takes nothing else away."""

import torch
from torch import Tensor

from ...model.family import MAX_REFERENCES
from ..masks import figures
from .embedded import CELL, EmbeddedPicture
from .hints import Hints
from .masks import SURE, bounds, inside, one_piece, stability, surrounds, tidy
from .subject import survey

Cell = tuple[int, int]
"""A row and a column of the logits."""
LARGEST_PART = 0.4
"""Of what is chosen: a click leaves out no more, unless SAM sees nothing smaller there."""
MANY = 5
PLAIN = 0.06
"""How far a character sheet's paper may stray from one colour."""


def choose(picture: EmbeddedPicture, hints: Hints, split: bool) -> tuple[list[Tensor], bool]:
    """Logits `[h, w]` for the subject or, with `split`, for each; and whether other things were left out."""
    scale = torch.tensor([picture.width, picture.height]) / torch.tensor(hints.size)
    on_paper = [] if hints else _figures_on_paper(picture)
    if split and len(on_paper) > 1:
        return on_paper, False
    things: list[Tensor] = []
    left_out = False
    if hints.box or not hints.labels or not hints.labels[0]:
        found = survey(picture, torch.tensor(hints.box) * scale.repeat(2) if hints.box else None)
        things = [found.subject, *(found.others if split and not hints else ())]
        # The survey's few points cannot find every one of many things.
        left_out = len(found.others) >= (MANY if split else 1) or any(_is_missing(one, things[0]) for one in on_paper)

    kept: list[Cell] = []
    refused: list[Cell] = []
    removed = torch.full((picture.height // CELL, picture.width // CELL), -torch.inf)
    for point, wanted in zip(torch.tensor(hints.points).view(-1, 2) * scale, hints.labels, strict=True):
        cell = min(int(point[1] / CELL), len(removed) - 1), min(int(point[0] / CELL), removed.shape[1] - 1)
        chosen = torch.stack([torch.full_like(removed, -SURE), *things]).amax(0)
        if wanted and chosen[cell] <= 0:
            # Inside a part that was left out, it brings back what it lies on. Elsewhere that part stays out.
            thing = _thing_at(picture, point, cell, refused if removed[cell] > 0 else [])
            things.append(thing if removed[cell] > 0 else thing.minimum(-removed))
        elif not wanted and chosen[cell] > 0:
            part = _part_at(picture, point, cell, chosen, kept)
            things, removed = [thing.minimum(-part) for thing in things], removed.maximum(part)
        (kept if wanted else refused).append(cell)

    rows, columns = torch.tensor(kept + refused, dtype=torch.long).view(-1, 2).T
    merged = things if split else [torch.stack(things).amax(0)]
    return [tidy(thing, keep=(rows, columns)) for thing in merged], left_out


def _thing_at(picture: EmbeddedPicture, point: Tensor, cell: Cell, avoided: list[Cell]) -> Tensor:
    """The largest steady thing there, so that a click on a sleeve gives the person."""
    masks = _masks_at(picture, point, cell)
    merit = (masks > 0).float().mean((1, 2)) * stability(masks) ** 2 * ~surrounds(masks)
    return masks[(merit - _holds(masks, avoided)).argmax()]


def _part_at(picture: EmbeddedPicture, point: Tensor, cell: Cell, chosen: Tensor, spared: list[Cell]) -> Tensor:
    """The largest steady part there that leaves most of what is chosen, and every earlier click."""
    masks = _masks_at(picture, point, cell)
    share = ((masks > 0) & (chosen > 0)).sum((1, 2)) / (chosen > 0).sum()
    merit = torch.where(share < LARGEST_PART, share * stability(masks) ** 2, -share)
    # A little wider than SAM draws it, or its outline would stay behind as a thread.
    part = masks[(merit - 2 * _holds(masks, spared)).argmax()] + SURE
    return one_piece(part, cell)


def _masks_at(picture: EmbeddedPicture, point: Tensor, cell: Cell) -> Tensor:
    """SAM's readings of a click, each as the one piece that holds it."""
    masks = picture.predict(point[None, None])
    masks[:, *cell] = masks[:, *cell].clamp(min=SURE)
    return torch.stack([one_piece(mask, cell) for mask in masks])


def _holds(masks: Tensor, cells: list[Cell]) -> Tensor:
    """`[M]`: how many of the cells each mask holds."""
    rows, columns = torch.tensor(cells, dtype=torch.long).view(-1, 2).T
    return (masks[:, rows, columns] > 0).sum(1)


def _figures_on_paper(picture: EmbeddedPicture) -> list[Tensor]:
    """A character sheet's figures, in reading order, or none for a picture whose border is not one colour."""
    cells = torch.nn.functional.avg_pool2d(picture.pixels.movedim(-1, 0), CELL).movedim(0, -1)
    border = torch.cat([cells[0], cells[-1], cells[:, 0], cells[:, -1]])
    paper = border.median(0).values
    drawn = (cells - paper).abs().amax(-1) > PLAIN
    if ((border - paper).abs().amax(-1) > PLAIN).float().mean() > 0.05 or not drawn.any():
        return []
    found = figures(drawn)
    if not 1 < len(found) <= MAX_REFERENCES:
        return []
    readings = picture.predict(boxes=torch.cat([bounds(figure) for figure in found]) * CELL).chunk(len(found))
    # SAM draws the outline, and whatever lies well inside the drawing belongs to it, whatever SAM thinks.
    return [
        masks[((masks > 0) == figure).sum((1, 2)).argmax()].masked_fill(inside(figure), SURE)
        for masks, figure in zip(readings, found, strict=True)
    ]


def _is_missing(figure: Tensor, subject: Tensor) -> bool:
    return bool(((figure > 0) & (subject > 0)).sum() < 0.5 * (figure > 0).sum())
