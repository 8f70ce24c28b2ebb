"""The reference functions, over the host's IMAGE batches, with its progress bar and Cancel."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import comfy.model_management
import comfy.utils
import torch
from torch import Tensor

from ..errors import SaberError
from ..model.family import SABER, Family
from ..model.geometry import TOKEN, check_canvas
from ..model.inputs import latent_mask, token_mask
from ..references.cutout import cut_out
from ..references.fit import fit, subject_of
from ..references.sam.hints import parse_hints
from ..references.sheet import sheet
from .segmenter import find_subject

Item = TypeVar("Item")
MASKED_OUT_BRIGHTNESS = 0.35


def segment(
    images: Tensor, scene: bool, masks: Tensor | None, mask_marks: str, segmenter: Any, points: str, box: str
) -> tuple[Tensor, list[str]]:
    """`[B, H, W, C]` to `[B, H, W, 4]`, and how each subject was found."""
    SABER.check_count(len(images))
    hints = parse_hints(points, box, images.shape[2], images.shape[1])
    find = None if segmenter is None else partial(find_subject, segmenter, hints=hints)
    pairs = list(zip(images, _one_mask_each(masks, len(images)), strict=True))
    cutouts = [cut_out(image, scene, mask, mask_marks, find, bool(hints)) for image, mask in _watched(pairs)]
    # A view for the usual single picture, which may have 48 megapixels.
    batch = cutouts[0].image[None] if len(cutouts) == 1 else torch.stack([cutout.image for cutout in cutouts])
    return batch, [cutout.how for cutout in cutouts]


def pad(images: Tensor, width: int, height: int, fill: float, **placement: Any) -> Tensor:
    """`[B, H, W, C]` to `[B, height, width, 4]`. `placement` is passed on to `fit`."""
    SABER.check_count(len(images))
    check_canvas(width, height)
    return torch.stack([fit(image, width, height, fill, **placement) for image in _watched(list(images))])


def fit_sockets(sockets: Mapping[str, Tensor], family: Family, width: int, height: int) -> tuple[Tensor, list[str]]:
    """Every image in every socket as `[K, height, width, 4]` with the family's fill, and a caption for each."""
    family.check_count(sum(map(len, sockets.values())))
    fitted, captions = [], []
    for name, images in sockets.items():
        try:
            fitted.append(pad(images, width, height, family.fill))
        except SaberError as error:
            raise SaberError(f"{name}: {error}") from error
        captions += [f"{name}, whole picture" if images.shape[-1] == 3 else name] * len(images)
    return torch.cat(fitted), [f"{number}: {caption}" for number, caption in enumerate(captions, start=1)]


def as_the_model_sees(fitted: Tensor, family: Family, captions: Sequence[str]) -> Tensor:
    """A sheet of `[K, H, W, 4]` references, dark where tokens are dropped."""
    seen = fitted[..., :3]
    if family.attention_mask:
        valid = token_mask(latent_mask(torch.stack([subject_of(picture) for picture in fitted])))
        valid = valid.repeat_interleave(TOKEN, 1).repeat_interleave(TOKEN, 2)
        seen = seen * torch.where(valid, 1.0, MASKED_OUT_BRIGHTNESS)[..., None]
    return sheet(list(seen), captions)


def _one_mask_each(masks: Tensor | None, count: int) -> Sequence[Tensor | None]:
    if masks is None:
        return [None] * count
    if masks.numel() == 0:
        raise SaberError("mask is empty: the node that made it found nothing. Mend that node, or disconnect mask.")
    masks = masks.reshape(-1, *masks.shape[-2:])
    if len(masks) not in (1, count):
        raise SaberError(f"mask holds {len(masks)} masks for {count} image(s). Give one mask, or one for each image.")
    return list(masks.expand(count, -1, -1))


def _watched(items: Sequence[Item]) -> Iterator[Item]:
    progress = comfy.utils.ProgressBar(len(items))
    for item in items:
        comfy.model_management.throw_exception_if_processing_interrupted()
        yield item
        progress.update(1)
