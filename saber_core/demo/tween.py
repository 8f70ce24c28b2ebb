"""The frames between two keyframes, by warping both along their optical flow."""

from itertools import pairwise

import cv2
import numpy as np
import torch
from torch import Tensor

SMALLEST_FLOW_SIDE = 32


def fill_in(keyframes: Tensor, stride: int) -> Tensor:
    """`[1+n, 3, H, W]` in -1..1 to `[1 + stride*n, 3, H, W]`."""
    pictures = keyframes.detach().permute(0, 2, 3, 1).float().cpu().contiguous().numpy()
    frames = [pictures[0]]
    for before, after in pairwise(pictures):
        forward, backward = optical_flow(before, after), optical_flow(after, before)
        for step in range(1, stride):
            t = step / stride
            frames.append((1 - t) * _carry(before, forward, t) + t * _carry(after, backward, 1 - t))
        frames.append(after)
    return torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2).to(keyframes)


def optical_flow(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """`[H, W, 2]`: where each pixel of `source` went."""
    height, width = source.shape[:2]
    margin = ((0, max(0, SMALLEST_FLOW_SIDE - height)), (0, max(0, SMALLEST_FLOW_SIDE - width)))
    # The colour direction in which the two differ most: a red subject on grass may be invisible in grey.
    change = (target - source).reshape(-1, 3)
    axis = np.linalg.eigh(change.T @ change)[1][:, -1]
    axis /= np.abs(axis).sum()
    first, second = (np.pad((p @ axis + 1) * 127.5, margin, mode="edge").astype(np.uint8) for p in (source, target))
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    return matcher.calc(first, second, np.empty(0))[:height, :width]


def _carry(picture: np.ndarray, flow: np.ndarray, share: float) -> np.ndarray:
    """`picture` moved `share` of the way along `flow`."""
    grid = np.indices(picture.shape[:2], dtype=np.float32)[::-1].transpose(1, 2, 0)
    origin = grid - share * flow
    # The flow is known where a pixel starts, not where it lands, so look it up again from the first guess.
    origin = grid - share * _sample(np.ascontiguousarray(flow), origin)
    return _sample(picture, origin)


def _sample(picture: np.ndarray, places: np.ndarray) -> np.ndarray:
    return cv2.remap(picture, places[..., 0], places[..., 1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
