"""How well the trainer finds the cuts of made-up edits, beside FFmpeg's scdet and, if installed, PySceneDetect."""

import argparse
import importlib
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

from ..saber_core.demo.build.subjects import draw_figure, draw_scene
from ..saber_core.launch.paths import PACK
from ..saber_core.training.scenes import find_scenes
from .trials import row

WIDTH, HEIGHT, FPS, SHOTS = 256, 144, 24, 6
KINDS = ("new scenes", "one background", "flashes", "fast pans", "on threes")


def edit(path: Path, kind: str, seed: int) -> set[int]:
    """Writes a video, and returns the numbers of the frames that follow a cut."""
    rng, cuts, count = np.random.default_rng([seed, KINDS.index(kind)]), set(), 0
    backdrop = _backdrop(rng)
    with av.open(str(path), "w") as file:
        stream = file.add_stream("h264", FPS, {"preset": "veryfast"}, width=WIDTH, height=HEIGHT)
        for _ in range(SHOTS):
            backdrop = backdrop if kind == "one background" else _backdrop(rng)
            cuts.add(count)
            for frame in _shot(rng, backdrop, kind):
                file.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
                count += 1
        file.mux(stream.encode())
    return cuts - {0}


def _backdrop(rng: Generator) -> np.ndarray:
    if rng.random() < 0.5:
        return draw_scene(rng, 512)
    return np.array(Image.open(rng.choice(sorted(map(str, PACK.glob("samples/*.jpg"))))).resize((512, 512)))


def _shot(rng: Generator, backdrop: np.ndarray, kind: str) -> list[np.ndarray]:
    side, length = int(rng.integers(40, 110)), int(rng.integers(20, 60))
    figure = Image.fromarray(draw_figure(rng).view()).resize((side, side))
    start, end = rng.uniform((0, 0), (WIDTH - side, HEIGHT - side), (2, 2))
    speed = {"one background": 0, "fast pans": 9}.get(kind, 1.5) * rng.uniform(-1, 1, 2)
    corner = np.full(2, 128.0) if kind == "one background" else rng.uniform(0, 256, 2)
    flash = int(rng.integers(8, length - 9)) if kind == "flashes" else length
    frames = []
    for number in range(length):
        time = number - number % 3 if kind == "on threes" else number
        move = np.column_stack([np.eye(2), -corner - speed * time])
        picture = Image.fromarray(cv2.warpAffine(backdrop, move, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT))
        picture.paste(figure, tuple((start + (end - start) * time / length).astype(int).tolist()), figure)
        glare = {flash: 110, flash + 1: 40 * (flash % 2)}.get(number, 0)
        frames.append((np.array(picture) + glare + rng.normal(0, 2, (HEIGHT, WIDTH, 3))).clip(0, 255).astype(np.uint8))
    return frames


def ours(path: Path, old_shots: bool) -> set[int]:
    return {round(scene.start * FPS) for scene in find_scenes(path, old_shots)[1:]}


def theirs(path: Path, detector: str) -> set[int]:
    package = importlib.import_module("scenedetect")
    return {start.frame_num for start, _ in package.detect(str(path), getattr(package, detector)())[1:]}


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0, help="the rule was tuned on seeds from 1000")
    parser.add_argument("--edits", type=int, default=8, help="of each kind")
    parser.add_argument("--pyscenedetect", action="store_true", help="needs pip install --no-deps scenedetect")
    args = parser.parse_args(words)
    finders: dict[str, Callable[[Path], set[int]]] = {
        "the trainer": partial(ours, old_shots=False),
        "FFmpeg's scdet": partial(ours, old_shots=True),
    }
    if args.pyscenedetect:
        finders |= {name: partial(theirs, detector=name) for name in ("ContentDetector", "AdaptiveDetector")}
    row(f"found of {args.edits * (SHOTS - 1)}, and false", *finders)
    with tempfile.TemporaryDirectory() as folder:
        for kind in KINDS:
            counts = np.zeros((len(finders), 2), int)
            for seed in range(args.first_seed, args.first_seed + args.edits):
                cuts = edit(path := Path(folder, "edit.mp4"), kind, seed)
                found = [find(path) for find in finders.values()]
                counts += [(len(one & cuts), len(one - cuts)) for one in found]
            row(kind, *(f"{right}, and {false}" for right, false in counts))
