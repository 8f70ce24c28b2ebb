"""A character sheet's figures: what is drawn on plain or shaded paper, without its lines and lettering."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from ...model.family import MAX_REFERENCES
from ..masks import figures, pieces
from .embedded import CELL, EmbeddedPicture
from .masks import SURE, bounds, grown, inside, one_piece

PLAIN = 0.05
"""How far the paper's colour may stray from an even shading."""
BOLD = 3 * PLAIN
"""How far a tenth of a figure strays at least."""
PAPER_BORDER = 0.85
"""The share of the border that is bare. Guide lines may run into it."""
LINE_LENGTH, LINE_WIDTH = 0.1, 4
"""A ruled line shows along this share of the sheet, and is thinner than this many cells."""
LETTERING = 0.25
"""Of the tallest figure's height: a piece that is lower is no figure."""


def figures_on_paper(picture: EmbeddedPicture) -> list[Tensor]:
    """Logits `[h, w]` for each, in reading order. There are none unless it is a sheet of several."""
    cells = F.avg_pool2d(picture.pixels.movedim(-1, 0), CELL).movedim(0, -1)
    ink = (cells - _paper(cells)).abs().amax(-1)
    drawn = ink > PLAIN
    if _border(drawn).float().mean() > 1 - PAPER_BORDER:
        return []
    drawn = _without_lettering(_without_lines(_without_lines(drawn).T).T)
    found = figures(drawn) if drawn.any() else []
    if not 1 < len(found) <= MAX_REFERENCES or any(_is_texture(figure, ink) for figure in found):
        return []
    readings = picture.predict(boxes=torch.cat([bounds(figure) for figure in found]) * CELL).chunk(len(found))
    return [_outlined(figure, masks) for masks, figure in zip(readings, found, strict=True)]


def _is_texture(figure: Tensor, ink: Tensor) -> bool:
    """Whether it is faint, or runs off both the top and the bottom, as the pattern of a wall or a floor does."""
    return bool(ink[figure].quantile(0.9) < BOLD or (figure[0].any() and figure[-1].any()))


def _outlined(figure: Tensor, readings: Tensor) -> Tensor:
    """SAM draws the outline, and whatever lies well inside the drawing belongs to it, whatever SAM thinks."""
    best = readings[((readings > 0) == figure).sum((1, 2)).argmax()]
    best = one_piece(best)
    missed = inside(figure) & ~grown(best > 0, 2)  # such as an antenna
    return best.masked_fill(inside(figure) | (grown(missed, 4) & figure), SURE)


def _border(grid: Tensor) -> Tensor:
    return torch.cat([grid[0], grid[-1], grid[:, 0], grid[:, -1]])


def _paper(cells: Tensor) -> Tensor:
    """`[h, w, 3]`: the even shading that fits the border best."""
    y, x = torch.meshgrid(*(torch.linspace(-1, 1, side) for side in cells.shape[:2]), indexing="ij")
    terms = torch.stack([torch.ones_like(x), x, y, x * x, y * y], dim=-1)
    known, colours = _border(terms), _border(cells)
    error = (colours - known @ torch.linalg.lstsq(known, colours).solution).abs().amax(-1)
    bare = error <= error.quantile(PAPER_BORDER)
    return terms @ torch.linalg.lstsq(known[bare], colours[bare]).solution


def _without_lines(drawn: Tensor) -> Tensor:
    """Those that run across."""
    thin = drawn & ~torch.from_numpy(ndimage.binary_opening(drawn.numpy(), np.ones((LINE_WIDTH, 1))))
    return drawn & ~(thin & (thin.float().mean(1, keepdim=True) > LINE_LENGTH))


def _without_lettering(drawn: Tensor) -> Tensor:
    """A low piece stays if it lies within a figure's bounds."""
    labels, _ = pieces(grown(drawn, 1), corners_touch=True)
    boxes = ndimage.find_objects(labels.numpy())
    tallest = max((rows.stop - rows.start for rows, _ in boxes), default=0)
    room = torch.zeros_like(drawn)
    for rows, columns in boxes:
        room[rows, columns] |= rows.stop - rows.start >= LETTERING * tallest
    return drawn & room
