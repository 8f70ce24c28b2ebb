"""The picture that a mask editor's file was painted on.

The editor drops a photo's rotation, and merges the paint with a cut-out's transparency. Both are recorded in a private
chunk of the editor's PNG, so that they go wherever the file goes.
"""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import ExifTags, Image, ImageChops, ImageFilter, ImageOps, ImageStat, PngImagePlugin

from ..errors import SaberError
from ..files import atomic
from .files import SUFFIXES, opened, orientation
from .levels import above, covers_the_border, total

PREFIX = "clipspace-painted-masked-"
UNPAINTED_PREFIX = "clipspace-mask-"
"""The editor's copy without the strokes of its colour brush."""
CHUNK = b"saBr"
END_OF_HEADER = 33
"""In bytes: a PNG's signature and its IHDR chunk."""
SAME_PHOTO = 4
"""Grey levels by which thumbnails may differ, since the browser applies a colour profile."""
FAINTEST_STROKE = 8
MIRRORS = (None, Image.Transpose.FLIP_LEFT_RIGHT, Image.Transpose.FLIP_TOP_BOTTOM)
TURNS = tuple(turn for turn in Image.Transpose if turn not in MIRRORS)


@dataclass(frozen=True)
class Original:
    alpha: Image.Image
    """Its own transparency, lying as it did in the editor."""
    orientation: int = 1
    """As in EXIF: what is still needed to stand it upright."""

    def painted_part(self, mask: Image.Image) -> Image.Image:
        """Of the editor's `mask`, as 0 and 255. It is all 0 if nothing was painted."""
        strokes = ImageChops.subtract(mask, ImageOps.invert(self.alpha))
        # The brush is soft, and often less than opaque.
        half = max(FAINTEST_STROKE, ImageStat.Stat(strokes).extrema[0][1] // 2)
        least = self.alpha.point(lambda level: max(1, level * half // 255))
        return above(ImageChops.subtract(strokes, least), 0)


def is_painted(path: Path) -> bool:
    return path.name.startswith(PREFIX)


def mask_in(path: Path) -> Image.Image:
    """255 where the artist painted, or where the original was transparent."""
    with opened(path) as file:
        return ImageOps.invert(file.convert("RGBA").getchannel("A"))


def original_of(path: Path, folder: Path | None = None) -> Original:
    """As recorded. Without a record, it is looked for in `folder`, or else where the editor would have found it."""
    if recorded := _recorded(path):
        return recorded
    return _looked_up(path, folder or (path.parents[1] if path.parent.name == "clipspace" else path.parent))


def record(path: Path, source: Path) -> None:
    """Notes in the editor's file that it was painted on `source`, unless it has a record."""
    if not _recorded(path) and (originals := _readings(source, _EditorFile.of(path))):
        _write(path, originals[0])


def keep_original(path: Path, folder: Path) -> None:
    """Gives a file with no record the one that a search finds, so that later uploads cannot change its result."""
    if is_painted(path) and not _recorded(path):
        _write(path, _looked_up(path, folder))


def with_record(path: Path) -> bytes:
    """The editor's file, as it can be sent where its original is not."""
    return path.read_bytes() if _recorded(path) else _with(path, original_of(path))


def _recorded(path: Path) -> Original | None:
    with opened(path) as file:
        for name, content, *_ in getattr(file, "private_chunks", ()):
            if name == CHUNK:
                alpha = Image.open(io.BytesIO(content), formats=["PNG"])
                # Another program may have resized the file, and kept the chunk.
                return Original(alpha.convert("L"), orientation(alpha)) if alpha.size == file.size else None
    return None


def _with(path: Path, original: Original) -> bytes:
    exif, content, chunk = Image.Exif(), io.BytesIO(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = original.orientation
    original.alpha.save(content, "png", exif=exif)
    PngImagePlugin.putchunk(chunk, CHUNK, content.getvalue())
    png = path.read_bytes()
    return png[:END_OF_HEADER] + chunk.getvalue() + png[END_OF_HEADER:] if png.startswith(b"\x89PNG") else png


def _write(path: Path, original: Original) -> None:
    with suppress(OSError), atomic(path) as draft:  # In a read-only folder, it is looked up each time.
        draft.write_bytes(_with(path, original))


@dataclass(frozen=True)
class _EditorFile:
    mask: Image.Image
    thumbnail: Image.Image

    @classmethod
    def of(cls, path: Path) -> "_EditorFile":
        with opened(_unpainted(path)) as file:
            return cls(mask_in(path), _thumbnail(file))


def _unpainted(path: Path) -> Path:
    copy = path.with_name(path.name.replace(PREFIX, UNPAINTED_PREFIX))
    return copy if copy.exists() else path


def _thumbnail(file: Image.Image) -> Image.Image:
    file.draft(None, (256, 256))
    return file.convert("RGB").convert("L").resize((32, 32), Image.Resampling.BOX)


def _readings(source: Path, edited: _EditorFile) -> list[Original]:
    """One for each way of mirroring and turning `source` that gives the edited picture, the likeliest first."""
    with opened(_unpainted(source)) as file:
        if sorted(file.size) != sorted(edited.mask.size):
            return []
        size, small = file.size, _thumbnail(file)
        alpha = file.convert("RGBA").getchannel("A") if file.has_transparency_data else Image.new("L", size, 255)
        own = original_of(source) if is_painted(source) else Original(alpha, orientation(file))
    found = []
    for change in (*MIRRORS, *TURNS):
        turned = small if change is None else small.transpose(change)
        difference = ImageStat.Stat(ImageChops.difference(edited.thumbnail, turned)).mean[0]
        if difference < SAME_PHOTO:
            alpha = own.alpha if change is None else own.alpha.transpose(change)
            # Whoever turns a picture in the editor has stood it upright.
            reading = Original(alpha, 1 if change in TURNS else own.orientation)
            if alpha.size == edited.mask.size:
                found.append((not _is_merged(alpha, edited.mask), round(difference), reading))
    return [reading for *_, reading in sorted(found, key=lambda one: one[:2])]


def _looked_up(path: Path, folder: Path) -> Original:
    edited = _EditorFile.of(path)
    candidates = list(_candidates(folder, edited))
    best = max((fit for _, _, fit in candidates), default=0)
    found = {name: original for name, original, fit in candidates if fit == best}
    results = {(one.orientation, one.painted_part(edited.mask).tobytes()): name for name, one in found.items()}
    if len(results) > 1:
        raise SaberError(
            f"{path.name} is from the mask editor, and may have been painted on {' or '.join(results.values())}, "
            "which give different results. Load the right one, and paint it again."
        )
    photo = Original(Image.new("L", edited.mask.size, 255))
    if not found and covers_the_border(photo.painted_part(edited.mask)):
        raise SaberError(
            f"{path.name} is from the mask editor, which mixes paint with a cut-out's transparency, and no picture in "
            f"the {folder.resolve().name} folder matches it. Put back the one that it was painted on, or paint again."
        )
    return next(iter(found.values()), photo)


def _candidates(folder: Path, edited: _EditorFile) -> Iterator[tuple[str, Original, int]]:
    """Each file with the same pixels, and how well its transparency fits the mask, from 0 to 2."""
    for path in sorted(folder.rglob("*")):
        if path.suffix.lower() in SUFFIXES and not path.name.startswith(("clipspace-", ".")):
            with suppress(SaberError):
                for reading in _readings(path, edited)[:1]:
                    yield path.name, reading, _fit(path, reading.alpha, edited.mask)


def _fit(path: Path, alpha: Image.Image, mask: Image.Image) -> int:
    if _is_traced(alpha, mask):
        return 2  # No hand paints exactly along a cut-out's edge.
    with opened(path) as file:
        # The editor merges the transparency of RGBA files alone. Without it, the artist must have pressed Clear.
        return 1 if file.mode != "RGBA" or _is_merged(alpha, mask) else 0


def _is_merged(alpha: Image.Image, mask: Image.Image) -> bool:
    """Whether the mask holds the transparent part. The artist may have erased some."""
    clear = ImageOps.invert(above(alpha, 0))
    return total(ImageChops.darker(clear, mask)) >= 0.5 * total(clear)


def _is_traced(alpha: Image.Image, mask: Image.Image) -> bool:
    """Whether the mask ends just where the transparency does, along a good part of its edge."""
    clear = ImageOps.invert(above(alpha, 127))
    if not clear.getbbox():
        return False
    marked = above(mask, 127)
    edge, marked_edge = (ImageChops.subtract(one.filter(ImageFilter.MaxFilter(3)), one) for one in (clear, marked))
    return total(ImageChops.darker(edge, marked_edge)) > 0.25 * total(edge)
