"""How the demo model is trained: the pack's own loop, from random weights, on procedural clips."""

from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator

from ..files import content_hash
from ..host import demo, wan
from ..training.config import TrainConfig
from ..training.loop import prepare_network, train
from . import text
from .clips import ProceduralClips
from .files import TRAINING_DEFAULTS

SIZES = {"dim": 256, "num_heads": 4, "ffn_dim": 512, "num_layers": 6, "text_dim": text.DIM, "text_len": text.TOKENS}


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
        "save_every": 2000,
        "sample_every": 0,
    }
    return TrainConfig(out=str(out), steps=steps, batch_size=batch_size, **TRAINING_DEFAULTS | settings | changes)


def train_model(config: TrainConfig, codec_path: Path, accelerator: Accelerator, **resized: int) -> Path:
    sizes = SIZES | resized
    vae = demo.load_vae(codec_path)
    clips = ProceduralClips(config.steps * config.batch_size, config.width, config.frames, vae.first_stage_model.inner)
    network, exporter = prepare_network(config, random_wan(config.seed, sizes), wan.sizes_metadata(**sizes))
    return train(config, network, exporter, vae, clips, accelerator, {"vae": content_hash(codec_path)})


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
