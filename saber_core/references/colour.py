"""A decoded picture in eight-bit sRGB, whatever its depth and colour space."""

import io
import struct
from contextlib import suppress
from typing import cast

from PIL import Image, ImageCms

from ..errors import SaberError

PRIMARIES = {
    9: ((0.6734, 0.2790, -0.0019), (0.1657, 0.6753, 0.0300), (0.1251, 0.0456, 0.7969)),
    12: ((0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)),
}
"""Red, green and blue of BT.2020 and Display P3, as an ICC profile holds them, by their number in a HEIC's nclx."""
HDR_TRANSFERS = (16, 18)


def in_srgb(picture: Image.Image, name: str) -> Image.Image:
    """RGB, or RGBA if it has transparency."""
    profile = picture.info.get("icc_profile") or _profile_of(picture.info.get("nclx_profile") or {}, name)
    # Pillow would clip 16-bit grey to white, and floats to black.
    if picture.mode.startswith("I"):
        picture = picture.convert("I").point(lambda level: level / 257).convert("L")
    elif picture.mode == "F":
        white = max(1.0, cast(float, picture.getextrema()[1]))
        picture = picture.point(lambda level: level * (255 / white)).convert("L")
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


def _profile_of(nclx: dict[str, int], name: str) -> bytes | None:
    """sRGB's profile with other primaries, which Pillow has no call to make."""
    if nclx.get("transfer_characteristics") in HDR_TRANSFERS:
        raise SaberError(f"{name} is an HDR picture, which would look washed out. Export it as JPEG.")
    if (primaries := PRIMARIES.get(nclx.get("color_primaries", 1))) is None:
        return None
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for tag, xyz in zip((b"rXYZ", b"gXYZ", b"bXYZ"), primaries, strict=True):
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(value * 2**16) for value in xyz))
    return bytes(profile)
