"""The mask editor's files, whose alpha is 0 where the artist painted.

The editor drops the photo's rotation, and merges the paint with a cut-out's transparency. Both are in the photo
itself, which the editor does not name, so it is found in the input folder by its pixels.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import ExifTags, Image, ImageChops, ImageOps, ImageStat

from ..errors import SaberError
from .files import QUARTER_TURNS, SUFFIXES, opened, orientation, read_picture, shrunk

PREFIX = "clipspace-painted-masked-"
UNPAINTED_PREFIX = "clipspace-mask-"
"""The editor's copy without the strokes of its colour brush."""
SAME_PHOTO = 4
"""Grey levels by which thumbnails may differ, since the browser applies a colour profile."""


@dataclass(frozen=True)
class _Original:
    orientation: int
    alpha: Image.Image | None


def is_painted(path: Path) -> bool:
    return path.name.startswith(PREFIX)


def read_reference(path: Path, inputs: Path, max_pixels: int | None) -> list[Image.Image]:
    """As `read_picture`, but from the mask editor's file it gives the painted part."""
    if not is_painted(path):
        return read_picture(path, max_pixels)
    picture = read_picture(path)[0].convert("RGBA")
    paint = ImageOps.invert(picture.getchannel("A"))
    # The brush is soft, and often less than opaque.
    half = ImageStat.Stat(paint).extrema[0][1] / 2
    paint = paint.point(lambda level: 255 * (level > half))
    originals = list(_originals(path, inputs))
    if not originals and covers_the_border(paint):
        raise SaberError(
            f"{path.name} is from the mask editor, which mixes paint with a cut-out's transparency, and the picture "
            "that it was painted on is no longer in the input folder. Upload that again, and paint the subject."
        )
    # A photo and its cut-out can have the same pixels. The paint holds the transparency of the one it was made on.
    cutouts = [item.alpha for item in originals if item.alpha and _hidden_under(paint, item.alpha)]
    alpha = cutouts[0] if cutouts else Image.new("L", picture.size, 255)
    paint = ImageChops.darker(paint, alpha.point(lambda level: 255 * (level > 255 - half)))
    picture.putalpha(ImageChops.darker(paint, alpha) if paint.getbbox() else alpha)
    picture.getexif()[ExifTags.Base.Orientation] = originals[0].orientation if originals else 1
    return [shrunk(ImageOps.exif_transpose(picture), max_pixels)]


def reference_size(path: Path, inputs: Path) -> tuple[int, int]:
    """Of `read_reference`'s picture before it is shrunk, by headers alone for an ordinary file."""
    with opened(path) as file:
        turn, (width, height) = orientation(file), file.size
    if is_painted(path):
        turn = next((original.orientation for original in _originals(path, inputs)), 1)
    return (height, width) if turn in QUARTER_TURNS else (width, height)


def covers_the_border(mask: Image.Image) -> bool:
    """Whether a mask of 0 and 255 looks like a background. A subject often runs off the bottom, so that is left out."""
    width, height = mask.size
    edges = (0, 0, width, 1), (0, 0, 1, height), (width - 1, 0, width, height)
    top, left, right = (ImageStat.Stat(mask.crop(edge)).mean[0] / 255 for edge in edges)
    centre = (
        ImageStat.Stat(mask.crop((width // 4, height // 4, width - width // 4, height - height // 4))).mean[0] / 255
    )
    return (top + left + right) / 3 > max(0.5, centre + 0.02)


def _hidden_under(paint: Image.Image, alpha: Image.Image) -> bool:
    clear = alpha.point(lambda level: 255 * (level == 0))
    return ImageStat.Stat(ImageChops.darker(clear, paint)).sum[0] > 0.5 * ImageStat.Stat(clear).sum[0]


def _originals(path: Path, inputs: Path) -> Iterator[_Original]:
    """The newest file with these pixels, and any others that have transparency."""
    unpainted = path.with_name(path.name.replace(PREFIX, UNPAINTED_PREFIX))
    with opened(unpainted if unpainted.exists() else path) as file:
        size, wanted = file.size, _thumbnail(file)
    files = [item for item in inputs.rglob("*") if item.suffix.lower() in SUFFIXES and item.is_file()]
    found = False
    for candidate in sorted(files, key=os.path.getmtime, reverse=True):
        if candidate.name.startswith("clipspace-"):
            continue
        original = None
        with suppress(SaberError), opened(candidate) as file:
            worth_decoding = file.size == size and (file.has_transparency_data or not found)
            if worth_decoding and ImageStat.Stat(ImageChops.difference(wanted, _thumbnail(file))).mean[0] < SAME_PHOTO:
                alpha = file.convert("RGBA").getchannel("A") if file.has_transparency_data else None
                original = _Original(orientation(file), alpha)
        if original:
            found = True
            yield original


def _thumbnail(file: Image.Image) -> Image.Image:
    file.draft(None, (256, 256))
    return file.convert("RGB").convert("L").resize((32, 32), Image.Resampling.BOX)
