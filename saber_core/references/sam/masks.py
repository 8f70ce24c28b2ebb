"""Measure and tidy SAM's low-resolution masks. A mask is held as logits, positive inside."""

import torch
from scipy import ndimage
from torch import Tensor

from ..masks import pieces

SURE = 1.0  # a logit this far from zero is a decision; SAM's own stability score uses the same margin
CENTRE_SPREAD = 0.35  # of the way from the centre to the edge
EDGE_INSET = 2  # logits; the outermost ones are unreliable
LEAST_EDGE = 0.25  # a mask with less of the edges is a thing that touches them
ALL_EDGE = 0.85
BAND = 0.75  # of the ground, even with something standing on it, lies in rows that it spans; less of a portrait does
TIE = 0.02  # so that a subject which fills the frame does not count as surrounding it
BLANK = 1 / 255  # change in brightness from one logit's pixels to the next
GAP = 1  # logits on each side; a strap or a railing in front of a thing parts it by no more
SPECK = 0.02  # a piece below this share of the largest is noise
PINHOLE = 0.005  # and so is a hole below this share of the mask


def stability(logits: Tensor) -> Tensor:
    """`[..., h, w]` to `[...]` in 0..1: how little each mask changes when its threshold moves."""
    return (logits > SURE).sum((-2, -1)) / (logits > -SURE).sum((-2, -1)).clamp(min=1)


def surrounds(logits: Tensor) -> Tensor:
    """`[..., h, w]` to bool `[...]`: whether each mask holds more of the edges than of the centre, as backdrops do."""
    return _edge_share(logits) > (_centre_share(logits) + TIE).clamp(min=LEAST_EDGE)


def fills_the_frame(logits: Tensor) -> Tensor:
    """`[..., h, w]` to bool `[...]`. Such a mask is the backdrop, however small the hole in it."""
    return _edge_share(logits) > ALL_EDGE


def is_ground(logits: Tensor) -> Tensor:
    """`[..., h, w]` to bool `[...]`: whether each mask holds the bottom edge, and is low or mostly spans the frame."""
    masks = (logits > 0).float()
    top, bottom = _top_and_bottom(masks)
    inset = _inset(masks.shape[-1])
    rows, spans = masks.sum(-1), masks[..., inset] * masks[..., -1 - inset]
    is_a_band = (top < LEAST_EDGE) & ((rows * spans).sum(-1) > BAND * rows.sum(-1))
    return (bottom > 0.9) & ((_centre_share(logits) < 0.3) | is_a_band)


def is_scenery(logits: Tensor) -> Tensor:
    """`[..., h, w]` to bool `[...]`: whether each mask is the ground, or a whole view with its things cut out."""
    masks = (logits > 0).float()
    top, bottom = _top_and_bottom(masks)
    return is_ground(logits) | (top.minimum(bottom) > (masks.mean((-2, -1)) + 0.05).clamp(min=0.7))


def _top_and_bottom(masks: Tensor) -> tuple[Tensor, Tensor]:
    """How much of those edges each mask holds."""
    inset = _inset(masks.shape[-2])
    return masks[..., inset, :].mean(-1), masks[..., -1 - inset, :].mean(-1)


def centrality(logits: Tensor) -> Tensor:
    """`[..., h, w]` to `[...]`: 1 for a mask with its share of the centre, falling to 0 for one in the margins."""
    return (_centre_share(logits) / (logits > 0).float().mean((-2, -1))).nan_to_num().clamp(max=1).sqrt()


def is_blank(logits: Tensor, detail: Tensor) -> Tensor:
    """Whether a mask `[h, w]` holds most of the edges and shows next to no `detail` `[h, w]`, as a sky does."""
    return (_edge_share(logits) > 0.5) & (detail[logits > 0].median() < BLANK)


def _inset(length: int) -> int:
    """How far in an edge is read, on a side of that many logits."""
    return min(EDGE_INSET, (length - 1) // 4)


def _edge_share(logits: Tensor) -> Tensor:
    """How much of the top, left and right edges each mask holds. Most portraits run off the bottom one."""
    inset = _inset(min(logits.shape[-2:]))
    masks = (logits > 0).float()
    return (masks[..., inset, :].mean(-1) + masks[..., inset].mean(-1) + masks[..., -1 - inset].mean(-1)) / 3


def _centre_share(logits: Tensor) -> Tensor:
    return _bell(logits.shape[-2]) @ (logits > 0).float() @ _bell(logits.shape[-1])


def _bell(length: int) -> Tensor:
    return (-0.5 * (torch.linspace(-1, 1, length) / CENTRE_SPREAD) ** 2).softmax(0)


def tidy(logits: Tensor, keep: tuple[Tensor, Tensor]) -> Tensor:
    """Drop the specks and fill the pinholes of logits `[h, w]`, but for those at the rows and columns `keep`."""
    labels, areas = pieces(logits > 0)
    specks = (areas < SPECK * areas.max()).index_fill(0, labels[keep], False)
    logits = logits.masked_fill((logits > 0) & specks[labels], -SURE)
    labels, areas = pieces(logits <= 0)
    pinholes = (areas < PINHOLE * (logits > 0).sum()).index_fill(0, labels[keep], False)
    return logits.masked_fill((logits <= 0) & pinholes[labels], SURE)


def bounds(mask: Tensor) -> Tensor:
    """The box `[1, 4]` round a bool `[h, w]`, as x0, y0, x1, y1."""
    rows, columns = next(iter(ndimage.find_objects(mask.byte().numpy())), (slice(0, 0), slice(0, 0)))
    return torch.tensor([[columns.start, rows.start, columns.stop, rows.stop]], dtype=torch.float)


def one_piece(logits: Tensor, at: tuple[int, int] | None = None) -> Tensor:
    """The largest piece of `[h, w]`, or the one `at` a row and column, with those that a thin gap parts from it."""
    mask = logits > 0
    labels, _ = pieces(grown(mask, GAP))
    chosen = labels[at] if at else labels.flatten().bincount(mask.flatten().float()).argmax()
    return logits.masked_fill(mask & (labels != chosen), -SURE)


def grown(mask: Tensor, cells: int) -> Tensor:
    return torch.from_numpy(ndimage.maximum_filter(mask.numpy(), 2 * cells + 1))


def inside(mask: Tensor) -> Tensor:
    """A bool `[h, w]` without its outermost cells."""
    return torch.from_numpy(ndimage.minimum_filter(mask.numpy(), 3))
