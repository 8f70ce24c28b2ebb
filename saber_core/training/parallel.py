"""Put the network on its device or devices."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, fully_shard

from ..devices import device_name
from ..errors import SaberError

if TYPE_CHECKING:  # It imports the host, which captioning does without.
    from .network import SaberNetwork

FULL_SIZE = 500_000_000
"""Parameters. Wan's smallest model has 1.3B."""
PATIENCE = timedelta(hours=12)
"""One process may still be caching clips long after the others have finished."""


def start_processes(work: str = "Training") -> Accelerator:
    """Call before importing the host, which settles on a device as it is imported."""
    # Autocast is applied by the objective, so that it is the same with and without sharding.
    accelerator = Accelerator(
        cpu=not torch.accelerator.is_available(),
        mixed_precision="no",
        kwargs_handlers=[InitProcessGroupKwargs(timeout=PATIENCE)],
    )
    accelerator.print(f"{work} on {device_name(accelerator.device)}, in {accelerator.num_processes} process(es).")
    return accelerator


def check_device(dit: nn.Module, device: torch.device, allow_cpu: bool) -> None:
    size = sum(parameter.numel() for parameter in dit.parameters())
    if device.type == "cpu" and size > FULL_SIZE and not allow_cpu:
        raise SaberError(
            f"torch {torch.__version__} in {sys.executable} sees no GPU, and a model of {size / 1e9:.1f}B parameters "
            "would train for months on a CPU. Run this with the Python of a ComfyUI that uses your GPU, or install a "
            "GPU build of torch from pytorch.org. To train on the CPU all the same, add --allow-cpu."
        )


def distribute(network: "SaberNetwork", accelerator: Accelerator, sharded: bool, bf16: bool) -> nn.Module:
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
        # A quantised weight is of a class of its own, and stays as it is.
        if parameter.dtype != dtype and type(parameter) is nn.Parameter:
            parameter.data = parameter.data.to(dtype)
