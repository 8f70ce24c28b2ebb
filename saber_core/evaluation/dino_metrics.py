"""Scores from DINOv2's features. Frames are uint8 `[T, H, W, 3]`; a reference is uint8 `[h, w, 4]` of any size."""

import math
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..devices import best_device
from ..errors import SaberError
from ..references.fit import Placement, fit

DEFAULT_MODEL = "facebook/dinov2-base"
SAMPLED_FRAMES = 6
FRAME_PATCHES = 256
# Half a frame across, which is about a subject's size in a video: patches match best at like scales.
REFERENCE_PATCHES_ACROSS = 8
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class FrameFeatures:
    whole: Tensor  # [S, D], unit length
    patches: Tensor  # [S, N, D], unit length


@dataclass(frozen=True)
class SubjectFeatures:
    patches: Tensor  # [M, D], unit length
    weights: Tensor  # [M]: each patch's share of the subject


def identity(frames: FrameFeatures, subject: SubjectFeatures) -> float:
    """The cosine of each patch of the subject with its best match anywhere in a frame, averaged over both.

    Whole-picture features would mostly compare backgrounds, and could not tell which of two subjects is missing.
    """
    best = (frames.patches @ subject.patches.T).amax(1)
    return float(best.mean(0) @ subject.weights)


def consistency(frames: FrameFeatures) -> float:
    """The mean cosine of each frame with the one before it and with the first: cuts and slow drift both lower it."""
    if len(frames.whole) < 2:
        return 1.0
    later = frames.whole[1:]
    return float(((later * frames.whole[:-1]).sum(1) + later @ frames.whole[0]).mean() / 2)


class Dino:
    """DINOv2 from the Hugging Face hub or a folder, on the GPU if there is one."""

    def __init__(self, name: str = DEFAULT_MODEL) -> None:
        # Imported here because it takes seconds, which a mistake in the arguments should not have to wait for.
        from transformers import AutoConfig, Dinov2Model

        try:
            config = AutoConfig.from_pretrained(name, trust_remote_code=False)
            if config.model_type != "dinov2":
                raise ValueError(f"It is a {config.model_type} model.")
            model = Dinov2Model.from_pretrained(name, config=config, use_safetensors=True)
        except (OSError, ValueError) as error:
            raise SaberError(
                f"Cannot load DINOv2 from {name!r}. Give a name such as {DEFAULT_MODEL}. {error}"
            ) from None
        self._device = best_device()
        self._model = torch.nn.Module.to(model, self._device)
        self._patch = int(config.patch_size)

    def frames(self, frames: np.ndarray) -> FrameFeatures:
        """Features of a few frames spread from the first to the last, each whole and at its own aspect ratio."""
        chosen = np.linspace(0, len(frames) - 1, min(len(frames), SAMPLED_FRAMES)).round().astype(int)
        pixels = torch.from_numpy(frames[chosen]).permute(0, 3, 1, 2) / 255
        zoom = math.sqrt(FRAME_PATCHES / math.prod(frames.shape[1:3]))
        size = [max(1, round(side * zoom)) * self._patch for side in frames.shape[1:3]]
        tokens = self._tokens(F.interpolate(pixels, size, mode="bicubic", antialias=True))
        return FrameFeatures(tokens[:, 0], tokens[:, 1:])

    def subject(self, reference_rgba: np.ndarray) -> SubjectFeatures:
        """Features of the cut-out alone, wherever and however large it is in its picture."""
        side = REFERENCE_PATCHES_ACROSS * self._patch
        canvas = fit(torch.tensor(reference_rgba) / 255, side, side, placement=Placement(crop_to_subject=True)).permute(
            2, 0, 1
        )[None]
        cover = F.avg_pool2d(canvas[:, 3:], self._patch).flatten()
        return SubjectFeatures(self._tokens(canvas[:, :3])[0, 1:], cover / cover.sum())

    @torch.inference_mode()
    def _tokens(self, pixels: Tensor) -> Tensor:
        """`[B, 3, H, W]` in 0..1 to `[B, 1+N, D]`."""
        mean, std = (torch.tensor(values)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_STD))
        tokens = self._model(((pixels - mean) / std).to(self._device)).last_hidden_state
        return F.normalize(tokens.float(), dim=-1).cpu()
