"""Make many demo videos through the real nodes, on several processes."""

import argparse
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest import mock

import comfy.utils
import folder_paths
import nodes as stock
import numpy as np
import torch

from ..nodes.encoding import SaberEncodeReferences
from ..nodes.sampling import SaberSampler
from ..saber_core.demo import loader as demo
from ..saber_core.demo.assets import CODEC, MODEL
from ..saber_core.demo.settings import FRAMES, SAMPLING, SIDE
from ..saber_core.host import pictures
from ..saber_core.model.geometry import latent_shape
from ..saber_core.references.fit import CENTRED, to_bytes
from ..saber_core.sampling import draft
from .workers import pool


@dataclass(frozen=True)
class DemoJob:
    prompt: str
    references: Sequence[np.ndarray]
    """uint8 RGBA subjects or RGB scenes"""
    seed: int
    settings: dict[str, Any] = field(default_factory=dict)
    model: Path = MODEL
    side: int = SIDE
    length: int = FRAMES
    patch: Callable[[Any], Any] | None = None
    strengths: str = ""
    start_frames: np.ndarray | None = None
    switch_level: float | None = None
    """The noise level at which a draft changes to full size, if not the one for its own size."""


@dataclass(frozen=True)
class Video:
    frames: np.ndarray
    """`[T, H, W, 3]` uint8: every fourth frame"""
    passes: int
    small_passes: int = 0

    @property
    def middle(self) -> np.ndarray:
        return self.frames[len(self.frames) // 2]


class DemoRunner:
    def __init__(self, workers: int = 0, bf16: bool = False, **changes: Any) -> None:
        """`changes` are for every job."""
        self.changes = changes
        self.one = partial(make, bf16=bf16)
        self.pool = pool(workers) if workers else None

    def make(self, jobs: Sequence[DemoJob]) -> list[Video]:
        jobs = [replace(job, **self.changes) for job in jobs]
        return list(self.pool.map(self.one, jobs) if self.pool else map(self.one, jobs))


def options(description: str | None, count: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--count", type=int, default=count, help="videos for each figure")
    parser.add_argument("--workers", type=int, default=0, help="processes, of one thread each")
    parser.add_argument("--bf16", action="store_true", help="compute in bf16, which is faster on recent CPUs")
    return parser


@torch.inference_mode()
def make(job: DemoJob, bf16: bool = False) -> Video:
    model, clip, vae = _loaded(job.model, bf16)
    model = job.patch(model) if job.patch else model
    positive, negative = (stock.CLIPTextEncode().encode(clip, text)[0] for text in (job.prompt, ""))
    sockets = {f"reference{index}": _socket(image, job.side) for index, image in enumerate(job.references)}
    start = None if job.start_frames is None else torch.tensor(job.start_frames) / 255
    video = job.side, job.side, job.length, 1
    encoded = SaberEncodeReferences.execute(model, vae, *video, positive, negative, sockets, start, job.strengths)

    passes: list[Any] = []
    own = {name: getattr(SAMPLING, name) for name in ("steps", "cfg", "reference_cfg", "shift", "sampler_name")}
    settings = {**own, "seed": job.seed, "scheduler": "simple", "denoise": 1.0, "speed": "exact", **job.settings}
    first_layer = model.model.diffusion_model.patch_embedding
    switch = job.switch_level or draft.switch_level(latent_shape(job.side, job.side, job.length))
    with (
        first_layer.register_forward_pre_hook(lambda _, args: passes.extend(x.shape[-1] for x in args[0])),
        mock.patch.object(draft, "switch_level", return_value=switch),
    ):
        latent = SaberSampler.execute(model, encoded[0][0], encoded[1][0], encoded[2][0], **settings)[0]
    return Video(
        to_bytes(stock.VAEDecode().decode(vae, latent)[0][::4]),
        len(passes),
        sum(side < job.side // 8 for side in passes),
    )


def _socket(image: np.ndarray, side: int) -> torch.Tensor:
    """A picture of the video's size goes through Pad, so that the demo leaves it where it is."""
    pixels = torch.tensor(image)[None] / 255
    return pictures.pad(pixels, side, side, 0.5, CENTRED) if image.shape == (side, side, 4) else pixels


@cache
def _loaded(path: Path, bf16: bool) -> tuple[Any, Any, Any]:
    comfy.utils.set_progress_bar_enabled(False)
    if not Path(folder_paths.get_temp_directory()).is_relative_to(tempfile.gettempdir()):
        folder_paths.set_temp_directory(_previews().name)
        folder_paths.set_user_directory(_previews().name)
    model = demo.load_model(path)
    if bf16:
        model.set_model_compute_dtype(torch.bfloat16)
    return model, demo.load_text_encoder(), demo.load_vae(CODEC)


@cache
def _previews() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory()
