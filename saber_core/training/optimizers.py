"""The optimisers and their learning rate."""

import torch
from torch import nn
from torch.optim import Optimizer

from .config import TrainConfig


def build_optimizers(network: nn.Module, config: TrainConfig) -> list[Optimizer]:
    trained = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    optimizers: list[Optimizer] = []
    if config.optimizer == "muon":
        matrices = [trained.pop(name) for name in list(trained) if ".blocks." in name and trained[name].ndim == 2]
        optimizers.append(torch.optim.Muon(matrices, weight_decay=config.weight_decay, adjust_lr_fn="match_rms_adamw"))
    on_gpu = all(parameter.is_cuda for parameter in trained.values())
    return [*optimizers, torch.optim.AdamW(trained.values(), weight_decay=config.weight_decay, fused=on_gpu or None)]


def learning_rate(config: TrainConfig, step: int) -> float:
    """For `step` counted from 1."""
    rising = step / config.warmup_steps if config.warmup_steps else 1.0
    falling = (config.steps - step + 1) / config.decay_steps if config.decay_steps else 1.0
    return config.learning_rate * min(1.0, rising, falling)
