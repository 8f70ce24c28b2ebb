"""Procedural subjects and scenes, varied enough that the model has to look at its references."""

import colorsys
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from ...training.masks import SHAPES, rasterise
from ..stage import PALETTE

SIZE = 112
"""Of a subject's texture."""
ANGLES = np.linspace(0, 2 * np.pi, 96, endpoint=False)
RAYS = np.stack([np.cos(ANGLES), np.sin(ANGLES)], axis=1)

Colour = tuple[float, ...]


@dataclass(frozen=True)
class Subject:
    colour: str
    """The main colour of its front."""
    outline: np.ndarray
    """`[SIZE, SIZE]` uint8"""
    skin: np.ndarray
    """`[SIZE, SIZE, 3]` front or, for one that can turn, `[SIZE, 2 * SIZE, 3]` front and back"""

    def view(self, turn: float = 0.0) -> np.ndarray:
        """`[SIZE, SIZE, 4]`, from the front at 0 to the back at 1, and on to the front again."""
        start = round(turn * (self.skin.shape[1] - SIZE))
        return cv2.merge([self.skin.take(range(start, start + SIZE), axis=1, mode="wrap"), self.outline])


def draw_subject(rng: Generator, colour: str | None = None, two_sided: bool = False) -> Subject:
    names = list(PALETTE)
    front, back = colour or names[rng.integers(len(names))], names[rng.integers(len(names))]
    sides = [_texture(rng, _near(rng, name)) for name in (front, back)[: 1 + two_sided]]
    return Subject(front, _outline(rng), np.hstack(sides))


def draw_figure(rng: Generator, colour: str | None = None, two_sided: bool = False) -> Subject:
    """As `draw_subject`, but half of the outlines are narrow, flat or limbed, as those of real things are."""
    subject, kind = draw_subject(rng, colour, two_sided), rng.random()
    if kind < 0.5:
        return subject
    return replace(subject, outline=_limbed(rng) if kind < 0.75 else _squeezed(rng, subject.outline))


def draw_upright(rng: Generator) -> Subject:
    """As `draw_figure`, but the outline's right half mirrors its left, and mostly the skin's does too."""
    subject = draw_figure(rng)
    skin = _mirrored(subject.skin) if rng.random() < 0.7 else subject.skin
    return Subject(subject.colour, _mirrored(subject.outline), skin)


def draw_scene(rng: Generator, side: int) -> np.ndarray:
    """`[side, side, 3]`: a sky over ground with things standing on it, or a soft picture of anything."""
    if rng.random() < 0.35:
        picture = cv2.GaussianBlur(_texture(rng, _any_colour(rng)), (0, 0), rng.uniform(0.6, 2.0))
        return cv2.resize(picture, (side, side))
    horizon = int(SIZE * rng.uniform(0.4, 0.9))
    sky, ground = np.array(_any_colour(rng)), np.array(_any_colour(rng))
    rows = [np.linspace(sky, (sky + _any_colour(rng)) / 2, horizon), np.linspace(ground, ground * 0.6, SIZE - horizon)]
    picture = np.repeat(np.concatenate(rows).astype(np.uint8)[:, None], SIZE, axis=1)
    for _ in range(rng.integers(7)):
        x, width, height = (int(value) for value in rng.integers((0, 1, 4), (SIZE, 9, horizon)))
        cv2.rectangle(picture, (x - width, horizon - height), (x + width, horizon + 3), _any_colour(rng), cv2.FILLED)
    return cv2.resize(_shade(picture, _photo(rng), rng.uniform(0, 0.5)), (side, side))


