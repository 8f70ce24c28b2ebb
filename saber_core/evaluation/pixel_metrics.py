"""Scores that need no network. Frames are uint8 `[T, H, W, 3]`; a reference is uint8 `[h, w, 4]` of any size."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np
import torch

from ..references.fit import cropped, fit, resized, to_bytes

# Flow and edges are measured with the longer side at these sizes, so that resolution does not change a score.
FLOW_SIDE = 256
EDGE_SIDE = 96
FASTEST_SHARE = 0.05
CHANGED_LEVELS, CHANGED_SHARE = 24, 0.002
"""A video moves if this share of a frame differs from the first by this many of 255 levels."""


def motion(frames: np.ndarray) -> float:
    """How far the fastest twentieth of the picture moves in a frame, in percent of the longer side."""
    speeds = [np.hypot(flow[..., 0], flow[..., 1]).ravel() for _, _, flow in _flows(frames)]
    fastest = [speed[speed >= np.quantile(speed, 1 - FASTEST_SHARE)].mean() for speed in speeds]
    return float(np.mean(fastest)) * 100 / FLOW_SIDE if fastest else 0.0


def flicker(frames: np.ndarray) -> float:
    """The mean change from frame to frame that motion does not explain, in percent of the range from black to white."""
    errors = []
    for before, after, flow in _flows(frames):
        grid = np.indices(flow.shape[:2], np.float32)[::-1].transpose(1, 2, 0)
        target = grid + flow
        # What leaves the picture has nothing to be compared with.
        inside = cv2.inRange(target, np.zeros(2), grid[-1, -1].astype(float))
        undone = cv2.remap(after, target[..., 0], target[..., 1], cv2.INTER_LINEAR)
        errors.append(np.mean(cv2.mean(cv2.absdiff(before, undone), inside)[:3]))
    return float(np.mean(errors)) * 100 / 255 if errors else 0.0


def is_frozen(frames: np.ndarray) -> bool:
    """Whether no frame differs from the first, but for compression and a change of brightness. Slow motion adds up."""
    first, *later = (cv2.GaussianBlur(_resize(frame, FLOW_SIDE), (0, 0), 1).astype(np.int16) for frame in frames)
    changes = (frame - first for frame in later)
    shares = ((np.abs(change - np.median(change)).max(-1) > CHANGED_LEVELS).mean() for change in changes)
    return all(share < CHANGED_SHARE for share in shares)


def copy_paste(frames: np.ndarray, reference_rgba: np.ndarray, place: Sequence[float] | None = None) -> float:
    """From 0 to 1: whether some frame shows the reference at the very place, size and pose it has on the canvas.

    Pasting the reference over such a frame would change nothing, so the frame's edges are compared with the pasted
    frame's. Edges rather than colours, or a plain subject would match itself wherever it overlapped.
    `place` is the subject's box, in shares of the canvas. Without it, the whole reference is fitted to the canvas.
    """
    height, width = frames.shape[1:3]
    reference = torch.tensor(reference_rgba) / 255
    canvas = to_bytes(fit(reference, width, height) if place is None else _placed(reference, place, width, height))
    subject = canvas[..., 3:] > 0
    weight = _resize(subject.astype(np.float32), EDGE_SIDE)[..., None]
    best = 0.0
    for frame in frames:
        seen, pasted = _edges(frame) * weight, _edges(np.where(subject, canvas[..., :3], frame)) * weight
        if energy := np.sum(seen**2) + np.sum(pasted**2):
            best = max(best, float(2 * np.sum(seen * pasted) / energy))
    return best


def _placed(reference: torch.Tensor, place: Sequence[float], width: int, height: int) -> torch.Tensor:
    left, top = (min(round(share * side), side - 1) for share, side in zip(place, (width, height), strict=False))
    right, bottom = max(left + 1, round(place[2] * width)), max(top + 1, round(place[3] * height))
    canvas = torch.zeros(height, width, 4)
    canvas[top:bottom, left:right] = resized(cropped(reference), right - left, bottom - top)
    return canvas


def _resize(image: np.ndarray, side: int) -> np.ndarray:
    zoom = side / max(image.shape[:2])
    # Optical flow needs a few pixels each way, however thin the video.
    size = [max(16, round(pixels * zoom)) for pixels in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)


def _flows(frames: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each frame, the next, and the `[h, w, 2]` flow from one to the other."""
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    for before, after in pairwise(_resize(frame, FLOW_SIDE) for frame in frames):
        first, second = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (before, after))
        yield before, after, solver.calc(first, second, np.empty(0))


def _edges(frame: np.ndarray) -> np.ndarray:
    """`[2, h, w, 3]` gradients, smoothed so that a codec's blur still matches."""
    smooth = cv2.GaussianBlur(_resize(frame, EDGE_SIDE).astype(np.float32), (0, 0), 0.8)
    return np.stack([cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)])
