"""Time the trainer: masks beside a plain baseline, and a LoRA step beside the dense mask, at Wan 1.3B's width."""

import argparse
import math
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import comfy.sd
import cv2
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor
from torchvision.transforms.v2 import functional as vision

from ..saber_core.commands.training_flags import read_toml
from ..saber_core.host import wan
from ..saber_core.launch.paths import PACK
from ..saber_core.model.geometry import latent_shape, token_count
from ..saber_core.training import cache
from ..saber_core.training.augment import Masking, masked_reference
from ..saber_core.training.batches import loader
from ..saber_core.training.config import TrainConfig
from ..saber_core.training.loop import prepare_network, take_step
from ..saber_core.training.masks import draw_area_ratio
from ..saber_core.training.network import TIMESTEPS
from ..saber_core.training.objective import Objective
from ..saber_core.training.optimizers import build_optimizers
from ..saber_core.training.parallel import distribute, start_processes
from ..saber_core.training.samples import Span
from .graphs import HEIGHT, TEXT, WIDTH, dense_mask, vae_weights, wan_weights
from .speed import GPU, timed
from .trials import row


def some_frame() -> np.ndarray:
    return np.array(Image.open(PACK / "samples/saber_coffee.jpg").resize((WIDTH, HEIGHT)))


def plain_reference(rng: np.random.Generator, frame: np.ndarray) -> Tensor:
    """The easiest shape, an ellipse of known area, on a NumPy grid; then torchvision's affine on frame and mask."""
    y, x = np.ogrid[:HEIGHT, :WIDTH]
    radius, stretch = math.sqrt(draw_area_ratio(rng) * WIDTH * HEIGHT / math.pi), rng.uniform(0.7, 1.4)
    mask = ((x - WIDTH / 2) / stretch) ** 2 + ((y - HEIGHT / 2) * stretch) ** 2 < radius**2
    both = torch.from_numpy(np.dstack([frame, mask * np.uint8(255)])).permute(2, 0, 1)
    angle, shear, scale = *rng.uniform(-10, 10, 2), rng.uniform(0.8, 2)
    return vision.affine(both, angle, [20, 10], scale, [shear, 0], vision.InterpolationMode.BILINEAR)


def masks_table(count: int = 200) -> None:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    cv2.setNumThreads(0)
    rng, frame = np.random.default_rng(0), some_frame()
    ways: dict[str, Any] = {
        "ours": partial(masked_reference, masking=Masking()),
        "NumPy and torchvision": plain_reference,
    }
    spent = dict.fromkeys(ways, 0.0)
    for _ in range(count):
        for name, way in ways.items():
            started = time.perf_counter()
            way(rng, frame)
            spent[name] += time.perf_counter() - started
    row("mask and augmentation, one thread", "ms", "against ours")
    for name, seconds in spent.items():
        row(name, f"{seconds / count * 1000:.2f}", f"{seconds / spent['ours']:.1f}x")
    torch.set_num_threads(threads)


class Dense(torch.nn.Module):
    """The same network, with every reference token kept and an N x N mask."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(
        self, z_t: Tensor, t: Tensor, text: Tensor, beside: Tensor, frames: Tensor, tokens: Tensor, _: Any
    ) -> Tensor:
        valid = torch.zeros(token_count(frames.shape[2:]), dtype=torch.bool, device=z_t.device).index_fill(
            0, tokens[0], True
        )
        options = {
            "optimized_attention_override": dense_mask(F.pad(valid, (token_count(z_t.shape[2:]), 0), value=True))
        }
        x = torch.cat([z_t, beside], dim=1)
        return self.network.diffusion_model(x, t * TIMESTEPS, text, time_dim_concat=frames, transformer_options=options)


def cached_clip(folder: Path, frames: int) -> cache.CachedClips:
    clip, text = folder / f"{frames}.safetensors", folder / "text.safetensors"
    jpegs = cache.pack_frames(np.stack([some_frame()] * frames))
    cache.write_clip(clip, torch.randn(16, *latent_shape(WIDTH, HEIGHT, frames)), jpegs)
    cache.write_text(text, torch.randn(60, 4096))
    return cache.CachedClips([("clip", Span("clip", 0, 1), clip, text)], [], text, TEXT)


def step_table(folder: Path, blocks: int, rounds: int) -> None:
    accelerator = start_processes()
    save_file(wan_weights(blocks), folder / "base.safetensors")
    recipe = replace(TrainConfig(**read_toml(PACK / "recipes/lora_1.3b_24gb.toml")), batch_size=1)
    network, _ = prepare_network(recipe, *wan.read(folder / "base.safetensors"))
    model = distribute(network, accelerator, sharded=False, bf16=True)
    optimizers, vae = build_optimizers(model, recipe), comfy.sd.VAE(vae_weights(96 if GPU else 4))

    def steps(config: TrainConfig, network: Any) -> Iterator[tuple[float, float]]:
        clips = cached_clip(folder, config.frames)
        objective = Objective(network, clips, vae, accelerator.device, bf16=True)
        batches = iter(loader(clips, [0], config, 0, 0, 1, pin=GPU))
        while True:
            result, seconds = timed(partial(take_step, config, 1, objective, batches, optimizers, accelerator))
            yield seconds, result[2]

    with wan.differentiable():
        usual = replace(recipe, frames=33, min_references=3, max_references=3, area_ratio=0.25, drop_references=0.0)
        ways = {"ours": steps(usual, model), "dense mask": steps(usual, Dense(model))}
        readings = [{name: next(way) for name, way in ways.items()} for _ in range(1 + rounds)][1:]
        seconds = {name: statistics.mean(reading[name][0] for reading in readings) for name in ways}
        row("LoRA step, 33 frames, 3 references", "seconds", "against ours", "waiting for data")
        for name, taken in seconds.items():
            waiting = statistics.mean(reading[name][1] for reading in readings)
            row(name, f"{taken:.2f}", f"{taken / seconds['ours']:.2f}x", waiting)
        if GPU:
            torch.cuda.empty_cache()
            largest = steps(replace(recipe, min_references=4, area_ratio=1.0, drop_references=0.0), model)
            taken = [next(largest)[0] for _ in range(2)][-1]
            peak, reserved = torch.cuda.max_memory_allocated() / 2**30, torch.cuda.max_memory_reserved() / 2**30
            print(f"the 24 GB recipe's largest sample: {taken:.1f} s, {peak:.1f} GiB ({reserved:.1f} reserved)")


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--blocks", type=int, default=30 if GPU else 1, help="0 times the masks alone")
    parser.add_argument("--rounds", type=int, default=4 if GPU else 1)
    args = parser.parse_args(words)
    masks_table()
    if args.blocks:
        with tempfile.TemporaryDirectory() as scratch:
            step_table(Path(scratch), args.blocks, args.rounds)
