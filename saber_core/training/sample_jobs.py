"""The user's own prompts and cut-outs, which a run renders as it goes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..batch.jobs import Job, ReferenceFile, read_jobs
from ..errors import SaberError
from ..model.family import SABER
from ..model.geometry import LATENT_CHANNELS, LatentShape, latent_shape, video_size
from ..references.cutout import Request, cut_out, is_cut_out
from ..references.fit import alpha_of, fit, to_bytes
from ..references.mentions import Prompts, for_model
from ..references.painted import read_reference
from .batches import Batch, collate
from .config import TrainConfig
from .samples import Sample


@dataclass(frozen=True)
class SampleJob:
    job: Job
    prompt: str
    """As the model is told it."""
    shape: LatentShape
    references: Tensor
    """`[K, H, W, 4]` uint8"""

    def batch(self, text: Tensor, attention_mask: bool) -> Batch:
        video, seed = torch.zeros(LATENT_CHANNELS, *self.shape), self.job.numbers["seed"] or 0
        sample = Sample(video, text, self.references, time=1.0, noise_seed=seed, given=0)
        return collate([sample], attention_mask)


def read_sample_jobs(config: TrainConfig) -> list[SampleJob]:
    """A bad row stops the run now, rather than hours in."""
    if not config.samples:
        return []
    file = read_jobs(Path(config.samples))
    if file.problems:
        raise SaberError(f"samples: {' '.join(file.problems)}")
    sample_jobs = []
    for job in file.jobs:
        size = job.numbers
        prompt = for_model(Prompts(job.prompt, ""), range(len(job.pictures)), SABER).positive
        try:
            shape = latent_shape(
                size["width"] or config.width, size["height"] or config.height, size["length"] or config.frames
            )
            pictures = [_fitted(picture, shape) for picture in job.pictures]
        except SaberError as error:
            raise SaberError(f"samples: {job.where}: {error}") from None
        sample_jobs.append(SampleJob(job, prompt, shape, torch.from_numpy(np.stack(pictures))))
    return sample_jobs


def _fitted(picture: ReferenceFile, shape: LatentShape) -> np.ndarray:
    width, height, _ = video_size(shape)
    file = read_reference(picture.path, 9 * width * height)[0]
    is_whole = picture.scene or picture.prepared
    image = torch.from_numpy(np.array(file)) / 255
    if not is_whole and not is_cut_out(alpha_of(image)):
        raise SaberError(f"{picture.path.name} has no transparency. Give a cut-out, or list it under scenes.")
    request = Request("scene" if is_whole else "subject")
    return to_bytes(fit(cut_out(image, None, request)[0].image, width, height))
