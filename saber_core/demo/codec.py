"""A small learned codec with Wan's latent geometry: 16 channels, 8x in space, 1+4n frames.

It is too small to squeeze four frames into one, so a latent frame is every fourth frame of the video, and decoding
fills in the frames between along the optical flow. Pixels are in -1..1, and latents are already normalised.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..model.geometry import CELL, LATENT_CHANNELS, STRIDE
from .tween import fill_in

COLOUR_CHANNELS = 3
RGB_TO_COLOUR = ((0.8, 0.8, 0.8), (2.0, 0.0, -2.0), (-1.6, 3.2, -1.6))
"""The first three latent channels are a cell's mean brightness and hue, so the networks learn only detail."""
DETAIL_STD = 0.6
"""Below the colour channels' spread, so that diffusion settles colour and layout before detail."""


class Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(nn.SiLU(), _conv(width, width), nn.SiLU(), _conv(width, width))

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Codec(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        detail = LATENT_CHANNELS - COLOUR_CHANNELS
        self.encoder = nn.Sequential(
            nn.Conv2d(3, 48, 8, stride=4, padding=2),
            Residual(48),
            nn.Conv2d(48, 64, 4, stride=2, padding=1),
            Residual(64),
            nn.Conv2d(64, detail, 1),
            nn.BatchNorm2d(detail, affine=False),
        )
        self.decoder = nn.Sequential(
            _conv(LATENT_CHANNELS, 80),
            Residual(80),
            Residual(80),
            nn.Upsample(scale_factor=2),
            _conv(80, 48),
            Residual(48),
            Residual(48),
            nn.Upsample(scale_factor=2),
            _conv(48, 24),
            Residual(24),
            _conv(24, 12),
            nn.PixelShuffle(2),
        )
        self.to_colour: Tensor
        self.from_colour: Tensor
        self.register_buffer("to_colour", torch.tensor(RGB_TO_COLOUR)[..., None, None], persistent=False)
        self.register_buffer("from_colour", preview_factors()[:COLOUR_CHANNELS].T[..., None, None], persistent=False)

    def encode(self, pictures: Tensor) -> Tensor:
        """`[B, 3, H, W]` to `[B, 16, H/8, W/8]`."""
        colour = F.conv2d(F.avg_pool2d(pictures, CELL), self.to_colour)
        return torch.cat([colour, DETAIL_STD * self.encoder(pictures)], dim=1)

    def decode(self, latents: Tensor) -> Tensor:
        """`[B, 16, h, w]` to `[B, 3, 8h, 8w]`."""
        colour = F.conv2d(latents[:, :COLOUR_CHANNELS], self.from_colour)
        return F.interpolate(colour, scale_factor=CELL, mode="bilinear") + self.decoder(latents)

    def encode_video(self, video: Tensor) -> Tensor:
        """`[B, 3, 1+4n, H, W]` to `[B, 16, 1+n, h, w]`."""
        keyframes = video[:, :, ::STRIDE].transpose(1, 2)
        return self.encode(keyframes.flatten(0, 1)).unflatten(0, keyframes.shape[:2]).transpose(1, 2)

    def decode_video(self, latents: Tensor) -> Tensor:
        """`[B, 16, 1+n, h, w]` to `[B, 3, 1+4n, H, W]`."""
        videos = [fill_in(self.decode(clip.transpose(0, 1)).clamp(-1, 1), STRIDE) for clip in latents]
        return torch.stack(videos).transpose(1, 2)


def preview_factors() -> Tensor:
    """`[16, 3]`: a latent cell times this is its mean RGB."""
    return F.pad(torch.tensor(RGB_TO_COLOUR).inverse().T, (0, 0, 0, LATENT_CHANNELS - COLOUR_CHANNELS))


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)
