"""LoRA through peft, to and from the file that ComfyUI's stock LoRA loader reads."""

from collections.abc import Mapping
from pathlib import Path

import peft
import torch
from safetensors.torch import load_file
from torch import Tensor

from ..errors import SaberError
from ..model.checkpoint import EMBEDDING, family_in, read_metadata
from .network import SaberNetwork

TARGETS = r".*\.blocks\.\d+\.((self|cross)_attn\.[qkvo]|ffn\.[02])"
PEFT_TO_HOST = {".lora_A.default.weight": ".lora_down.weight", ".lora_B.default.weight": ".lora_up.weight"}


def add_lora(network: SaberNetwork, rank: int) -> None:
    """Leaves LoRA matrices in the blocks and the whole patch embedding trainable, and all else frozen."""
    peft.inject_adapter_in_model(peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=TARGETS), network)
    for name, parameter in network.named_parameters():
        if ".lora_" in name:
            # peft copies the base layer's type, which may be fp8.
            parameter.data = torch.zeros(parameter.shape)
            if ".lora_A." in name:
                torch.nn.init.kaiming_uniform_(parameter, a=5**0.5)
    network.get_parameter(f"{EMBEDDING}.weight").requires_grad_()


def shrink_base(network: SaberNetwork) -> None:
    """Holds the frozen matrices in fp8, with a scale for each row. Each is widened only while it is used."""
    from torchao.quantization import Float8WeightOnlyConfig, quantize_

    for name, layer in network.named_modules():
        if name.endswith(".base_layer"):
            quantize_(layer.bfloat16(), Float8WeightOnlyConfig(set_inductor_config=False))


def to_file(trained: Mapping[str, Tensor], base_embedding: Tensor) -> dict[str, Tensor]:
    """The patch embedding's change is stored as a LoRA of full rank, since only that form can widen a layer."""
    change = trained[f"{EMBEDDING}.weight"] - base_embedding
    tensors = {
        f"{EMBEDDING}.lora_up.weight": change.flatten(1),
        f"{EMBEDDING}.lora_down.weight": torch.eye(change[0].numel()),
        f"{EMBEDDING}.reshape_weight": torch.tensor(change.shape),
    }
    tensors |= {_host_name(name): value for name, value in trained.items() if ".lora_" in name}
    downs = {name: value for name, value in tensors.items() if name.endswith(".lora_down.weight")}
    return tensors | {
        name.replace("lora_down.weight", "alpha"): torch.tensor(len(down)) for name, down in downs.items()
    }


@torch.no_grad()
def start_from(network: SaberNetwork, path: Path) -> None:
    """Continue an adapter: its matrices go into the network's LoRA where it has one, and else into the weights."""
    if family_in(read_metadata(path), path.name) is None:
        raise SaberError(f"adapter: {path.name} was not made by `saber train`. Give one that was.")
    tensors = load_file(path)
    parameters = {_host_name(name): parameter for name, parameter in network.named_parameters()}
    misfit = SaberError(f"adapter: {path.name} does not fit this base and rank. Use those it was trained with.")
    modules = [name.removesuffix(".lora_up.weight") for name in tensors if name.endswith(".lora_up.weight")]
    if not modules:
        raise SaberError(f"adapter: {path.name} is a full checkpoint. Give it as --base.")
    for module in modules:
        up, down = (tensors[f"{module}.lora_{side}.weight"].float() for side in ("up", "down"))
        if f"{module}.lora_up.weight" in parameters:
            updates = {f"{module}.lora_up.weight": up, f"{module}.lora_down.weight": down}
        elif (weight := parameters.get(f"{module}.weight")) is not None and weight.numel() == len(up) * down.shape[1]:
            updates = {f"{module}.weight": weight.float() + (up @ down).view(weight.shape)}
        else:
            raise misfit
        for name, value in updates.items():
            if parameters[name].shape != value.shape:
                raise misfit
            parameters[name].data = value


def _host_name(name: str) -> str:
    for theirs, ours in PEFT_TO_HOST.items():
        name = name.replace(theirs, ours)
    return name
