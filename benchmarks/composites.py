"""Seeded pictures whose subjects' masks are known: one thing on a backdrop, or a character sheet."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

from ..saber_core.demo.build.subjects import draw_figure
from ..saber_core.launch.paths import PACK

SHARES = (0.005, 0.6)
"""The least and the most of the frame that a subject takes."""
FRAMES = ((1024, 768), (768, 1024), (1024, 576), (896, 896))
BRICKS, GRAVEL = 6, 7
"""Tiles of the demo's photos.jpg."""


@dataclass(frozen=True)
class Composite:
    picture: Image.Image
    masks: list[np.ndarray]
    """`[H, W]` bool, in reading order"""
    kind: str


def photo(seed: int) -> Composite:
    """One subject, anywhere in the frame. Its share of the frame is log-uniform, as far as its shape fits."""
    rng = np.random.default_rng([seed, 0])
    width, height = FRAMES[rng.integers(len(FRAMES))]
    kind = list(BACKDROPS)[seed % len(BACKDROPS)]
    picture, thing = BACKDROPS[kind](rng, (width, height)), _thing(rng)
    share = np.exp(rng.uniform(*np.log(SHARES)))
    zoom = np.sqrt(share * width * height / _mask(thing).sum())
    thing = ImageOps.scale(thing, min(zoom, 0.98 * width / thing.width, 0.98 * height / thing.height))
    mask = _put(picture, thing, int(rng.integers(width - thing.width)), int(rng.integers(height - thing.height)))
    grainy = np.array(picture) + rng.normal(0, 2, (height, width, 3))
    return Composite(Image.fromarray(grainy.clip(0, 255).astype(np.uint8)), [mask], f"{kind}, {mask.mean():.1%}")


def sheet(seed: int) -> Composite:
    """Two to five figures in a row, with some of: a gradient, a ground line, guide lines and labels."""
    rng = np.random.default_rng([seed, 1])
    count, cell, height = int(rng.integers(2, 6)), int(rng.integers(300, 400)), int(rng.integers(520, 680))
    extras = ["gradient", "ground", "guides", "labels"]
    extras = [name for place, name in enumerate(extras) if place == seed % 4 or rng.random() < 0.35]
    paper, size = rng.uniform(190, 240) + rng.uniform(-15, 15, 3), (count * cell, height)
    picture = _gradient(
        paper, paper * (rng.uniform(0.55, 0.85) if "gradient" in extras else 1), size, rng.random() < 0.7
    )
    draw, ground, ink = ImageDraw.Draw(picture), int(0.85 * height), (int(rng.integers(20, 130)),) * 3
    if "ground" in extras:
        draw.line(
            (int(rng.integers(40)), ground, size[0] - int(rng.integers(40)), ground), ink, int(rng.integers(2, 7))
        )
    if "guides" in extras:
        for y in np.linspace(0.16 * height, ground, rng.integers(3, 8)):
            draw.line((0, y, size[0], y), (90, 130, 200), int(rng.integers(1, 3)))
    if "labels" in extras:
        font = ImageFont.load_default(int(rng.integers(20, 40)))
        draw.text((size[0] / 2, 0.06 * height), "CHARACTER MODEL SHEET", ink, font, "mm")
        for place, word in zip(range(count), ("FRONT", "SIDE", "BACK", "THREE QUARTER", "POSE"), strict=False):
            draw.text(((place + 0.5) * cell, 0.93 * height), word, ink, font, "mm")
    masks = []
    for place in range(count):
        thing = ImageOps.contain(_thing(rng), (int(0.85 * cell), int(0.7 * height)))
        masks.append(_put(picture, thing, place * cell + (cell - thing.width) // 2, ground - thing.height))
    return Composite(picture, masks, " and ".join(extras))


def _thing(rng: Generator) -> Image.Image:
    """The sample robot in other colours, or one of the demo's made-up figures."""
    if rng.random() < 0.4:
        robot = Image.open(PACK / f"samples/saber_robot_{rng.choice(['front', 'back'])}.png")
        thing = Image.fromarray(np.array(robot)[..., [*rng.permutation(3), 3]])
    else:
        thing = ImageOps.scale(Image.fromarray(draw_figure(rng).view()), 4)
        thing.putalpha(
            thing.getchannel("A").filter(ImageFilter.GaussianBlur(3)).point(lambda level: 255 * (level > 127))
        )
    return thing.crop(thing.getbbox())


def _mask(thing: Image.Image) -> np.ndarray:
    return np.array(thing.getchannel("A")) > 127


def _put(picture: Image.Image, thing: Image.Image, left: int, top: int) -> np.ndarray:
    picture.paste(thing, (left, top), thing)
    mask = np.zeros(picture.size[::-1], bool)
    mask[top : top + thing.height, left : left + thing.width] = _mask(thing)
    return mask


def _colour(rng: Generator) -> np.ndarray:
    return rng.uniform(70, 200) + rng.uniform(-45, 45, 3)


def _gradient(start: np.ndarray, end: np.ndarray, size: tuple[int, int], downwards: bool = True) -> Image.Image:
    ramp = np.linspace(start, end, 256).clip(0, 255).astype(np.uint8)
    return Image.fromarray(ramp[:, None] if downwards else ramp[None]).resize(size)


def _tinted(grey: Image.Image, rng: Generator) -> Image.Image:
    colour = _colour(rng)
    return ImageOps.colorize(grey, tuple((0.4 * colour).astype(int)), tuple((1.04 * colour).astype(int)))


def _tile(number: int, rng: Generator, size: tuple[int, int]) -> Image.Image:
    strip = Image.open(PACK / "saber_core/demo/build/photos.jpg").convert("L")
    tile = np.hsplit(np.array(strip), strip.width // strip.height)[number]
    repeated = np.pad(tile, (0, int(rng.integers(2 * len(tile)))), mode="symmetric")
    return _tinted(ImageOps.fit(Image.fromarray(repeated), size), rng)


def _grass(rng: Generator, size: tuple[int, int]) -> Image.Image:
    blades = np.full(size[::-1], 90, np.uint8)
    for x, y, dx, dy, level in rng.integers((0, 0, -14, -30, 30), (*size, 14, -5, 230), (12_000, 5)).tolist():
        cv2.line(blades, (x, y), (x + dx, y + dy), (level,), 2, cv2.LINE_AA)
    return _tinted(Image.fromarray(blades), rng)


def _horizon(rng: Generator, size: tuple[int, int]) -> Image.Image:
    picture = _grass(rng, size) if rng.random() < 0.5 else _tile(GRAVEL, rng, size)
    picture.paste(_gradient(_colour(rng) + 30, _colour(rng) + 50, (size[0], int(size[1] * rng.uniform(0.3, 0.7)))))
    return picture


def _out_of_focus(rng: Generator, size: tuple[int, int]) -> Image.Image:
    sample = Image.open(PACK / f"samples/saber_{rng.choice(['launch_pad', 'coffee', 'cat'])}.jpg")
    return ImageOps.fit(sample, size).filter(ImageFilter.GaussianBlur(rng.uniform(30, 60)))


BACKDROPS = {
    "grass": _grass,
    "gravel": lambda rng, size: _tile(GRAVEL, rng, size),
    "bricks": lambda rng, size: _tile(BRICKS, rng, size),
    "a studio": lambda rng, size: _gradient(_colour(rng) + 40, _colour(rng), size),
    "a horizon": _horizon,
    "out of focus": _out_of_focus,
}