def _outline(rng: Generator) -> np.ndarray:
    """One shape, or a body with a head or with limbs."""
    kind = rng.random()
    parts: list[tuple[Any, Any]] = [((0.5, 0.5), (0.5, 0.5))]
    if kind < 0.25:
        parts = [((0.5, 0.68), (rng.uniform(0.3, 0.5), 0.32)), ((rng.uniform(0.4, 0.6), 0.24), (0.24, 0.24))]
    elif kind < 0.45:
        limbs = [(0.5 + 0.3 * RAYS[rng.integers(len(RAYS))], rng.uniform(0.12, 0.2, 2)) for _ in range(3)]
        parts = [((0.5, 0.5), (0.4, 0.4)), *limbs]
    mask = np.zeros((SIZE, SIZE), np.uint8)
    for centre, reach in parts:
        shape = list(SHAPES.values())[rng.choice(len(SHAPES), p=(0.25, 0.25, 0.25, 0.1, 0.05, 0.1))]
        corners = RAYS * shape(rng, ANGLES)[:, None]
        extent = np.abs(corners).max(axis=0)
        corners /= extent**0.75 * extent.max() ** 0.25
        mask |= rasterise((centre + corners * reach) * SIZE, SIZE, SIZE)
    return mask


def _mirrored(picture: np.ndarray) -> np.ndarray:
    left = picture[:, : SIZE // 2]
    return np.hstack([left, left[:, ::-1]])


def _squeezed(rng: Generator, outline: np.ndarray) -> np.ndarray:
    width = int(SIZE * rng.uniform(0.35, 0.8))
    narrow = np.zeros_like(outline)
    narrow[:, (SIZE - width) // 2 :][:, :width] = cv2.resize(outline, (width, SIZE), interpolation=cv2.INTER_NEAREST)
    return narrow if rng.random() < 0.6 else np.ascontiguousarray(narrow.T)


def _limbed(rng: Generator) -> np.ndarray:
    """A trunk with a head, two legs and two arms."""
    mask = np.zeros((SIZE, SIZE), np.uint8)
    middle = SIZE // 2
    half_width, head, limb, hips = (int(value) for value in rng.integers((14, 12, 9, 66), (34, 23, 20, 90)))
    cv2.rectangle(mask, (middle - half_width, 2 * head), (middle + half_width, hips), (255,), cv2.FILLED)
    cv2.ellipse(mask, (middle, head + 1), (int(head * rng.uniform(0.8, 1.4)), head + 2), 0, 0, 360, (255,), cv2.FILLED)
    for side in (-1, 1):
        hip, shoulder = middle + side * (half_width - limb // 2), (middle + side * half_width, 2 * head + limb // 2)
        cv2.line(mask, (hip, hips), (hip + side * int(rng.integers(12)), SIZE - limb // 2), (255,), limb)
        hand = (shoulder[0] + side * int(rng.integers(4, 52 - half_width)), shoulder[1] + int(rng.integers(-15, 45)))
        cv2.line(mask, shoulder, hand, (255,), limb)
    return mask if rng.random() < 0.8 else np.ascontiguousarray(mask.T)


def _texture(rng: Generator, main: Colour) -> np.ndarray:
    """`[SIZE, SIZE, 3]` in mostly the `main` colour: a tinted photo crop or a pattern, under a scatter of parts."""
    accents = [_any_colour(rng) for _ in range(3)]
    kind = rng.random()
    if kind < 0.35:
        stops = np.array([np.multiply(accents[0], 0.3), main, main, np.add(accents[1], 255) / 2])
        table = np.stack([np.interp(np.arange(256), (0, 90, 165, 255), channel) for channel in stops.T], axis=1)
        picture = cv2.applyColorMap(_photo(rng), table.astype(np.uint8)[:, None])
    else:
        picture = cv2.rectangle(np.empty((SIZE, SIZE, 3), np.uint8), (0, 0), (SIZE, SIZE), main, cv2.FILLED)
    if kind > 0.88:
        gap, slant = int(rng.integers(16, 40)), int(rng.integers(-SIZE, SIZE))
        for y in range(-SIZE, 2 * SIZE, gap):
            cv2.line(picture, (0, y), (SIZE, y + slant), accents[0], gap // 4)
    if rng.random() < 0.35:
        _draw_part(rng, picture, rng.uniform(28, 44), accents[2])
    for reach in np.sort(np.exp(rng.uniform(np.log(3), np.log(30), rng.integers(3, 14))))[::-1]:
        _draw_part(rng, picture, reach, accents[rng.integers(3)] if rng.random() < 0.7 else _darker(rng, main))
    if rng.random() < 0.3:
        picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.7, 2.0))
    if rng.random() < 0.5:
        picture = _shade(picture, _photo(rng), rng.uniform(0.1, 0.7))
    light = cv2.resize(rng.integers(256, size=(4, 4), dtype=np.uint8), (SIZE, SIZE), interpolation=cv2.INTER_CUBIC)
    return _shade(picture, light, rng.uniform(0, 0.4))


def _draw_part(rng: Generator, picture: np.ndarray, reach: float, colour: Colour) -> None:
    x, y = (int(value) for value in rng.uniform(0.15, 0.85, 2) * SIZE)
    a, b, kind = int(reach), max(1, int(reach * rng.uniform(0.4, 1))), rng.random()
    if kind < 0.5:
        cv2.ellipse(picture, (x, y), (a, b), rng.uniform(0, 180), 0, 360, colour, cv2.FILLED)
    elif kind < 0.62:
        cv2.ellipse(picture, (x, y), (a, b), rng.uniform(0, 180), 0, 360, colour, 2 + a // 6)
    elif kind < 0.74:
        for eye in (x - a - 6, x + a + 6):
            cv2.circle(picture, (eye, y), min(b, 10), colour, cv2.FILLED)
    elif kind < 0.88:
        cv2.rectangle(picture, (x - a, y - b), (x + a, y + b), colour, cv2.FILLED)
    else:
        dx, dy = (int(value) for value in 2 * reach * RAYS[rng.integers(len(RAYS))])
        cv2.line(picture, (x - dx, y - dy), (x + dx, y + dy), colour, 2 + b // 4)


def _shade(picture: np.ndarray, light: np.ndarray, strength: float) -> np.ndarray:
    gain = cv2.convertScaleAbs(light, alpha=strength, beta=128 * (1 - strength))
    return cv2.multiply(picture, cv2.merge([gain] * 3), scale=1 / 128)


def _photo(rng: Generator) -> np.ndarray:
    """`[SIZE, SIZE]` grey: a turned crop of one of the bundled photos, stretched to full contrast."""
    photos = _photos()
    photo = photos[rng.integers(len(photos))]
    centre = rng.uniform(0.25, 0.75, 2) * len(photo)
    affine = cv2.getRotationMatrix2D(tuple(centre), rng.uniform(0, 360), rng.uniform(0.7, 2.2))
    affine[:, 2] = affine[:, 2] + SIZE / 2 - centre
    return cv2.equalizeHist(cv2.warpAffine(photo, affine, (SIZE, SIZE), borderMode=cv2.BORDER_REFLECT))


@cache
def _photos() -> list[np.ndarray]:
    strip = cv2.imdecode(np.fromfile(Path(__file__).with_name("photos.jpg"), np.uint8), cv2.IMREAD_GRAYSCALE)
    assert strip is not None
    strip = cv2.GaussianBlur(strip, (0, 0), 1.0)
    return [np.ascontiguousarray(photo) for photo in np.hsplit(strip, strip.shape[1] // len(strip))]


def _near(rng: Generator, name: str) -> Colour:
    colour = PALETTE[name] * rng.uniform(0.8, 1.12, 1) + rng.normal(0, 14, 3)
    return tuple(np.clip(colour + 0.5 * rng.random() ** 2 * (_any_colour(rng) - colour), 0, 255))


def _darker(rng: Generator, colour: Colour) -> Colour:
    return tuple(np.multiply(colour, rng.uniform(0.3, 0.8)))


def _any_colour(rng: Generator) -> Colour:
    """Warm, muted and near-grey colours are common, as they are in photos."""
    hue, saturation, value, kind = rng.random(4)
    if kind < 0.3:
        hue, saturation = 0.02 + 0.1 * hue, 0.15 + 0.6 * saturation
    elif kind < 0.55:
        saturation, value = 0.15 * saturation, 0.5 - 0.5 * np.cos(np.pi * value)
    return tuple(255 * channel for channel in colorsys.hsv_to_rgb(hue, saturation, value**0.7))
