"""From references and start frames to what the model reads, at any size of video."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import comfy.model_management
import folder_paths
import torch
from torch import Tensor

from ..errors import SaberError
from ..model import bernini
from ..model.family import Family
from ..model.geometry import LATENT_CHANNELS, TOKEN, LatentShape, check_length, video_size
from ..model.inputs import EncodedReferences, latent_mask, needs_grey_video, token_mask, video_channels
from ..references.fit import box_round, cropped, fit, resized, size_of, subject_of
from ..references.sheet import sheet
from .latents import WAN, encode_once, grey_video
from .pictures import Reference, watched

MASKED_OUT_BRIGHTNESS = 0.35
SAME_SHAPE = 0.03


@dataclass(frozen=True, eq=False)
class ReferenceEncoder:
    vae: Any
    family: Family
    references: Sequence[Reference]
    start_frames: Tensor | None
    """`[1+4n, H, W, 3]`"""

    def check_start_frames(self, shape: LatentShape, file: str) -> None:
        if self.start_frames is None:
            return
        if not self.family.start_frames:
            raise SaberError(
                f"start_frames: {file or 'this model'} was not trained to begin with given frames. Disconnect "
                "start_frames, or use Saber weights trained with `--start-frames`."
            )
        count, height, width, _ = self.start_frames.shape
        video_width, video_height, length = video_size(shape)
        check_length(count, "the number of start_frames")
        if count >= length:
            raise SaberError(f"start_frames holds {count} frames of a video of {length}. Give fewer, or raise length.")
        if abs(width * video_height / (height * video_width) - 1) > SAME_SHAPE:
            raise SaberError(
                f"start_frames is {width}x{height} and the video {video_width}x{video_height}, which is another "
                "shape. Crop the frames, or change width and height."
            )

    def encode(self, shape: LatentShape) -> tuple[EncodedReferences, Tensor, list[list[float]]]:
        """Also returns a sheet of what the model sees, which is dark where tokens are dropped, and each subject's
        place, if the family's references lie on the video's canvas."""
        pictures = self._all_fitted(shape)
        encoded, cells = self._encoded(shape, pictures)
        masked = self.family.attention_mask
        seen = [_dimmed(one, mask) if masked else one[..., :3] for one, mask in zip(pictures, cells, strict=True)]
        return encoded, sheet(seen, self.captions), [] if self.family.own_sizes else list(map(_place, pictures))

    def at_size(self, shape: LatentShape, full: LatentShape) -> EncodedReferences:
        """For a draft's small stage, or a second pass, of a video that was to be `full`-size."""
        if self.family.own_sizes and shape[1] * shape[2] < full[1] * full[2]:
            pictures = [_halved(picture, self.family.fill) for picture in self._all_fitted(full)]
        else:
            pictures = self._all_fitted(shape)
        return self._encoded(shape, pictures)[0]

    def _all_fitted(self, shape: LatentShape) -> list[Tensor]:
        return [self._fitted(reference, *video_size(shape)[:2]) for reference in watched(self.references)]

    def _encoded(self, shape: LatentShape, pictures: Sequence[Tensor]) -> tuple[EncodedReferences, list[Tensor]]:
        """Also returns each picture's latent mask."""
        z_refs = [encode_once(self.vae, picture[None, ..., :3]) for picture in watched(pictures)]
        cells = [latent_mask(subject_of(picture)[None])[0] for picture in pictures]
        beside = None
        if needs_grey_video(self.family):
            z_zero = grey_video(self.vae, shape, Path(folder_paths.get_user_directory(), "saber", "grey"))
            beside = video_channels(z_zero, self._z_start(shape))
        strengths = [reference.strength for reference in self.references]
        return EncodedReferences.build(self.family, shape, z_refs, cells, strengths, beside), cells

    @property
    def captions(self) -> list[str]:
        """Each begins with what the prompt calls the picture, if the family's prompts call it anything."""
        captions = [reference.caption for reference in self.references]
        if not self.family.picture_word:
            return captions
        return [f"{self.family.picture_name(number)}: {caption}" for number, caption in enumerate(captions)]

    def latents(self, shape: LatentShape, batch_size: int) -> list[dict[str, Any]]:
        """A latent for each video, so that each is decoded and saved by itself. They get a batch's noise."""
        device = comfy.model_management.intermediate_device()
        latent: dict[str, Any] = {"samples": torch.zeros((1, LATENT_CHANNELS, *shape), device=device)}
        if (z_start := self._z_start(shape)) is not None:
            given = z_start.shape[2]
            latent["samples"][:, :, :given] = WAN.process_out(z_start)
            latent["noise_mask"] = torch.ones((1, 1, *shape))
            latent["noise_mask"][:, :, :given] = 0
        return [latent] if batch_size == 1 else [{**latent, "batch_index": [index]} for index in range(batch_size)]

    def _fitted(self, reference: Reference, width: int, height: int) -> Tensor:
        try:
            if not self.family.own_sizes:
                return fit(reference.image, width, height, self.family.fill, reference.placement)
            crop = cropped(reference.image)
            whole = crop if reference.placement.crop_to_subject else reference.image
            wanted = [side * reference.placement.scale for side in size_of(crop)]
            size = bernini.reference_size(wanted, size_of(whole), (width, height))
            return resized(crop, *size, fill=self.family.fill)
        except SaberError as error:
            raise SaberError(f"{reference.label}: {error}") from error

    def _z_start(self, shape: LatentShape) -> Tensor | None:
        if self.start_frames is None:
            return None
        frames = torch.stack([resized(frame[..., :3].cpu(), *video_size(shape)[:2]) for frame in self.start_frames])
        return encode_once(self.vae, frames[..., :3])


def _place(picture: Tensor) -> list[float]:
    """Left, top, right and bottom, in shares of the canvas."""
    (rows, columns), (width, height) = box_round(subject_of(picture)), size_of(picture)
    return [columns.start / width, rows.start / height, columns.stop / width, rows.stop / height]


def _halved(picture: Tensor, fill: float) -> Tensor:
    across, down = (math.ceil(side / (2 * TOKEN)) * TOKEN for side in size_of(picture))
    return resized(picture, across, down, fill)


def _dimmed(picture: Tensor, cells: Tensor) -> Tensor:
    valid = token_mask(cells[None])[0].repeat_interleave(TOKEN, 0).repeat_interleave(TOKEN, 1)
    return picture[..., :3] * torch.where(valid, 1.0, MASKED_OUT_BRIGHTNESS)[..., None]
