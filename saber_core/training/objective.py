"""Flow matching on the video frames: `z_t = (1-t) z_0 + t e`, and the model predicts `e - z_0`."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..host.encoders import keep_loaded
from ..host.latents import encode_still_batch, grey_video
from ..model.geometry import LATENT_CHANNELS, LatentShape
from ..model.inputs import reference_frames, video_channels
from .augment import greyed
from .batches import Batch
from .samples import Clips


class Condition(NamedTuple):
    """`SaberNetwork`'s arguments after the latent and its time."""

    text: Tensor
    beside: Tensor
    frames: Tensor
    tokens: Tensor
    real: Tensor | None


@dataclass
class Objective:
    network: nn.Module
    clips: Clips
    vae: Any
    device: torch.device
    bf16: bool

    def __post_init__(self) -> None:
        self.autocast = partial(torch.autocast, self.device.type, torch.bfloat16, enabled=self.bf16)
        self.z_zero = cache(self._z_zero)
        keep_loaded(self.vae)

    def losses(self, batch: Batch) -> Tensor:
        """`[B]` mean squared errors."""
        batch = batch.to(self.device)
        z_0, noise, condition = self.encode(batch)
        z_t = torch.lerp(z_0, noise, batch.times.view(-1, 1, 1, 1, 1))
        return (self.velocity(z_t, batch.times, condition) - (noise - z_0)).square().flatten(1).mean(1)

    def velocity(self, z_t: Tensor, times: Tensor, condition: Condition) -> Tensor:
        with self.autocast():
            return self.network(z_t, times, *condition).float()

    @torch.no_grad()
    def encode(self, batch: Batch) -> tuple[Tensor, Tensor, Condition]:
        """The clean latents, their noise, and all else that the model is given."""
        size, count, height, width = batch.cells.shape
        z_ref = torch.zeros((size * count, LATENT_CHANNELS, height, width), device=self.device)
        with self.autocast():
            z_0 = self.clips.to_latent(batch.videos).float()
            if len(batch.pictures):
                z_ref[batch.present] = encode_still_batch(self.vae, greyed(batch.pictures))
        frames = reference_frames(z_ref.unflatten(0, (size, count)).transpose(1, 2), batch.cells)

        noise, generator = torch.empty(z_0.shape, device=self.device), torch.Generator(self.device)
        for sample, seed in zip(noise, batch.noise_seeds, strict=True):
            sample.normal_(generator=generator.manual_seed(seed))
        z_zero = self.z_zero((z_0.shape[2], height, width))
        starts = [clip[None, :, :given] for clip, given in zip(z_0, batch.given, strict=True)]
        beside = torch.cat([video_channels(z_zero, start) for start in starts])
        return z_0, noise, Condition(batch.text.float(), beside, frames, batch.tokens, batch.real)

    def _z_zero(self, shape: LatentShape) -> Tensor:
        return grey_video(self.vae, shape).to(self.device)
