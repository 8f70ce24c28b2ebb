"""What the pixels say, apart from SAM: where something stands out, and whether a mask has a real outline."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .embedded import CELL, EmbeddedPicture
from .masks import grown, inside

LEVELS = 8
"""Of red, green and blue, when colours are counted."""
SPOT = 9
"""In cells: about the side of the smallest subject."""
ALIKE = 0.8
"""A mask that shares more of its colours with what lies round it is a patch of the backdrop."""
USUAL = 0.005
"""The share from which a colour belongs to the ground."""
BLURRED = 0.11
"""Of the picture's sharpest edges: a fainter outline is out of focus."""


class Contrast:
    def __init__(self, picture: EmbeddedPicture) -> None:
        cells = F.avg_pool2d(picture.pixels.movedim(-1, 0), CELL)
        red, green, blue = (cells * LEVELS).long().clamp(0, LEVELS - 1)
        self.colours = (red * LEVELS + green) * LEVELS + blue
        self.edges = torch.stack(torch.gradient(cells, dim=(1, 2))).norm(dim=(0, 1))
        self.sharpest = self.edges.quantile(0.999)

    def odd_spots(self, count: int) -> Tensor:
        """Points `[count, 2]` where rare colours and sharp edges gather, as they do on a small subject."""
        rarity = -self._shares(torch.ones_like(self.colours, dtype=torch.bool))[self.colours].log()
        oddness = _averaged(rarity) ** 2 * _averaged(self.edges)
        spots = []
        for _ in range(count):
            row, column = divmod(int(oddness.argmax()), oddness.shape[1])
            spots.append((column, row))
            oddness[max(0, row - SPOT) : row + SPOT, max(0, column - SPOT) : column + SPOT] = 0
        return (torch.tensor(spots) + 0.5) * CELL

    def stands_out(self, mask: Tensor) -> bool:
        """For a bool `[h, w]`."""
        around, outline = grown(mask, 2 * SPOT) & ~mask, grown(mask, 1) & ~inside(mask)
        if not around.any():
            return False
        shared = self._shares(mask).minimum(self._shares(around)).sum()
        return bool(shared < ALIKE and self.edges[outline].mean() > BLURRED * self.sharpest)

    def is_a_patch(self, mask: Tensor, ground: Tensor) -> bool:
        """Whether a bool `[h, w]` lies in the `ground`, and has only colours that are usual in the rest of it."""
        is_usual = self._shares(ground & ~mask)[self.colours] > USUAL
        return bool((mask & ground & is_usual).sum() > ALIKE * mask.sum())

    def _shares(self, mask: Tensor) -> Tensor:
        return self.colours[mask].bincount(minlength=LEVELS**3) / mask.sum()


def _averaged(grid: Tensor) -> Tensor:
    return F.avg_pool2d(grid[None], SPOT, 1, SPOT // 2)[0]
