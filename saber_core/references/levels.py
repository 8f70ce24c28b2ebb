"""Measures of a mask that is held as a grey Pillow image, for code that runs without torch."""

from PIL import Image, ImageStat


def above(mask: Image.Image, level: int) -> Image.Image:
    return mask.point(lambda value: 255 * (value > level))


def total(mask: Image.Image) -> float:
    return ImageStat.Stat(mask).sum[0]


def covers_the_border(mask: Image.Image) -> bool:
    """Whether a mask of 0 and 255 looks like a background. A subject often runs off the bottom, so that is left out."""
    width, height = mask.size
    edges = (0, 0, width, 1), (0, 0, 1, height), (width - 1, 0, width, height)
    top, left, right = (ImageStat.Stat(mask.crop(edge)).mean[0] / 255 for edge in edges)
    centre = (
        ImageStat.Stat(mask.crop((width // 4, height // 4, width - width // 4, height - height // 4))).mean[0] / 255
    )
    return (top + left + right) / 3 > max(0.5, centre + 0.02)
