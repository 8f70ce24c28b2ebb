"""Write the trained weights as a file that ComfyUI loads."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict

from ..model.checkpoint import describe, write_tensors
from . import adapter
from .config import TrainConfig
from .state import RESULT

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
GATHERED = StateDictOptions(full_state_dict=True, cpu_offload=True, ignore_frozen_params=True)


@dataclass(frozen=True)
class Exporter:
    config: TrainConfig
    base_metadata: Mapping[str, str]
    base_embedding: Tensor
    """The widened patch embedding before training, which an adapter is a change to."""

    def write(self, network: nn.Module, step: int, is_main: bool) -> None:
        """Every process calls it, since sharded weights are gathered."""
        trained = get_model_state_dict(network, options=GATHERED)
        if not is_main:
            return
        config = self.config
        weights = {name: value for name, value in trained.items() if isinstance(value, Tensor)}
        training = {**config.recipe(), "steps": step, "base": Path(config.base).name}
        metadata = describe(training, config.attention_mask, config.start_frames > 0)
        if config.method == "lora":
            tensors = adapter.to_file(weights, self.base_embedding)
        else:
            tensors = {name.removeprefix("diffusion_model."): value for name, value in weights.items()}
            metadata |= self.base_metadata
        dtype = DTYPES[config.save_precision]
        tensors = {name: (t.to(dtype) if t.is_floating_point() else t).contiguous() for name, t in tensors.items()}
        write_tensors(Path(config.out) / RESULT, tensors, metadata)
        if config.snapshots:
            write_tensors(Path(config.out) / f"saber-{step:06d}.safetensors", tensors, metadata)
