"""Captioned contact sheets, for previews."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from .fit import to_bytes

GAP = 4
TEXT_SIZE = 18
PAPER = (32, 32, 32)


def sheet(pictures: Sequence[Tensor], captions: Sequence[str], side: int = 384, columns: int | None = None) -> Tensor:
    """`[H, W, 3]` grid of RGB or RGBA pictures, each within `side` pixels. Transparency shows as a checkerboard."""
    tiles = [thumbnail(picture, side) for picture in pictures]
    columns = columns or math.ceil(math.sqrt(len(tiles)))
    cell_width = max(side, *(tile.width for tile in tiles)) + GAP
    wrapper = textwrap.TextWrapper(round(cell_width / (0.55 * TEXT_SIZE)), break_on_hyphens=False)
    texts = [wrapper.wrap(caption) for caption in captions]
    text_height = max(map(len, texts)) * (TEXT_SIZE + GAP) + GAP
    cell_height = max(tile.height for tile in tiles) + text_height + GAP

    page = Image.new("RGB", (columns * cell_width + GAP, math.ceil(len(tiles) / columns) * cell_height), PAPER)
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(TEXT_SIZE)
    for index, (tile, lines) in enumerate(zip(tiles, texts, strict=True)):
        left, top = index % columns * cell_width + GAP, index // columns * cell_height
        draw.text((left, top + 2), "\n".join(lines), fill="white", font=font, spacing=GAP)
        page.paste(tile, (left + (cell_width - GAP - tile.width) // 2, top + text_height))
    return torch.from_numpy(np.array(page)) / 255


def thumbnail(picture: Tensor, side: int) -> Image.Image:
    height, width = picture.shape[:2]
    stride = max(1, max(height, width) // (2 * side))
    size = (max(1, width * side // max(height, width)), max(1, height * side // max(height, width)))
    tile = Image.fromarray(to_bytes(picture[::stride, ::stride])).convert("RGBA").resize(size)
    checks = (np.indices(size[::-1]) // 12).sum(0) % 2 * 40 + 90
    return Image.alpha_composite(Image.fromarray(checks.astype(np.uint8)).convert("RGBA"), tile).convert("RGB")
