"""Pages that show every shot as training will see it, with totals."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from tqdm import tqdm

from ..errors import SaberError
from ..files import atomic
from ..model.geometry import LATENT_CHANNELS, latent_shape
from ..page import write_page
from ..references.fit import to_bytes
from ..references.sheet import sheet
from .augment import greyed, masked_reference
from .cache import pack_frames
from .config import TrainConfig
from .index import Problem, is_still
from .shots import Footage, Shot, by_video, read_frames

REFERENCES = 4
SIDE = 200
SHOTS_ON_A_PAGE = 50
SHOTS_ON_THE_SHEET = 6
LABELS = ["first frame", *(f"reference {number + 1}" for number in range(REFERENCES))]


@dataclass(frozen=True)
class ShotPreview:
    shot: Shot
    strip: Path
    frame_bytes: int

    @property
    def is_enlarged(self) -> bool:
        return math.prod(self.shot.framing.box[2:]) < 0.9 * math.prod(self.shot.framing.size)


def draw_shots(footage: Footage, config: TrainConfig, folder: Path) -> list[ShotPreview]:
    """A strip of each shot. A video that fails joins the footage's problems."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, drawn = np.random.default_rng(config.seed), list[ShotPreview]()
    for video, shots in tqdm(by_video(footage.shots).items(), "drawing shots", delay=1):
        try:
            for shot, pictures, frame_bytes in _pictures(video, shots, config, rng):
                ends = [f"end of clip {number + 1}" for number in range(len(shot.clips))]
                strip = folder / f"{len(drawn) + 1}.jpg"
                page = sheet(pictures, LABELS + ends, side=SIDE, columns=len(LABELS) + 1)
                Image.fromarray(to_bytes(page)).save(strip, quality=90)
                drawn.append(ShotPreview(shot, strip, frame_bytes))
        except SaberError as error:
            footage.problems.append(Problem(str(video), str(error)))
    return drawn


def _pictures(
    video: Path, shots: list[Shot], config: TrainConfig, rng: np.random.Generator
) -> Iterator[tuple[Shot, list[torch.Tensor], int]]:
    """For each shot: its first frame, references and each clip's last frame; and the size of a cached frame."""
    wanted = []
    for shot in shots:
        picks = sorted({shot.clips[0][0], *rng.choice(shot.clips[0], REFERENCES).tolist()})
        wanted += [(shot, picks, False), *((shot, clip[-1:], True) for clip in shot.clips)]
    begun: dict[Shot, list[torch.Tensor]] = defaultdict(list)
    frame_bytes = 0
    for number, frames in read_frames(video, [(ticks, shot.framing) for shot, ticks, _ in wanted], config.fps):
        shot, _, is_an_end = wanted[number]
        if is_an_end:
            begun[shot].append(
                torch.from_numpy(np.array(ImageOps.contain(Image.fromarray(frames[0]), (SIDE, SIDE)))) / 255
            )
        else:
            masking, frame_bytes = config.masking(rng), len(pack_frames(frames[:1])[0])
            masked = np.stack([masked_reference(rng, frames[-1 - n % len(frames)], masking) for n in range(REFERENCES)])
            begun[shot][:0] = [torch.from_numpy(frames[0]) / 255, *greyed(torch.from_numpy(masked))]
        if len(begun[shot]) == len(LABELS) + len(shot.clips):
            yield shot, begun.pop(shot), frame_bytes


def totals(footage: Footage, drawn: list[ShotPreview], config: TrainConfig) -> dict[str, str]:
    clips = [(item, ticks) for item in drawn for ticks in item.shot.clips]
    stills = sum(is_still(item.shot.entry.video) for item in drawn)
    used = (sum(len(ticks) for _, ticks in clips) - stills) / config.fps
    shapes = Counter("{}x{}".format(*item.shot.framing.size) for item, _ in clips)
    latents = sum(math.prod(latent_shape(*item.shot.framing.size, len(ticks))) for item, ticks in clips)
    cache_bytes = 2 * LATENT_CHANNELS * latents + sum(item.frame_bytes * len(ticks) for item, ticks in clips)
    return {
        "shots": f"{len(drawn)}, giving {len(clips)} clips, of which {stills} are stills",
        "seconds": f"{used:.1f} used, {max(0, footage.seconds - used):.1f} dropped",
        "shapes": ", ".join(f"{count} at {shape}" for shape, count in shapes.most_common()),
        "enlarged": f"{sum(item.is_enlarged for item, _ in clips)} clips are smaller than their shape",
        "cache": f"about {cache_bytes / 1e6:,.0f} MB, without the captions",
    }


def write_pages(first: Path, drawn: list[ShotPreview], **values: Any) -> None:
    parts = [drawn[start : start + SHOTS_ON_A_PAGE] for start in range(0, len(drawn), SHOTS_ON_A_PAGE)]
    pages = [first, *(first.with_suffix("") / f"page-{number}.html" for number in range(2, len(parts) + 1))]
    for page, part in zip(pages, parts, strict=True):
        write_page(page, "shots.html", drawn=part, pages=pages, current=page, **values)


def write_sheet(path: Path, drawn: list[ShotPreview]) -> None:
    """A few of the strips in one picture."""
    chosen = drawn[:: math.ceil(len(drawn) / SHOTS_ON_THE_SHEET)]
    with atomic(path) as draft:
        Image.fromarray(np.vstack([np.array(Image.open(item.strip)) for item in chosen])).save(draft)
