"""Clips for the demo's second stage, whose references are the subjects' own cut-outs.

This departs from the paper: a random mask never tells so small a model where a subject ends. Subjects also move by
whole latent cells, and mostly appear where their references stand, so that detail can be carried over by copying.
"""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ...model.geometry import CELL, STRIDE, TOKEN, latent_shape, video_size
from ...training.config import TrainConfig
from ...training.samples import Clip
from .. import text
from ..grammar import Mention
from ..settings import FRAMES, SIDE, WIDE
from ..stage import PALETTE, spots
from .clips import TRAINING, Actor, Animation, ProceduralClips, backdrop, draw_setting
from .subjects import draw_figure, draw_scene

CANVASES = {(SIDE, SIDE): 0.52, (SIDE // 2, SIDE // 2): 0.29, WIDE: 0.14, (WIDE[0] // 2, WIDE[1] // 2): 0.05}
CASTS = {
    ("middle",): 0.46,
    ("left",): 0.015,
    ("right",): 0.015,
    ("left", "right"): 0.36,
    ("left", "middle"): 0.015,
    ("middle", "right"): 0.015,
    ("left", "middle", "right"): 0.12,
}
CENTRED = {1: 0.0, 2: 0.65, 3: 0.15}
"""By the number of subjects: the share of clips whose references all stand in the centre."""
RANDOM_MASKS = 0.06
MID_ACTION = 0.12
KEYFRAME_GAPS = (FRAMES - 1) // STRIDE


@dataclass(frozen=True)
class OutlineClip(Clip):
    cutouts: Tensor | None
    """`[K, H, W, 4]` uint8 references, or None for random masks."""
    mid_action: bool
    """Whether it begins where only start frames can say, so that it always gets them."""

    def draw_references(self, rng: Generator, config: TrainConfig) -> Tensor:
        return super().draw_references(rng, config) if self.cutouts is None else self.cutouts

    def gets_start_frames(self, rng: Generator, config: TrainConfig) -> bool:
        return self.mid_action or super().gets_start_frames(rng, config)


class OutlineClips(ProceduralClips):
    def __init__(self, count: int, codec: object, seed: int) -> None:
        super().__init__(count, SIDE, FRAMES, codec)
        self.seed = seed
        shapes = [latent_shape(width, height, FRAMES) for width, height in CANVASES]
        chosen = np.random.default_rng([TRAINING, seed]).choice(len(shapes), count, p=list(CANVASES.values()))
        self.shapes = [shapes[index] for index in chosen]

    def load(self, index: int) -> Clip:
        rng = np.random.default_rng([TRAINING, self.seed, index])
        size = video_size(self.shapes[index])[:2]
        # A half-size clip is a whole one shrunk, as a half-size reference is.
        zoom = 1 if size in ((SIDE, SIDE), WIDE) else 2
        animation = _draw_animation(rng, size[0] * zoom, size[1] * zoom)
        centred = rng.random() < CENTRED[len(animation.actors)]
        cutouts = np.stack([_shrunk_cutout(cutout, size) for cutout in _references(rng, animation, centred)])
        prompt = animation.describe(rng)
        if centred:
            prompt.subjects = [Mention(actor.subject.colour, actor.place) for actor in animation.actors]
        mid_action, start = rng.random() < MID_ACTION, 0.0
        if mid_action:
            animation, start = _mid_action(rng, animation)

        def frame(number: int) -> np.ndarray:
            return cv2.resize(animation.render(start + number / (FRAMES - 1)), size, interpolation=cv2.INTER_AREA)

        keyframes = torch.from_numpy(np.stack([frame(number) for number in range(0, FRAMES, STRIDE)]))
        given = None if rng.random() < RANDOM_MASKS else torch.from_numpy(cutouts)
        return OutlineClip(keyframes, text.embed(prompt), FRAMES, frame, given, mid_action)


def _draw_animation(rng: Generator, width: int, height: int) -> Animation:
    places = list(CASTS)[rng.choice(len(CASTS), p=list(CASTS.values()))]
    motion, background = draw_setting(rng)
    alone = len(places) == 1
    actors = []
    colours = rng.permutation(list(PALETTE))
    for colour, place, spot in zip(colours, places, spots(places, background == "scene"), strict=False):
        centre, size = np.array([spot.x, 0.5]), spot.size
        if rng.random() < 0.4:
            centre += rng.uniform(-0.03, 0.03, 2)
            size *= rng.uniform(0.65, 1.2) if alone else rng.uniform(0.85, 1.12)
        actors.append(Actor(draw_figure(rng, str(colour), two_sided=motion == "turning"), place, centre, size))
    if background == "scene":
        behind = cv2.resize(draw_scene(rng, SIDE), (width, height))
    else:
        behind = backdrop(background, height, width)
    return Animation(actors, motion, background, behind, KEYFRAME_GAPS * (TOKEN if alone else CELL))


def _references(rng: Generator, animation: Animation, centred: bool) -> list[np.ndarray]:
    """`[H, W, 4]` for each view of each subject and for a scene, in a random order."""
    views = [(actor, 0.0) for actor in animation.actors]
    if centred:
        (alone,) = spots(["middle"])
        resized = rng.random() < 0.7
        views = [
            (replace(actor, centre=np.array([0.5, 0.5]), size=alone.size if resized else actor.size), turn)
            for actor, turn in views
        ]
    if len(views) == 1 and animation.motion == "turning" and rng.random() < 0.8:
        views.append((animation.actors[0], 1.0))
    elif len(views) == 1 and rng.random() < 0.08:
        views += [(replace(animation.actors[0], size=size), 0.0) for size in rng.uniform(0.55, 0.9, rng.integers(1, 4))]
    cutouts = [np.zeros((*animation.backdrop.shape[:2], 4), np.uint8) for _ in views]
    for cutout, (actor, turn) in zip(cutouts, views, strict=True):
        actor.paste(cutout, turn)
    # The order of two views says which is the front.
    if len(animation.actors) > 1:
        cutouts = [cutouts[index] for index in rng.permutation(len(cutouts))]
    if animation.background == "scene":
        cutouts.insert(len(cutouts) if rng.random() < 0.7 else 0, _scene_cutout(rng, animation.backdrop))
    return cutouts


def _scene_cutout(rng: Generator, scene: np.ndarray) -> np.ndarray:
    """A photo of another shape than the video leaves bands that the model has to fill."""
    cutout = cv2.cvtColor(scene, cv2.COLOR_RGB2RGBA)
    if rng.random() < 0.5:
        rows = cutout if rng.random() < 0.7 else cutout.swapaxes(0, 1)
        band = int(len(rows) * rng.uniform(0.03, 0.22))
        rows[:band] = rows[-band:] = 0
    return cutout


def _mid_action(rng: Generator, animation: Animation) -> tuple[Animation, float]:
    """The animation as start frames may find it, under way or with its subjects moved, and the time it begins at."""
    if rng.random() < 0.7:
        return animation, rng.choice([1, 2, 3], p=(0.15, 0.15, 0.7)) / KEYFRAME_GAPS
    shift = rng.integers(-4, 5, 2) * CELL / np.array(animation.backdrop.shape[1::-1]) / len(animation.actors)
    return replace(animation, actors=[replace(actor, centre=actor.centre + shift) for actor in animation.actors]), 0.5


def _shrunk_cutout(cutout: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    small = cv2.resize(cutout, size, interpolation=cv2.INTER_AREA)
    small = cv2.cvtColor(small, cv2.COLOR_mRGBA2RGBA)
    small[..., 3] = np.where(small[..., 3] > 127, 255, 0)
    return small
