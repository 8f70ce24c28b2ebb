"""A reference's file, which may be the mask editor's: there, alpha is 0 where the artist painted."""

from pathlib import Path

from PIL import ExifTags, Image, ImageChops, ImageOps

from .files import QUARTER_TURNS, opened, orientation, read_picture, shrunk
from .original import is_painted, mask_in, original_of


def read_reference(path: Path, max_pixels: int | None) -> list[Image.Image]:
    """As `read_picture`, but from the mask editor's file it gives the painted part."""
    if not is_painted(path):
        return read_picture(path, max_pixels)
    picture, paint = read_painted(path, max_pixels)
    if paint.getbbox():
        picture.putalpha(ImageChops.multiply(picture.getchannel("A"), paint))
    return [picture]


def read_painted(path: Path, max_pixels: int | None) -> tuple[Image.Image, Image.Image]:
    """The whole RGBA picture that was painted on, and the paint, which is all 0 if there is none."""
    original = original_of(path)
    picture, paint = read_picture(path)[0].convert("RGB"), original.painted_part(mask_in(path))
    picture.putalpha(original.alpha)
    for layer in picture, paint:
        layer.getexif()[ExifTags.Base.Orientation] = original.orientation
        ImageOps.exif_transpose(layer, in_place=True)
    return shrunk(picture, max_pixels), shrunk(paint, max_pixels)


def reference_size(path: Path) -> tuple[int, int]:
    """Of `read_reference`'s picture before it is shrunk, by headers alone for an ordinary file."""
    with opened(path) as file:
        turn, (width, height) = orientation(file), file.size
    if is_painted(path):
        turn = original_of(path).orientation
    return (height, width) if turn in QUARTER_TURNS else (width, height)
