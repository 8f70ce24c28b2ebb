"""Put the network on its device or devices."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, fully_shard

from .network import SaberNetwork

PATIENCE = timedelta(hours=12)
"""One process may still be caching clips long after the others have finished."""


def start_processes() -> Accelerator:
    """Call before importing the host, which settles on a device as it is imported."""
    # Autocast is applied by the objective, so that it is the same with and without sharding.
    return Accelerator(
        cpu=not torch.accelerator.is_available(),
        mixed_precision="no",
        kwargs_handlers=[InitProcessGroupKwargs(timeout=PATIENCE)],
    )


def distribute(network: SaberNetwork, accelerator: Accelerator, sharded: bool, bf16: bool) -> nn.Module:
    if not sharded or accelerator.num_processes == 1:
        _cast(network, bf16)
        return accelerator.prepare_model(network)
    # torch's own call, block by block: only one block is ever whole in memory, and it runs on CPUs too.
    mesh = init_device_mesh(accelerator.device.type, (accelerator.num_processes,))
    for module in (*network.diffusion_model.blocks, network):
        _cast(module, bf16=False)
        fully_shard(module, mesh=mesh)
    return network


@contextmanager
def accumulating(network: nn.Module, accelerator: Accelerator, last: bool) -> Iterator[None]:
    """DDP exchanges gradients only after a step's last micro-batch. FSDP always does, which keeps them sharded."""
    if last or isinstance(network, FSDPModule):
        yield
    else:
        with accelerator.no_sync(network):
            yield


def _cast(module: nn.Module, bf16: bool) -> None:
    """Trained weights are fp32. Frozen matrices may be bf16, which autocast would make them anyway."""
    for parameter in module.parameters():
        dtype = torch.bfloat16 if bf16 and not parameter.requires_grad and parameter.ndim == 2 else torch.float32
        if parameter.dtype != dtype:
            parameter.data = parameter.data.to(dtype)
