"""Read a demo video by its pixels: where its subjects are, whose they are, and how they move."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..saber_core.demo.build.clips import BACKDROPS, HEADINGS, backdrop

LEAST_SUBJECT = 0.015
"""Of the frame."""


def background(frame: np.ndarray) -> str:
    """The named background that most pixels of the frame's rim are nearest to."""
    depth = len(frame) // 24
    rim = np.pad(np.zeros(np.subtract(frame.shape[:2], 2 * depth), bool), depth, constant_values=True)
    return min(BACKDROPS, key=lambda name: float(np.median(_distance(frame, backdrop(name, *frame.shape[:2]))[rim])))


def subjects(frame: np.ndarray) -> list[np.ndarray]:
    """A bool mask for each separate thing in front of the background, largest first."""
    differs = (_distance(frame, backdrop(background(frame), *frame.shape[:2])) > 36).astype(np.uint8)
    solid = cv2.morphologyEx(differs, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    outlines = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    masks = [cv2.drawContours(np.zeros_like(solid), [outline], 0, (1,), cv2.FILLED) > 0 for outline in outlines]
    return sorted((mask for mask in masks if mask.mean() > LEAST_SUBJECT), key=lambda mask: -int(mask.sum()))


def foreground(frame: np.ndarray) -> np.ndarray:
    return np.any([np.zeros(frame.shape[:2], bool), *subjects(frame)], axis=0)


def colours(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A soft colour histogram of unit length: the dot product of two is their likeness."""
    inner = cv2.erode(mask.astype(np.uint8), np.ones((3, 3), np.uint8))
    counts = cv2.calcHist([np.ascontiguousarray(picture[..., :3])], [0, 1, 2], inner, [32] * 3, [0, 256] * 3)
    blur = np.exp(-0.5 * (np.subtract.outer(np.arange(1, 32, 2), np.arange(32)) / 1.2) ** 2)
    return _unit(np.sqrt(np.einsum("rgb,ir,jg,kb->ijk", counts, blur, blur, blur, optimize=True)))


def pattern(picture: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`[2, N]`: a thumbnail of the subject less its mean colour, and its mirror image. Colour alone scores 0."""
    if not mask.any():
        return np.zeros((2, 12 * 12 * 3))
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    centred = (picture[..., :3] - picture[mask][:, :3].mean(axis=0)) * mask[..., None]
    small = cv2.resize(centred[top : top + height, left : left + width], (12, 12), interpolation=cv2.INTER_AREA)
    return np.stack([_unit(small), _unit(small[:, ::-1])])


def outline_iou(frame: np.ndarray, cutout: np.ndarray) -> float:
    """Of the frame's largest subject with the cut-out's alpha, once their centres and areas are matched."""
    if not (found := subjects(frame)):
        return 0.0
    made, true = found[0], cutout[..., 3] > 127
    zoom = np.sqrt(true.sum() / made.sum())
    shift = (np.argwhere(true).mean(axis=0) - zoom * np.argwhere(made).mean(axis=0))[::-1]
    moved = cv2.warpAffine(made.astype(np.float32), np.column_stack([zoom * np.eye(2), shift]), true.shape[::-1]) > 0.5
    return float((moved & true).sum() / (moved | true).sum())


class Gallery:
    """RGBA cut-outs, among which a subject in a video is looked for."""

    def __init__(self, cutouts: Sequence[np.ndarray]) -> None:
        self.colours = np.stack([colours(cutout, cutout[..., 3] > 127) for cutout in cutouts])
        self.patterns = np.stack([pattern(cutout, cutout[..., 3] > 127)[0] for cutout in cutouts])

    def likeness(self, frame: np.ndarray, columns: slice = slice(None)) -> np.ndarray:
        """By colour, to each cut-out, of what stands in those columns of the frame."""
        return self.colours @ colours(frame[:, columns], foreground(frame)[:, columns])

    def nearest(self, frame: np.ndarray, columns: slice = slice(None)) -> int:
        """-1 if nothing stands there."""
        likeness = self.likeness(frame, columns)
        return int(likeness.argmax()) if likeness.any() else -1

    def nearest_pattern(self, frame: np.ndarray) -> int:
        likeness = (pattern(frame, foreground(frame)) @ self.patterns.T).max(axis=0)
        return int(likeness.argmax()) if likeness.any() else -1


def motion(frames: np.ndarray) -> str:
    first, last = foreground(frames[0]), foreground(frames[-1])
    if not (first.any() and last.any()):
        return "none"
    shift = (np.argwhere(last).mean(axis=0) - np.argwhere(first).mean(axis=0))[::-1] / len(first)
    if np.abs(shift).max() > 0.1:
        return max(HEADINGS, key=lambda name: float(shift @ HEADINGS[name]))
    return "closer" if last.sum() > 1.5 * first.sum() else "still"


def nearest_scene(frame: np.ndarray, scenes: Sequence[np.ndarray]) -> int:
    """By the median pixel, so that a subject in front does not count. A mirrored scene is the same scene."""
    distances = [min(np.median(_distance(frame, view)) for view in (scene, scene[:, ::-1])) for scene in scenes]
    return int(np.argmin(distances))


def grey_fringe(frame: np.ndarray) -> float:
    """The share of a subject's rim, 4 pixels deep, that is near the grey which surrounds a reference."""
    mask = foreground(frame)
    rim = mask & (cv2.erode(mask.astype(np.uint8), np.ones((9, 9), np.uint8)) == 0)
    return float((_distance(frame, np.array(128))[rim] < 36).mean()) if rim.any() else 0.0


def _distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.linalg.norm(first.astype(np.float32) - second, axis=-1)


def _unit(values: np.ndarray) -> np.ndarray:
    return values.ravel() / max(float(np.linalg.norm(values)), 1e-9)
