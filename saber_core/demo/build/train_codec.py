"""Train the demo's codec, on frames and masked references of the procedural clips."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from ...training.augment import Masking, masked_reference
from ...training.batches import in_workers, one_thread
from ..codec import Codec
from ..settings import SIDE
from .clips import TRAINING, draw_animation, to_signed

CROP = 96
BATCH = 64
LATENT_NOISE = 0.12
"""The decoder has to cope with latents that a small diffusion model got only nearly right."""


class Crops(Dataset[Tensor]):
    """Each item is a batch, `[BATCH, CROP, CROP, 3]` uint8."""

    def __getitem__(self, step: int) -> Tensor:
        rng = np.random.default_rng([TRAINING, step, CROP])
        crops = []
        for _ in range(BATCH // 4):
            frame = draw_animation(rng, SIDE).render(rng.random())
            reference = masked_reference(rng, frame, Masking())
            for picture in (frame, frame, frame[::-1], np.where(reference[..., 3:], reference[..., :3], 128)):
                top, left = rng.integers(SIDE - CROP + 1, size=2)
                crops.append(picture[top : top + CROP, left : left + CROP])
        return torch.from_numpy(np.stack(crops))


def train_codec(steps: int, device: torch.device, workers: int) -> Codec:
    torch.manual_seed(0)
    codec = Codec().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(codec.parameters(), betas=(0.9, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, steps + 1, pct_start=0.05, cycle_momentum=False)
    batches = DataLoader(Crops(), None, sampler=range(steps), **in_workers(workers, one_thread))
    for step, batch in enumerate(bar := tqdm(batches, desc="codec", total=steps, mininterval=1)):
        pictures = to_signed(batch.to(device))
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type != "cpu"):
            latents = codec.encode(pictures)
            if step % 4 == 3:
                # Resizing a latent should resize its picture: that is what the model must do to a reference.
                latents, pictures = (F.interpolate(x, scale_factor=0.75, mode="bicubic") for x in (latents, pictures))
            noise = torch.randn_like(latents) * torch.rand_like(latents[:, :1, :1, :1]) * LATENT_NOISE
            error = codec.decode(latents + noise).float() - pictures
        loss = error.abs().mean() + error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean()
        loss = loss + 4 * error.square().mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(codec.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if step % 100 == 0:
            bar.set_postfix(dB=f"{10 * torch.log10(4 / error.detach().square().mean()):.1f}", refresh=False)
    return codec.eval()
