"""Small random weights that the host's stock loaders accept.

The stock CLIP loader builds umT5 at full size whatever the file holds, so these DiTs read the demo's text encoder.
"""

import torch
from comfy.ldm.wan.model import VaceWanModel
from comfy.ldm.wan.vae import WanVAE
from safetensors.torch import save_file

from saber_r2v.saber_core.demo import text
from saber_r2v.saber_core.host import wan
from saber_r2v.saber_core.model.checkpoint import describe
from saber_r2v.saber_core.training import adapter

SIZES = {"dim": 128, "num_heads": 1, "ffn_dim": 128, "num_layers": 3, "text_dim": text.DIM}
PLAIN = wan.sizes_metadata(text_dim=text.DIM)
SABER = describe({}, attention_mask=True, start_frames=True)


def randomised(module):
    """Large enough that every input visibly moves the output."""
    weights = {}
    for name, like in module.state_dict().items():
        noise = torch.randn(like.shape)
        if ("norm" in name and name.endswith("weight")) or name.endswith("gamma"):
            weights[name] = 1 + 0.1 * noise
        elif name.endswith("weight"):
            weights[name] = noise / like[0].numel() ** 0.5
        else:
            weights[name] = noise * (0.5 if "modulation" in name else 0.05)
    return weights


def lora(scale=0.1):
    names = [f"diffusion_model.blocks.{index}.self_attn.{layer}" for index in range(3) for layer in "qv"]
    shapes = {"lora_down": (4, 128), "lora_up": (128, 4)}
    return {f"{name}.{side}.weight": scale * torch.randn(shape) for name in names for side, shape in shapes.items()}


def write_models(models):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        widening = {f"{adapter.EMBEDDING}.weight": 0.1 * torch.randn(128, 36, 1, 2, 2)}
        vace = VaceWanModel(**SIZES, vace_layers=1, vace_in_dim=96, operations=torch.nn)
        vae = WanVAE(dim=8, z_dim=16, temperal_downsample=[False, True, True])
        plain = randomised(wan.build(**SIZES))
        files = {
            "diffusion_models/tiny_t2v": (plain, PLAIN),
            "diffusion_models/tiny_wan": (plain, PLAIN),  # a name that tells nothing, so any family may be set
            "diffusion_models/tiny_saber": (randomised(wan.build(in_dim=36, **SIZES)), PLAIN | SABER),
            "diffusion_models/tiny_vace": (randomised(vace), PLAIN),
            "loras/tiny_saber_adapter": (adapter.to_file(widening | lora(), torch.zeros(())), SABER),
            "loras/tiny_style": (lora(), None),
            "vae/tiny_vae": (randomised(vae), None),
            "diffusion_models/tiny_other": (randomised(wan.build(**SIZES)), PLAIN),
        }
    for name in ("phantom", "skyreels_r2v", "refalign", "bernini", "bernini_high"):
        files[f"diffusion_models/tiny_{name}"] = files["diffusion_models/tiny_wan"]
    files["diffusion_models/tiny_bernini_low"] = files["diffusion_models/tiny_other"]
    for name, (tensors, metadata) in files.items():
        path = models / f"{name}.safetensors"
        path.parent.mkdir(parents=True, exist_ok=True)
        save_file(tensors, path, metadata)
