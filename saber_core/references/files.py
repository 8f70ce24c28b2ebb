"""Picture files as people save them, as upright sRGB. Nothing here needs torch."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps, UnidentifiedImageError

from ..errors import SaberError
from ..model.family import MAX_REFERENCES
from ..requirements import importing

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
    # ComfyUI and other packs turn this on, and a missing part would then be filled in with grey.
    lenient, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, False
    try:
        with Image.open(path, formats=FORMATS) as file:
            check_pixels(path.name, *file.size)
            if (frames := frame_count(file)) > MAX_REFERENCES:
                raise SaberError(f"{path.name} has {frames} frames, and the limit is {MAX_REFERENCES}. Save one frame.")
            check_pixels(path.name, file.width, file.height * frames)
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
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = lenient


def check_pixels(name: str, width: int, height: int) -> None:
    if width * height > MAX_MEGAPIXELS * 1e6:
        raise SaberError(
            f"{name} has {width * height / 1e6:.0f} megapixels, over the limit of {MAX_MEGAPIXELS}. Shrink it."
        )


def frame_count(file: Image.Image) -> int:
    return getattr(file, "n_frames", 1) if file.format in SEQUENCES else 1


def orientation(file: Image.Image) -> int:
    return int(file.getexif().get(ExifTags.Base.Orientation, 1))


def read_picture(path: Path, max_pixels: int | None = None) -> list[Image.Image]:
    """Its frames, all RGB, or all RGBA if any has transparency."""
    frames = []
    with opened(path) as file:
        for index in range(count := frame_count(file)):
            if count > 1:
                file.seek(index)
                check_pixels(path.name, file.width, file.height * count)
            file.draft(None, bounded(file.size, max_pixels))
            frames.append(shrunk(_in_srgb(ImageOps.exif_transpose(file)), max_pixels))
    if len({frame.size for frame in frames}) > 1:
        raise SaberError(f"{path.name} holds pages of different sizes. Save the one that you want.")
    transparent = any(frame.mode == "RGBA" and frame.getchannel("A").getextrema()[0] != 255 for frame in frames)
    return [frame.convert("RGBA" if transparent else "RGB") for frame in frames]


def bounded(size: tuple[int, int], max_pixels: int | None) -> tuple[int, int]:
    zoom = min(1, math.sqrt(max_pixels / math.prod(size))) if max_pixels else 1
    return max(1, round(size[0] * zoom)), max(1, round(size[1] * zoom))


def shrunk(picture: Image.Image, max_pixels: int | None) -> Image.Image:
    return picture.resize(bounded(picture.size, max_pixels), Image.Resampling.LANCZOS, reducing_gap=3.0)


def _in_srgb(picture: Image.Image) -> Image.Image:
    profile = picture.info.get("icc_profile")
    if picture.mode.startswith("I"):  # 16-bit grey, which Pillow would clip
        picture = picture.convert("I").point(lambda level: level / 257).convert("L")
    alpha = picture.convert("RGBA").getchannel("A") if picture.has_transparency_data else None
    if picture.mode not in ("RGB", "CMYK", "L", "LAB"):
        picture = picture.convert("L" if picture.mode == "LA" else "RGB")
    if profile:
        with suppress(ImageCms.PyCMSError):  # Viewers too ignore a profile that is damaged or for other channels.
            srgb = ImageCms.createProfile("sRGB")
            picture = ImageCms.profileToProfile(picture, io.BytesIO(profile), srgb, outputMode="RGB") or picture
    if picture.mode != "RGB":
        picture = picture.convert("RGB")
    if alpha:
        picture.putalpha(alpha)
    return picture


@cache
def _add_formats() -> None:
    with importing("Pillow 11.3 or newer"):
        from PIL import AvifImagePlugin  # noqa: F401 (without it, Pillow cannot go through FORMATS)
    with importing("pillow-heif"):
        from pillow_heif import register_heif_opener

    register_heif_opener()
