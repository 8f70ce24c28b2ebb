"""Turn a video frame into a reference: mask it, and move frame and mask by one random affine map."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..model.family import GREY
from .masks import SHAPES, draw_area_ratio, draw_outline, rasterise

MAX_ANGLE = np.radians(10)
"""Of rotation and of shear."""
MIN_SCALE, MAX_SCALE = 0.8, 2.0


@dataclass(frozen=True)
class Masking:
    shapes: Sequence[str] = tuple(SHAPES)
    area_ratio: float | None = None
    """None draws it from the paper's three ranges."""
    augment: bool = True
    mirror: float = 0.5


def masked_reference(rng: Generator, frame: np.ndarray, masking: Masking) -> np.ndarray:
    """`[H, W, 3]` uint8 to `[H, W, 4]`, whose alpha is the mask. Colour outside the mask is for the caller to fill."""
    height, width = frame.shape[:2]
    ratio = draw_area_ratio(rng) if masking.area_ratio is None else masking.area_ratio
    outline = draw_outline(rng, width, height, masking.shapes, ratio)
    affine = draw_affine(rng, outline, width, height, masking.mirror) if masking.augment else np.eye(2, 3)
    return move(frame, outline, affine)


def draw_affine(rng: Generator, outline: np.ndarray, width: int, height: int, mirror: float = 0.5) -> np.ndarray:
    """A `[2, 3]` map that keeps all of `outline` inside the frame."""
    size = np.array([width, height])
    rotation, shear = rng.uniform(-MAX_ANGLE, MAX_ANGLE, 2)
    flip = np.diag([1 if rng.random() < 1 - mirror else -1, 1])
    while True:
        cos, sin = np.cos(rotation), np.sin(rotation)
        linear = np.array([[cos, -sin], [sin, cos]]) @ np.array([[1, np.tan(shear)], [0, 1]]) @ flip
        turned = linear @ outline.T
        low, high = turned.min(axis=1), turned.max(axis=1)
        largest = (size / np.maximum(high - low, 1e-6)).min()
        if largest >= MIN_SCALE:
            break
        # A mask that nearly fills the frame has no room to turn this far.
        rotation, shear = rotation / 2, shear / 2
    scale = rng.uniform(MIN_SCALE, min(MAX_SCALE, largest))
    shift = rng.random(2) * (size - scale * (high - low)) - scale * low
    return np.column_stack([scale * linear, shift])


def move(frame: np.ndarray, outline: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """The outline is moved as points and drawn once, and only its bounding box of the frame is resampled."""
    height, width = frame.shape[:2]
    linear, shift = affine[:, :2], affine[:, 2]
    mask = rasterise(outline @ linear.T + shift, width, height)
    left, top, columns, rows = cv2.boundingRect(mask)
    between_centres = np.column_stack([linear, shift + linear.sum(axis=1) / 2 - 0.5 - (left, top)])
    moved = cv2.warpAffine(frame, between_centres, (columns, rows), borderMode=cv2.BORDER_REPLICATE)

    reference = np.zeros((height, width, 4), np.uint8)
    box = slice(top, top + rows), slice(left, left + columns)
    reference[box] = cv2.merge([moved, mask[box]])
    return reference


def greyed(pictures: Tensor) -> Tensor:
    """`[R, H, W, 4]` uint8 to `[R, H, W, 3]` in 0..1, grey outside the mask."""
    return torch.where(pictures[..., 3:] > 0, pictures[..., :3] / 255, GREY)
