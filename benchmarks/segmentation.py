"""How well and how fast Segment Reference finds a subject without clicks, with SAM ViT-B."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps

from ..saber_core.host.segmenter import load_sam
from ..saber_core.launch.paths import PACK
from ..saber_core.launch.sam import download_sam

GOOD_IOU = 0.8
SAMPLE = PACK / "samples" / "saber_astronaut.jpg"

Finder = Callable[[np.ndarray], np.ndarray]  # uint8 [H, W, 3] to bool [H, W]


def read(path: Path) -> np.ndarray:
    return np.array(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))


def iou(found: np.ndarray, truth: np.ndarray) -> float:
    return float((found & truth).sum() / (found | truth).sum())


def print_accuracy(find: Finder, photos: list[Path]) -> None:
    scores = []
    for path in photos:
        found = find(read(path))
        truth = np.array(Image.open(path.with_suffix(".mask.png")).convert("L").resize(found.shape[::-1])) > 127
        scores.append(iou(found, truth))
        print(f"{path.name:24} IoU {scores[-1]:.3f}", flush=True)
    good = sum(score >= GOOD_IOU for score in scores)
    print(f"{good} of {len(scores)} at IoU {GOOD_IOU} or more; mean {np.mean(scores):.3f}, lowest {min(scores):.3f}")


def cpu_seconds(name: str, run: Callable[[np.ndarray], object]) -> float:
    photo = read(SAMPLE)
    start = time.process_time()
    run(photo)
    seconds = time.process_time() - start
    print(f"{name:36} {seconds:6.1f} s", flush=True)
    return seconds


def print_times(find: Finder, sam: torch.nn.Module) -> None:
    from segment_anything import SamAutomaticMaskGenerator

    torch.set_num_threads(1)
    print(f"CPU time on one thread, {SAMPLE.name}")
    ours = cpu_seconds("Segment Reference", find)
    cpu_seconds("the same picture again", find)
    theirs = cpu_seconds("SamAutomaticMaskGenerator", SamAutomaticMaskGenerator(sam).generate)
    print(f"{theirs / ours:.1f}x faster")


@torch.inference_mode()
def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, metavar="DIR", help="score a folder of NAME.jpg and NAME.mask.png")
    parser.add_argument("--time", action="store_true", help="time us beside SamAutomaticMaskGenerator (minutes)")
    args = parser.parse_args(words)
    photos = sorted(args.photos.glob("*.jpg")) if args.photos else []
    if not photos and (args.photos or not args.time):
        parser.error("give --time, or --photos with a folder of NAME.jpg and NAME.mask.png")
    if unlabelled := [path.name for path in photos if not path.with_suffix(".mask.png").exists()]:
        parser.error(f"no NAME.mask.png for {', '.join(unlabelled)}")

    segmenter = load_sam(download_sam())

    def find(photo: np.ndarray) -> np.ndarray:
        found = segmenter.outliner(torch.from_numpy(photo) / 255).guess(split=False).subjects
        return found[0].numpy() > 0 if found else np.zeros(photo.shape[:2], bool)

    if args.time:
        print_times(find, segmenter.sam)
    if photos:
        print_accuracy(find, photos)
