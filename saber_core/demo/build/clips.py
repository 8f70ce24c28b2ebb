"""Procedural video-text pairs: one to three subjects that move over a named background or a scene."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np
import torch
from einops import rearrange
from numpy.random import Generator
from torch import Tensor

from ...model.geometry import STRIDE, latent_shape
from ...training.samples import Clip, Source, Span
from .. import text
from ..grammar import MOTIONS, Mention, Prompt
from ..stage import IN_A_SCENE, PALETTE
from .subjects import SIZE, Subject, draw_scene, draw_subject

TRAINING, UNSEEN = 0, 1
"""Random streams. Nothing drawn from the second is ever trained on."""
BACKDROPS = {
    "grass": ((125, 175, 85), (70, 130, 55)),
    "sand": ((232, 212, 165), (205, 178, 125)),
    "snow": ((205, 222, 242), (246, 249, 253)),
    "water": ((95, 190, 210), (35, 130, 165)),
    "night": ((10, 14, 44), (30, 38, 84)),
    "studio": ((128, 128, 128), (128, 128, 128)),
}
"""Top and bottom colours."""
HEADINGS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
LAYOUTS = {1: {"middle": 0.5}, 2: {"left": 0.26, "right": 0.74}, 3: {"left": 0.18, "middle": 0.5, "right": 0.82}}
SIZES = {1: (0.58, 0.88), 2: (0.44, 0.56), 3: (0.32, 0.4)}
"""A subject's width, as a share of the frame's shorter side, by how many there are."""
OPAQUE = np.array([0, 0, 0, 200]), np.array([255, 255, 255, 255])
TRAVEL = {1: 0.28, 2: 0.2, 3: 0.16}


@dataclass(frozen=True)
class Actor:
    subject: Subject
    place: str
    centre: np.ndarray
    """As shares of the frame's width and height."""
    size: float
    tilt: float = 0.0
    """In degrees, anticlockwise."""

    def paste(self, frame: np.ndarray, turn: float = 0.0, shift: Any = 0.0, zoom: float = 1.0) -> None:
        """Onto an RGB or RGBA `frame`, `shift` pixels from its place."""
        extent = np.array(frame.shape[1::-1])
        width = extent.min() * self.size * zoom
        centre, angle = extent * self.centre + shift, np.radians(self.tilt)
        reach = width / 2 * (np.cos(angle) + abs(np.sin(angle)))
        (left, top), (right, bottom) = np.clip([centre - reach, centre + reach + 1], 0, extent).astype(int)
        if left == right or top == bottom:
            return
        affine = cv2.getRotationMatrix2D((SIZE / 2, SIZE / 2), self.tilt, width / SIZE)
        affine[:, 2] += centre - SIZE / 2 - (left, top)
        sprite = cv2.warpAffine(self.subject.view(turn), affine, (right - left, bottom - top))
        # Only nearly opaque pixels, since the warp has blended the others with black.
        opaque = cv2.inRange(sprite, *OPAQUE)
        cv2.copyTo(np.ascontiguousarray(sprite[..., : frame.shape[2]]), opaque, frame[top:bottom, left:right])


@dataclass(frozen=True)
class Animation:
    actors: list[Actor]
    motion: str
    background: str
    backdrop: np.ndarray
    travel: float
    """Pixels that a moving actor covers from time 0 to time 1."""

    def render(self, time: float) -> np.ndarray:
        """`[H, W, 3]` uint8. Actors are at their places at time 0.5."""
        frame = self.backdrop.copy()
        shift = self.travel * (time - 0.5) * np.array(HEADINGS.get(self.motion, (0, 0)))
        for actor in self.actors:
            actor.paste(frame, time, shift, 0.7 + 0.4 * time if self.motion == "closer" else 1)
        return frame

    def describe(self, rng: Generator) -> Prompt:
        """As people do, a caption leaves some things unsaid."""
        several = len(self.actors) > 1
        colours, places, motion, background = rng.random(4) < (
            0.8 if several else 0.4,
            0.8 if several else 0.1,
            0.9,
            0.92,
        )
        mentions = [
            Mention(actor.subject.colour if colours else None, actor.place if places else None) for actor in self.actors
        ]
        return Prompt(mentions, self.motion if motion else None, self.background if background else None)


def draw_animation(rng: Generator, side: int) -> Animation:
    count = int(rng.choice([1, 2, 3], p=(0.55, 0.33, 0.12)))
    motion, background = draw_setting(rng)
    low, high = np.multiply(SIZES[count], IN_A_SCENE if background == "scene" else 1)
    colours = rng.permutation(list(PALETTE))
    actors = [
        Actor(
            draw_subject(rng, str(colour), two_sided=motion == "turning"),
            place,
            np.array([x, 0.5]) + rng.uniform(-1, 1, 2) * (0.06 / count, 0.06),
            rng.uniform(low, high),
        )
        for colour, (place, x) in zip(colours, LAYOUTS[count].items(), strict=False)
    ]
    behind = draw_scene(rng, side) if background == "scene" else backdrop(background, side, side)
    return Animation(actors, motion, background, behind, side * TRAVEL[count])


def draw_setting(rng: Generator) -> tuple[str, str]:
    """A motion and a background."""
    motion = MOTIONS[rng.integers(len(MOTIONS))]
    return motion, "scene" if rng.random() < 0.2 else list(BACKDROPS)[rng.integers(len(BACKDROPS))]


@cache
def backdrop(name: str, height: int, width: int) -> np.ndarray:
    return np.repeat(np.linspace(*BACKDROPS[name], height).astype(np.uint8)[:, None], width, axis=1)


class ProceduralClips:
    """`count` clips, each drawn anew from its number. The trainer gets frames and captions, never an outline."""

    def __init__(self, count: int, side: int, frames: int, codec: Any) -> None:
        self.side, self.frames, self.codec = side, frames, codec
        self.shapes = [latent_shape(side, side, frames)] * count
        self.empty_text = text.embed(Prompt([]))
        self.sources: list[Source] = []
        self.files: list[Span] = []

    def load(self, index: int) -> Clip:
        rng = np.random.default_rng([TRAINING, index])
        animation = draw_animation(rng, self.side)

        @cache
        def frame(number: int) -> np.ndarray:
            return animation.render(number / (self.frames - 1))

        keyframes = torch.from_numpy(np.stack([frame(number) for number in range(0, self.frames, STRIDE)]))
        return Clip(keyframes, text.embed(animation.describe(rng)), self.frames, frame)

    def to_latent(self, videos: Tensor) -> Tensor:
        """From `[B, T, H, W, 3]` uint8: the only frames that the codec reads."""
        latents = self.codec.encode(to_signed(videos.flatten(0, 1)))
        return rearrange(latents, "(b t) c h w -> b c t h w", b=len(videos))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "codec": None}  # Loader workers do not encode, and must not touch the GPU.


def to_signed(pictures: Tensor) -> Tensor:
    """`[B, H, W, 3]` uint8 to `[B, 3, H, W]` in -1..1."""
    return pictures.permute(0, 3, 1, 2) / 127.5 - 1
