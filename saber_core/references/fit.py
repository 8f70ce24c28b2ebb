"""Fit a reference into the video's frame. A picture is `[H, W, 3]` (all of it counts) or `[H, W, 4]`, in 0..1.

What comes out is flat: its alpha is 0 or 1, and glass and shadows have been blended over the fill.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..errors import SaberError
from ..model.family import GREY
from .files import check_pixels
from .masks import FAINT, without_specks

NOTHING_VISIBLE = "the picture is wholly transparent, so it has no subject. Use one with opaque pixels."


@dataclass(frozen=True)
class Placement:
    crop_to_subject: bool = False
    scale: float = 1.0
    """Of the largest size that fits."""
    position: float = 0.0
    """From -1, against the left edge, to 1, against the right."""


CENTRED = Placement()


def check_picture(image: Tensor) -> None:
    if image.ndim != 3 or image.shape[-1] not in (3, 4) or image.numel() == 0:
        raise SaberError(f"expected an RGB or RGBA picture, but got the shape {tuple(image.shape)}. Connect an IMAGE.")
    check_pixels("the picture", *size_of(image))


def size_of(image: Tensor) -> tuple[int, int]:
    return image.shape[1], image.shape[0]


def alpha_of(image: Tensor) -> Tensor:
    return image[..., 3] if image.shape[-1] == 4 else image.new_ones(()).expand(image.shape[:2])


def subject_of(image: Tensor) -> Tensor:
    """`[H, W]` bool."""
    return alpha_of(image) > FAINT


def flattened(image: Tensor, fill: float = GREY) -> Tensor:
    subject = subject_of(image)
    opacity = (alpha_of(image) * subject)[..., None].float()
    return torch.cat([torch.lerp(torch.tensor(fill), image[..., :3].float(), opacity), subject[..., None]], dim=-1)


def box_round(subject: Tensor) -> tuple[slice, slice]:
    """The rows and columns of a bool `[H, W]` that hold all of it but far specks."""
    if not subject.any():
        raise SaberError(NOTHING_VISIBLE)
    subject = without_specks(subject)
    rows, columns = subject.any(1).nonzero(), subject.any(0).nonzero()
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def cropped(image: Tensor) -> Tensor:
    check_picture(image)
    image = image.cpu()
    return image[box_round(subject_of(image))] if image.shape[-1] == 4 else image


def within(image: Tensor, width: int, height: int, fill: float, placement: Placement) -> Tensor:
    """The picture at its own aspect ratio, no larger than it was, nor than `width` and `height`."""
    return _scaled(image, width, height, fill, placement, most=1)


def fit(image: Tensor, width: int, height: int, fill: float = GREY, placement: Placement = CENTRED) -> Tensor:
    """The whole picture in `[height, width, 4]`, at its own aspect ratio."""
    return on_canvas(_scaled(image, width, height, fill, placement, torch.inf), width, height, fill, placement.position)


def on_canvas(image: Tensor, width: int, height: int, fill: float = GREY, position: float = 0.0) -> Tensor:
    canvas = torch.tensor([fill, fill, fill, 0.0]).repeat(height, width, 1)
    top, left = (height - len(image)) // 2, int((width - image.shape[1]) * (1 + position) / 2)
    canvas[top : top + len(image), left : left + image.shape[1]] = image
    return canvas


def stacked(images: Sequence[Tensor], fill: float = GREY) -> Tensor:
    """RGBA pictures as one batch, padded to the size of the largest."""
    if len(images) == 1:  # a view, since it may have 48 megapixels
        return images[0][None]
    width, height = map(max, zip(*map(size_of, images), strict=True))
    return torch.stack([on_canvas(image, width, height, fill) for image in images])


def resized(image: Tensor, width: int, height: int, fill: float = GREY) -> Tensor:
    """Lanczos on premultiplied colour, so that what hides under transparency cannot bleed into the edge."""
    if size_of(image) == (width, height):
        return flattened(image, fill)
    pixels = np.full((*image.shape[:2], 4), 255, np.uint8)
    band = max(1, 2**18 // image.shape[1])
    # In bands that stay in the CPU's cache: a whole 48-megapixel photo would need two more float copies.
    for top in range(0, len(image), band):
        rows = slice(top, top + band)
        if image.shape[-1] == 3:
            pixels[rows, :, :3] = to_bytes(image[rows])
        else:
            flat = flattened(image[rows], fill)
            pixels[rows] = to_bytes(flat * flat[..., 3:])
    premultiplied = Image.frombytes("RGBa", size_of(image), pixels.data)
    small = premultiplied.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=3.0)
    result = torch.from_numpy(np.array(small.convert("RGBA"))) / 255
    result[..., 3] = result[..., 3] > 0.5
    return flattened(result, fill)


def to_bytes(image: Tensor) -> np.ndarray:
    return image.float().mul(255).round_().clamp_(0, 255).byte().numpy()


def _scaled(image: Tensor, width: int, height: int, fill: float, placement: Placement, most: float) -> Tensor:
    check_picture(image)
    image = cropped(image) if placement.crop_to_subject else image.cpu()
    zoom = placement.scale * min(height / image.shape[0], width / image.shape[1], most)
    new_width, new_height = (max(1, round(side * zoom)) for side in size_of(image))
    result = resized(image, new_width, new_height, fill)
    if not result[..., 3].any():
        if not subject_of(image).any():
            raise SaberError(NOTHING_VISIBLE)
        raise SaberError(
            f"the subject is so small or thin that nothing of it is left at {new_width}x{new_height}. "
            "Turn on crop_to_subject in Pad/Resize Reference, or use a closer picture."
        )
    return result
