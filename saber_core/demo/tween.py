"""The frames between two keyframes, by warping both along their optical flow."""

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

SEARCH = ((8, 4), (4, 1), (2, 1), (1, 1))
"""From coarse to fine: pixels to a cell, and cells searched each way."""
WINDOW = 7
"""Cells to the side of the square that is matched."""
SMOOTHING = 25
INERTIA = 1e-4
"""Where nothing tells one match from another, the nearest wins."""


def fill_in(keyframes: Tensor, stride: int) -> Tensor:
    """`[1+n, 3, H, W]` in -1..1 to `[1 + stride*n, 3, H, W]`."""
    if len(keyframes) == 1:
        return keyframes
    before, after = keyframes[:-1], keyframes[1:]
    flow = optical_flow(before, after)
    times = [step / stride for step in range(1, stride)]
    between = [torch.lerp(_sample(before, -t * flow), _sample(after, (1 - t) * flow), t) for t in times]
    return torch.cat([rearrange([before, *between], "step n c h w -> (n step) c h w"), keyframes[-1:]])


def optical_flow(before: Tensor, after: Tensor) -> Tensor:
    """`[B, 2, H, W]`: the x and y travelled by what passes each pixel halfway between the two pictures."""
    flow = torch.zeros_like(before[:, :2])
    for cell, reach in SEARCH:
        first, second = (F.avg_pool2d(x, cell) for x in (_sample(before, -flow / 2), _sample(after, flow / 2)))
        steps = torch.arange(-reach, reach + 1)
        moves = torch.cartesian_prod(steps, steps).to(before)[:, :, None, None]
        costs = [_mismatch(first, second, move) + INERTIA * move.norm() for move in moves]
        best = moves[torch.cat(costs, dim=1).argmin(1), :, 0, 0]
        flow = flow + cell * F.interpolate(rearrange(best, "b h w xy -> b xy h w"), scale_factor=cell)
    # Where nothing matches, as on a turning subject, neighbours disagree, and would tear the picture into blocks.
    return _blurred(flow, SMOOTHING)


def _mismatch(first: Tensor, second: Tensor, move: Tensor) -> Tensor:
    return _blurred((_sample(first, -move / 2) - _sample(second, move / 2)).abs().mean(1, keepdim=True), WINDOW)


def _blurred(pictures: Tensor, side: int) -> Tensor:
    for rows, columns in ((1, side), (side, 1)):
        padded = F.pad(pictures, (columns // 2, columns // 2, rows // 2, rows // 2), "replicate")
        pictures = F.avg_pool2d(padded, (rows, columns), stride=1)
    return pictures


def _sample(pictures: Tensor, offsets: Tensor) -> Tensor:
    """Each pixel as found `offsets` `[..., 2, H, W]` away from it."""
    count, _, height, width = pictures.shape
    places = torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy")).to(pictures)
    grid = (places + offsets + 0.5).expand(count, -1, -1, -1).movedim(1, -1) / pictures.new_tensor([width, height])
    return F.grid_sample(pictures, 2 * grid - 1, padding_mode="border", align_corners=False)
