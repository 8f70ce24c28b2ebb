"""Random reference masks.

Every shape is a radius for each direction from a centre inside the frame. Such a shape stays in one piece when the
frame cuts it, and its area is known before it is drawn, so meeting an area ratio takes no search.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.random import Generator

DIRECTIONS = np.linspace(0, 2 * np.pi, 128, endpoint=False)
AREA_RANGES = ((0.0, 0.1), (0.1, 0.5), (0.5, 1.0))
AREA_CHANCES = (0.1, 0.8, 0.1)
SUBPIXEL_BITS = 4

Shape = Callable[[Generator, np.ndarray], np.ndarray]
"""Gives the radius, at any scale, for each angle."""


def ellipse(rng: Generator, angles: np.ndarray) -> np.ndarray:
    return _lame_curve(rng, angles, 2.0)


def superellipse(rng: Generator, angles: np.ndarray) -> np.ndarray:
    return _lame_curve(rng, angles, rng.uniform(1.0, 6.0))


def fourier(rng: Generator, angles: np.ndarray) -> np.ndarray:
    return np.exp(_waves(rng, angles, np.arange(2, 8), 0.45))


def convex_polygon(rng: Generator, angles: np.ndarray) -> np.ndarray:
    """Corners on an ellipse."""
    corners = _corner_angles(rng, int(rng.integers(4, 9)))
    return _polygon(angles, corners, ellipse(rng, corners))


def concave_polygon(rng: Generator, angles: np.ndarray) -> np.ndarray:
    """Every other corner lies inside the line between its neighbours."""
    corners = _corner_angles(rng, 2 * int(rng.integers(3, 8)))
    radii = rng.uniform(0.8, 1.2, len(corners))
    radii[::2] = _polygon(corners[::2], corners[1::2], radii[1::2]) * rng.uniform(0.5, 0.85, len(corners) // 2)
    return _polygon(angles, corners, radii)


def rectangle(rng: Generator, angles: np.ndarray) -> np.ndarray:
    """Upright, with rough edges. `draw_outline` centres it."""
    aspect = np.exp(rng.uniform(-0.6, 0.6))
    straight = 1 / np.maximum(np.abs(np.cos(angles)) / aspect, np.abs(np.sin(angles)))
    return straight * (1 + _waves(rng, angles, np.arange(8, 32, 3), 0.12))


SHAPES: dict[str, Shape] = {
    shape.__name__: shape for shape in (ellipse, superellipse, fourier, convex_polygon, concave_polygon, rectangle)
}


def draw_area_ratio(rng: Generator) -> float:
    low, high = AREA_RANGES[int(np.searchsorted(np.cumsum(AREA_CHANCES[:-1]), rng.random()))]
    return rng.uniform(low, high)


def draw_outline(rng: Generator, width: int, height: int, shapes: Sequence[str], area_ratio: float) -> np.ndarray:
    """`[N, 2]` corners `(x, y)` of a random shape that lies in the frame and covers `area_ratio` of it."""
    shape = SHAPES[shapes[int(rng.integers(len(shapes)))]]
    size = np.array([width, height])
    centre = size * (0.5 if shape is rectangle else rng.uniform(0.15, 0.85, 2))
    to_corners = size * np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) - centre
    angles = np.sort(np.append(DIRECTIONS, np.arctan2(to_corners[:, 1], to_corners[:, 0]) % (2 * np.pi)))
    rays = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    to_frame = (np.where(rays > 0, size - centre, centre) / np.maximum(np.abs(rays), 1e-12)).min(axis=1)

    radii = shape(rng, angles)
    scale = _scale_for_share(angles, radii, to_frame, area_ratio)
    return centre + rays * np.minimum(scale * radii, to_frame)[:, None]


def rasterise(outline: np.ndarray, width: int, height: int) -> np.ndarray:
    """`[H, W]` uint8, 255 inside. OpenCV counts from pixel centres, the outline from the frame's corner."""
    corners = (np.clip(outline - 0.5, 0, (width - 1, height - 1)) * 2**SUBPIXEL_BITS).round().astype(np.int32)
    return cv2.fillPoly(np.zeros((height, width), np.uint8), [corners], (255,), shift=SUBPIXEL_BITS)


def _scale_for_share(angles: np.ndarray, radii: np.ndarray, to_frame: np.ndarray, share: float) -> float:
    """The area is a sum of triangles between neighbouring rays. It bends only where a ray reaches the frame."""
    scales = np.append(0, np.sort(to_frame / radii))
    reach = np.minimum(scales[:, None] * radii, to_frame)
    areas = (reach * np.roll(reach, -1, axis=1)) @ np.sin(np.roll(angles, -1) - angles)
    return float(np.sqrt(np.interp(share * areas[-1], areas, scales**2)))


def _lame_curve(rng: Generator, angles: np.ndarray, power: float) -> np.ndarray:
    turned, aspect = angles - rng.uniform(0, np.pi), rng.uniform(1.0, 2.5)
    return (np.abs(np.cos(turned) / aspect) ** power + np.abs(np.sin(turned)) ** power) ** (-1 / power)


def _waves(rng: Generator, angles: np.ndarray, harmonics: np.ndarray, strength: float) -> np.ndarray:
    amplitudes = strength * rng.uniform(-1, 1, len(harmonics)) / harmonics
    return amplitudes @ np.cos(harmonics[:, None] * angles + rng.uniform(0, 2 * np.pi, (len(harmonics), 1)))


def _corner_angles(rng: Generator, count: int) -> np.ndarray:
    """Uneven, but always less than half a turn apart, which keeps the centre inside."""
    return np.sort((np.arange(count) + rng.uniform(-0.3, 0.3, count) + rng.random()) % count) * 2 * np.pi / count


def _polygon(angles: np.ndarray, corners: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Where each ray meets the straight edge between the two corners it passes."""
    after = np.searchsorted(corners, angles) % len(corners)
    start, end = corners[after - 1], corners[after]
    return np.sin(end - start) / (np.sin(end - angles) / radii[after - 1] + np.sin(angles - start) / radii[after])
