"""Picture files as people save them, as upright sRGB. Nothing here needs torch."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from ..errors import SaberError
from ..model.family import MAX_REFERENCES
from ..requirements import importing
from .colour import in_srgb

MAX_MEGAPIXELS = 128
SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".webp",
    ".heic",
    ".heif",
    ".hif",
    ".avif",
    ".gif",
    ".tif",
    ".tiff",
    ".bmp",
)
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "GIF", "TIFF", "BMP", "PSD", "JPEG2000", "PPM", "TGA")
SEQUENCES = ("GIF", "PNG", "WEBP", "AVIF", "TIFF")
"""In other formats, further images are gain maps, depth maps or layers."""
QUARTER_TURNS = (5, 6, 7, 8)


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    """The file, within the limits by its header alone. A fault while it is decoded is a SaberError too."""
    _add_formats()
    try:
        with _WholeFile(io.FileIO(path)) as stream, Image.open(stream, formats=FORMATS) as file:
            check_pixels(path.name, *file.size)
            if (frames := frame_count(file)) > MAX_REFERENCES:
                raise SaberError(f"{path.name} has {frames} frames, and the limit is {MAX_REFERENCES}. Save one frame.")
            check_pixels(path.name, file.width, file.height * frames)
            stream.is_decoding = True
            yield file
    except SaberError:
        raise
    except Image.DecompressionBombError:
        raise SaberError(f"{path.name} is over the limit of {MAX_MEGAPIXELS} megapixels. Shrink it.") from None
    except UnidentifiedImageError:
        raise SaberError(f"{path.name} is not a picture, or is cut short. Save it again as PNG or JPEG.") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        if cause := getattr(error, "strerror", None):
            raise SaberError(f"cannot open {path} ({cause}).") from None
        raise SaberError(f"{path.name} is cut short or damaged ({error}). Copy or save it again.") from None


def check_pixels(name: str, width: int, height: int) -> None:
    if width * height > MAX_MEGAPIXELS * 1e6:
        raise SaberError(
            f"{name} has {width * height / 1e6:.0f} megapixels, over the limit of {MAX_MEGAPIXELS}. Shrink it."
        )


def frame_count(file: Image.Image) -> int:
    return getattr(file, "n_frames", 1) if file.format in SEQUENCES else 1


def orientation(file: Image.Image) -> int:
    """What is still needed to stand it upright. Pillow does that to a TIFF by itself."""
    return 1 if file.format == "TIFF" else int(file.getexif().get(ExifTags.Base.Orientation, 1))


def read_picture(path: Path, max_pixels: int | None = None) -> list[Image.Image]:
    """Its frames, all RGB, or all RGBA if any has transparency."""
    frames = []
    with opened(path) as file:
        for page in (pages := _pages(file)):
            if frame_count(file) > 1:
                file.seek(page)
                check_pixels(path.name, file.width, file.height * len(pages))
            file.draft(None, bounded(file.size, max_pixels))
            frames.append(shrunk(in_srgb(ImageOps.exif_transpose(file), path.name), max_pixels))
    if len({frame.size for frame in frames}) > 1:
        raise SaberError(f"{path.name} holds pages of different sizes. Save the one that you want.")
    transparent = any(frame.mode == "RGBA" and frame.getchannel("A").getextrema()[0] != 255 for frame in frames)
    return [frame.convert("RGBA" if transparent else "RGB") for frame in frames]


def bounded(size: tuple[int, int], max_pixels: int | None) -> tuple[int, int]:
    zoom = min(1, math.sqrt(max_pixels / math.prod(size))) if max_pixels else 1
    return max(1, round(size[0] * zoom)), max(1, round(size[1] * zoom))


def shrunk(picture: Image.Image, max_pixels: int | None) -> Image.Image:
    return picture.resize(bounded(picture.size, max_pixels), Image.Resampling.LANCZOS, reducing_gap=3.0)


def _pages(file: Image.Image) -> list[int]:
    """The numbers of its frames, without a TIFF's thumbnails."""
    pages = list(range(frame_count(file)))
    if not isinstance(file, TiffImagePlugin.TiffImageFile):
        return pages
    return [page for page in pages if not _is_thumbnail(file, page)] or pages


def _is_thumbnail(file: TiffImagePlugin.TiffImageFile, page: int) -> bool:
    file.seek(page)
    return bool(file.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 1)


class _WholeFile(io.BufferedReader):
    """Pillow fills a missing part with grey if a pack has set LOAD_TRUNCATED_IMAGES, which all threads share."""

    is_decoding = False

    def read(self, size: int | None = -1, /) -> bytes:
        data = super().read(size)
        if self.is_decoding and not data and not self.peek(1):
            raise OSError("it ends too soon")
        return data


@cache
def _add_formats() -> None:
    with importing("Pillow 11.3 or newer"):
        from PIL import AvifImagePlugin  # noqa: F401 (without it, Pillow cannot go through FORMATS)
    with importing("pillow-heif"):
        from pillow_heif import register_heif_opener

    register_heif_opener()
