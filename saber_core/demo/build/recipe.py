"""How the demo model is trained, by the pack's own loop: first with random masks, then with outlines."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator

from ...files import content_hash
from ...host import wan
from ...training.config import TrainConfig
from ...training.loop import prepare_network, train
from .. import text
from ..loader import load_vae
from ..settings import TRAINING_DEFAULTS
from .clips import ProceduralClips
from .outlines import OutlineClips

SIZES = {"dim": 256, "num_heads": 4, "ffn_dim": 512, "num_layers": 6, "text_dim": text.DIM, "text_len": text.TOKENS}
OUTLINE_RATE = 6e-4


def demo_config(out: Path, steps: int, batch_size: int, **changes: Any) -> TrainConfig:
    settings: dict[str, Any] = {
        "base": "random weights",
        "method": "full",
        "optimizer": "muon",
        "learning_rate": 3e-3,
        # The paper moves every reference. Leaving half in place lets so small a model learn to carry detail over.
        "augment": 0.5,
        "weight_decay": 0.03,
        "warmup_steps": min(100, steps // 10),
        "decay_steps": steps // 2,
        "micro_batch": batch_size,
        "save_precision": "fp16",
        "save_every": 250,
        "sample_every": 0,
    }
    return TrainConfig(out=str(out), steps=steps, batch_size=batch_size, **TRAINING_DEFAULTS | settings | changes)


def train_on_masks(config: TrainConfig, codec_path: Path, accelerator: Accelerator, **resized: int) -> Path:
    """The first stage: the paper's method, from random weights."""
    sizes = SIZES | resized
    vae = load_vae(codec_path)
    clips = ProceduralClips(config.steps * config.batch_size, config.width, config.frames, vae.first_stage_model.inner)
    network, exporter = prepare_network(config, random_wan(config.seed, sizes), wan.sizes_metadata(**sizes))
    return train(config, network, exporter, vae, clips, accelerator, {"vae": content_hash(codec_path)})


def train_on_outlines(config: TrainConfig, codec_path: Path, model_path: Path, accelerator: Accelerator) -> Path:
    """The second stage, from the weights in `model_path`. Each starting point gets clips of its own."""
    sources = {"base": content_hash(model_path), "vae": content_hash(codec_path)}
    config = replace(config, base=str(model_path), learning_rate=OUTLINE_RATE, start_frames=0.08)
    vae = load_vae(codec_path)
    clips = OutlineClips(config.steps * config.batch_size, vae.first_stage_model.inner, int(sources["base"][:8], 16))
    network, exporter = prepare_network(config, *wan.read(model_path))
    return train(config, network, exporter, vae, clips, accelerator, sources)


@torch.no_grad()
def random_wan(seed: int, sizes: dict[str, int]) -> Any:
    """Blocks start with their gates half open, and the head at zero."""
    torch.manual_seed(seed)
    dit = wan.build(in_dim=36, **sizes)
    for block in dit.blocks:
        block.modulation.zero_()[:, [2, 5]] = 0.5
    for silent in (dit.head.modulation, *dit.head.head.parameters(), *dit.time_projection.parameters()):
        silent.zero_()
    return dit
