"""Fit a reference into the video's frame. A picture is `[H, W, 3]` (all of it counts) or `[H, W, 4]`, in 0..1."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..errors import SaberError
from ..model.family import GREY

MAX_MEGAPIXELS = 128


def check_picture(image: Tensor) -> None:
    if image.ndim != 3 or image.shape[-1] not in (3, 4) or image.numel() == 0:
        raise SaberError(f"expected an RGB or RGBA picture, but got the shape {tuple(image.shape)}. Connect an IMAGE.")
    height, width = image.shape[:2]
    if width * height > MAX_MEGAPIXELS * 1e6:
        raise SaberError(f"the picture is {width}x{height}, over the limit of {MAX_MEGAPIXELS} megapixels. Shrink it.")


def subject_of(image: Tensor) -> Tensor:
    """`[H, W]` bool."""
    if image.shape[-1] == 3:
        return torch.ones(image.shape[:2], dtype=torch.bool, device=image.device)
    return image[..., 3] > 0.5


def compose(image: Tensor, subject: Tensor, fill: float = GREY) -> Tensor:
    """`[H, W, 4]` with a hard alpha, and `fill` in place of all that is not the subject."""
    rgba = torch.empty((*subject.shape, 4))
    rgba[..., :3] = image[..., :3]
    rgba[..., :3].masked_fill_(~subject[..., None], fill)
    rgba[..., 3] = subject
    return rgba


def fit(
    image: Tensor,
    width: int,
    height: int,
    fill: float = GREY,
    crop_to_subject: bool = False,
    scale: float = 1.0,
    position: float = 0.0,
) -> Tensor:
    """The whole picture in `[height, width, 4]`, at its own aspect ratio and at `scale` of the largest fit.

    `position` runs from -1, against the left edge, to 1, against the right.
    """
    check_picture(image)
    image = image.cpu()
    subject = subject_of(image)
    if not subject.any():
        raise SaberError("the picture is wholly transparent, so it has no subject. Use one with opaque pixels.")
    if crop_to_subject:
        rows, columns = _span(subject.any(1)), _span(subject.any(0))
        image, subject = image[rows, columns], subject[rows, columns]

    zoom = scale * min(height / image.shape[0], width / image.shape[1])
    new_height, new_width = (max(1, round(side * zoom)) for side in image.shape[:2])
    if (new_height, new_width) != image.shape[:2]:
        image = _resize(image, subject, new_width, new_height)
        subject = subject_of(image)
        if not subject.any():
            raise SaberError(
                f"the subject is so small or thin that nothing of it is left at {new_width}x{new_height}. "
                "Turn on crop_to_subject in Pad/Resize Reference, or use a closer picture."
            )

    canvas = torch.tensor([fill, fill, fill, 0.0]).repeat(height, width, 1)
    top, left = (height - new_height) // 2, int((width - new_width) * (1 + position) / 2)
    canvas[top : top + new_height, left : left + new_width] = compose(image, subject, fill)
    return canvas


def to_bytes(image: Tensor) -> np.ndarray:
    return image.float().mul(255).round_().clamp_(0, 255).byte().numpy()


def _resize(image: Tensor, subject: Tensor, width: int, height: int) -> Tensor:
    """Lanczos on premultiplied colour, so that what hides under transparency cannot bleed into the edge."""
    pixels = np.empty((*subject.shape, 4), np.uint8)
    band = max(1, 2**18 // subject.shape[1])
    # In bands that stay in the CPU's cache: a whole 48-megapixel photo would need two more float copies.
    for top in range(0, len(subject), band):
        rows = slice(top, top + band)
        pixels[rows, :, : image.shape[-1]] = to_bytes(image[rows])
    pixels[..., 3] = 255
    pixels.view(np.uint32)[..., 0] *= subject.numpy()
    premultiplied = Image.frombytes("RGBa", (subject.shape[1], subject.shape[0]), pixels.data)
    small = premultiplied.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3.0)
    return torch.from_numpy(np.array(small.convert("RGBA"))) / 255


def _span(present: Tensor) -> slice:
    places = present.nonzero()
    return slice(int(places[0]), int(places[-1]) + 1)
