"""Our graph and its peers, from real nodes, on random weights of Wan 1.3B's width."""

import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import comfy.model_management
import comfy.sd
import folder_paths
import nodes as stock
import torch
from comfy.ldm.wan.model import WanModel
from comfy.ldm.wan.vae import WanVAE
from comfy_extras import nodes_custom_sampler as custom
from comfy_extras.nodes_bernini import BerniniConditioning
from comfy_extras.nodes_wan import WanPhantomSubjectToVideo
from torch import Tensor

from ..nodes.encoding import SaberEncodeReferences
from ..nodes.references import SaberSegmentReference
from ..nodes.sampling import SaberSampler
from ..saber_core.host.patch import patch
from ..saber_core.model.family import SABER, Family
from ..saber_core.model.geometry import latent_shape

WIDTH, HEIGHT = 832, 480
DIM, FFN, TEXT = 1536, 8960, 512
DEVICE = comfy.model_management.get_torch_device()
SAMPLING: dict[str, Any] = {"seed": 0, "sampler_name": "euler", "scheduler": "simple", "denoise": 1.0}


Sampling = Callable[[Callable[[Any], Any]], Any]
"""Samples, with the model first passed through the given function."""
STEPS = 30


def random_weights(module: torch.nn.Module) -> dict[str, Tensor]:
    def like(name: str, shape: torch.Size) -> Tensor:
        is_gain = name.endswith("gamma") or (len(shape) == 1 and name.endswith("weight"))
        return torch.randn(shape, device=DEVICE, dtype=torch.bfloat16) * 0.02 + is_gain

    return {name: like(name, value.shape) for name, value in module.state_dict().items()}


def wan_weights(blocks: int, **sizes: int) -> dict[str, Tensor]:
    with torch.device("meta"):
        dit = WanModel(dim=DIM, ffn_dim=FFN, num_heads=DIM // 128, num_layers=blocks, operations=torch.nn, **sizes)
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
    def __init__(self, blocks: int, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.scratch = tempfile.TemporaryDirectory()
        folder_paths.set_temp_directory(self.scratch.name)
        folder_paths.set_user_directory(self.scratch.name)
        self.plain = self._load(wan_weights(blocks))
        self.wide = self._load(wan_weights(blocks, in_dim=SABER.channels))
        self.vae = comfy.sd.VAE(vae_weights(4))
        self.prompts = random_prompt(), random_prompt()
        self.cutouts = torch.cat([subject_picture() for _ in range(3)])
        self.photos = self.cutouts[..., :3]

    def ours(
        self, family: Family, speed: str = "exact", length: int = 81, boxes: bool = False, **changes: Any
    ) -> Sampling:
        """With the family's own guidance and solver. `changes` are for the sampler."""
        model = patch(self.wide if family is SABER else self.plain, family)
        pictures = self.cutouts if family is SABER else self.photos
        if boxes:
            pictures = SaberSegmentReference.execute("box", "subject", self.photos, self.cutouts[..., 3])[0]
        encoded = SaberEncodeReferences.execute(
            model, self.vae, WIDTH, HEIGHT, length, 1, *self.prompts, {"reference0": pictures}
        )
        own = {"cfg": -1.0, "reference_cfg": -1.0, "shift": 5.0, "sampler_name": "auto"}
        inputs: dict[str, Any] = SAMPLING | own | {"speed": speed, "steps": STEPS} | changes
        return lambda watch: SaberSampler.execute(watch(model), encoded[0][0], encoded[1][0], encoded[2][0], **inputs)

    def floor(self) -> Sampling:
        """Plain text-to-video."""
        latent = {"samples": torch.zeros(1, 16, *latent_shape(WIDTH, HEIGHT, 81))}
        return partial(_stock_run, self.plain, *self.prompts, latent)

    def stock_phantom(self) -> Sampling:
        conds = WanPhantomSubjectToVideo.execute(*self.prompts, self.vae, WIDTH, HEIGHT, 81, 1, self.photos).args
        return partial(_dual_run, self.plain, *conds)

    def stock_bernini(self, **changes: Any) -> Sampling:
        """The fastest stock graph: plain CFG, and no side blocks as VACE has."""
        conds = BerniniConditioning.execute(
            *self.prompts, self.vae, WIDTH, HEIGHT, 81, 1, reference_images={"0": self.photos}
        )
        return partial(_stock_run, self.plain, *conds.args, **changes)

    def _load(self, weights: dict[str, Tensor]) -> Any:
        model = comfy.sd.load_diffusion_model_state_dict(weights, {"dtype": self.dtype})
        model.model.manual_cast_dtype = None  # On a CPU the host would compute in fp32.
        if DEVICE.type == "cpu":  # The host then runs the passes singly, so that one of each shape can be timed.
            model.model.memory_usage_factor = 1e6
        return model


def _stock_run(
    model: Any, positive: Any, negative: Any, latent: Any, watch: Callable[[Any], Any], **changes: Any
) -> Any:
    inputs = {"positive": positive, "negative": negative, "latent_image": latent, "steps": STEPS, "cfg": 5.0}
    return stock.KSampler().sample(model=watch(model), **SAMPLING | inputs | changes)


def _dual_run(model: Any, positive: Any, negative: Any, none: Any, latent: Any, watch: Callable[[Any], Any]) -> Any:
    guider = custom.DualCFGGuider.execute(watch(model), positive, negative, none, 7.5, 5.0, "regular")[0]
    sigmas = custom.BasicScheduler.execute(model, "simple", STEPS, 1.0)[0]
    noise, euler = custom.RandomNoise.execute(0)[0], custom.KSamplerSelect.execute("euler")[0]
    return custom.SamplerCustomAdvanced.execute(noise, guider, euler, sigmas, latent)
