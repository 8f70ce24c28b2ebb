"""Our graph and its peers, from real nodes, on random weights of Wan 1.3B's width."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import comfy.model_management
import comfy.sd
import folder_paths
import nodes as stock
import torch
import torch.nn.functional as F
from comfy.ldm.wan.model import VaceWanModel, WanModel
from comfy.ldm.wan.vae import WanVAE
from comfy_extras import nodes_custom_sampler as custom
from comfy_extras.nodes_bernini import BerniniConditioning
from comfy_extras.nodes_wan import WanPhantomSubjectToVideo, WanVaceToVideo
from torch import Tensor

from ..nodes.sampling import SaberEncodeReferences, SaberSampler
from ..saber_core.host.conditioning import empty_latent
from ..saber_core.host.patch import patch
from ..saber_core.model.family import PHANTOM, SABER
from ..saber_core.model.geometry import latent_shape, token_count
from ..saber_core.model.inputs import latent_mask, token_mask

WIDTH, HEIGHT = 832, 480
DIM, FFN, TEXT = 1536, 8960, 512
DEVICE = comfy.model_management.get_torch_device()
SAMPLING: dict[str, Any] = {"seed": 0, "sampler_name": "euler", "scheduler": "simple", "denoise": 1.0}


@dataclass(frozen=True)
class Graph:
    model: Any
    run: Callable[..., Any]
    """Samples, given the model and `steps`."""


def random_weights(module: torch.nn.Module) -> dict[str, Tensor]:
    def like(name: str, shape: torch.Size) -> Tensor:
        is_gain = name.endswith("gamma") or (len(shape) == 1 and name.endswith("weight"))
        return torch.randn(shape, device=DEVICE, dtype=torch.bfloat16) * 0.02 + is_gain

    return {name: like(name, value.shape) for name, value in module.state_dict().items()}


def wan_weights(blocks: int, kind: type = WanModel, **sizes: int) -> dict[str, Tensor]:
    with torch.device("meta"):
        dit = kind(dim=DIM, ffn_dim=FFN, num_heads=DIM // 128, num_layers=blocks, operations=torch.nn, **sizes)
    return random_weights(dit)


def vae_weights(dim: int) -> dict[str, Tensor]:
    """The real VAE's `dim` is 96."""
    with torch.device("meta"):
        vae = WanVAE(dim=dim, z_dim=16, temperal_downsample=[False, True, True])
    return random_weights(vae)


def random_prompt() -> Any:
    return [[torch.randn(1, TEXT, 4096), {}]]


def subject_picture() -> Tensor:
    """An IMAGE whose subject is an upright ellipse over a quarter of the frame."""
    y, x = torch.meshgrid(torch.linspace(-1, 1, HEIGHT), torch.linspace(-1, 1, WIDTH), indexing="ij")
    inside = (y / 0.9) ** 2 + (x * 0.9 * torch.pi) ** 2 < 1
    return torch.cat([torch.rand(HEIGHT, WIDTH, 3), inside[..., None]], dim=-1)[None]


def dense_mask(valid: Tensor) -> Callable[..., Tensor]:
    """An attention override for `[N]` valid tokens. The N x N mask is built once, in the form that kernels take."""
    mask = torch.where(valid, 0, -torch.inf).to(DEVICE, torch.bfloat16).expand(len(valid), -1).contiguous()

    def override(attention: Callable[..., Tensor], q: Tensor, k: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return attention(q, k, *args, **kwargs | ({"mask": mask} if k.shape[1] == len(mask) else {}))

    return override


class Graphs:
    def __init__(self, blocks: int) -> None:
        self.previews = tempfile.TemporaryDirectory()
        folder_paths.set_temp_directory(self.previews.name)
        self.plain = self._load(wan_weights(blocks))
        self.wide = self._load(wan_weights(blocks, in_dim=SABER.channels))
        self.vace = self._load(wan_weights(blocks, VaceWanModel, vace_layers=blocks // 2, vace_in_dim=96))
        self.vae = comfy.sd.VAE(vae_weights(4))
        self.prompts = random_prompt(), random_prompt()

    def all(self, pictures: list[Tensor], length: int) -> dict[str, Graph]:
        size = {"width": WIDTH, "height": HEIGHT, "length": length, "batch_size": 1}
        rgb = torch.cat([picture[..., :3] for picture in pictures])
        shape = latent_shape(WIDTH, HEIGHT, length)

        unmasked = patch(self.wide, replace(SABER, attention_mask=False))
        valid = token_mask(latent_mask(torch.cat(pictures)[..., 3] > 0.5)).flatten()
        override = dense_mask(F.pad(valid, (token_count(shape), 0), value=True))
        unmasked.model_options["transformer_options"]["optimized_attention_override"] = override

        phantom = WanPhantomSubjectToVideo.execute(*self.prompts, self.vae, **size, images=rgb).args
        vace = WanVaceToVideo.execute(*self.prompts, self.vae, **size, strength=1.0, reference_image=rgb).args
        bernini = BerniniConditioning.execute(*self.prompts, self.vae, **size, reference_images={"0": rgb}).args
        return {
            "ours": self.ours(patch(self.wide, SABER), pictures, length),
            "floor": Graph(self.plain, partial(_stock_run, *self.prompts, empty_latent(shape, 1))),
            "Phantom": Graph(self.plain, partial(_dual_run, *phantom)),
            "VACE": Graph(self.vace, partial(_stock_run, *vace[:3])),
            "Bernini": Graph(self.plain, partial(_stock_run, *bernini)),
            "dense mask": self.ours(unmasked, pictures, length),
        }

    def ours(self, model: Any, pictures: list[Tensor], length: int, cfg: float = 5, reference_cfg: float = 1) -> Graph:
        sockets = {"reference0": torch.cat(pictures)}
        encoded = SaberEncodeReferences.execute(model, *self.prompts, self.vae, WIDTH, HEIGHT, length, 1, sockets)

        def run(model: Any, steps: int, speed: str = "exact") -> Any:
            settings = SAMPLING | {"cfg": cfg, "reference_cfg": reference_cfg, "shift": 8.0}
            return SaberSampler.execute(model, encoded[0], encoded[1], encoded[2], speed, steps, **settings)

        return Graph(model, run)

    def our_phantom(self, pictures: list[Tensor], length: int) -> Graph:
        return self.ours(patch(self.plain, PHANTOM), pictures, length, cfg=7.5, reference_cfg=5)

    @staticmethod
    def _load(weights: dict[str, Tensor]) -> Any:
        model = comfy.sd.load_diffusion_model_state_dict(weights, {"dtype": torch.bfloat16})
        model.model.manual_cast_dtype = None  # On a CPU the host would compute in fp32.
        return model


def _stock_run(positive: Any, negative: Any, latent: Any, model: Any, steps: int) -> Any:
    inputs = {"positive": positive, "negative": negative, "latent_image": latent}
    return stock.KSampler().sample(model=model, steps=steps, cfg=5.0, **inputs, **SAMPLING)


def _dual_run(positive: Any, negative: Any, none: Any, latent: Any, model: Any, steps: int) -> Any:
    guider = custom.DualCFGGuider.execute(model, positive, negative, none, 7.5, 5.0, "regular")[0]
    sigmas = custom.BasicScheduler.execute(model, "simple", steps, 1.0)[0]
    noise, euler = custom.RandomNoise.execute(0)[0], custom.KSamplerSelect.execute("euler")[0]
    return custom.SamplerCustomAdvanced.execute(noise, guider, euler, sigmas, latent)
