"""The reference functions, over the host's IMAGE batches, with its progress bar and Cancel."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import comfy.model_management
import comfy.utils
import folder_paths
import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from ..errors import SaberError
from ..files import content_hash
from ..model.family import MAX_REFERENCES, Family, check_limit
from ..model.geometry import check_canvas
from ..recent import Recent
from ..references.cast import Character
from ..references.fit import (
    CENTRED,
    NOTHING_VISIBLE,
    Placement,
    check_picture,
    fit,
    stacked,
    subject_of,
    to_bytes,
    within,
)
from ..references.original import keep_original
from ..references.painted import read_painted, read_reference, reference_size

MAX_LOADED_PIXELS = 2_500_000
"""Six times an 832x480 frame. Sixteen references of this size, and their cut-outs, take about 1 GB."""
STRENGTHS = (0.01, 100.0)

_padded = WeakIdKeyDictionary()
"""What each of Pad's results was made from, so that Encode References can fit it afresh at any size and fill.

This makes a result depend on more than its inputs' values, and is the lesser evil. An IMAGE has no room for a note,
and without it a Pad of another size than the video would shrink its subject twice, in silence. The pixels cannot tell
Pad's padding from a margin that the artist wants. A copy of the tensor is merely fitted as it is.
"""
_views: Recent[Tensor] = Recent(MAX_REFERENCES)


@dataclass(frozen=True, eq=False)
class Reference:
    socket: int
    """A character's views count on from the node's last socket."""
    label: str
    """Where it came from, for people."""
    image: Tensor
    """`[H, W, 3]` or `[H, W, 4]`"""
    strength: float = 1.0
    placement: Placement = CENTRED
    placed: bool = False
    """Whether it went through Pad."""
    mention: int | None = None
    """Which of the prompt's mentions is the first to point at it, counted from 0."""

    @property
    def caption(self) -> str:
        whole = ", whole picture" if self.image.shape[-1] == 3 else ""
        return self.label + whole + (f", strength {self.strength:g}" if self.strength != 1 else "")


def load(path: Path, max_pixels: int | None) -> Tensor:
    """`[B, H, W, 3]`, or `[B, H, W, 4]` for a file with transparency."""
    return _as_tensor(read_reference(with_original_kept(path), max_pixels))


def load_painted(path: Path, max_pixels: int | None) -> tuple[Tensor, Tensor]:
    """The mask editor's file as the whole picture `[H, W, 4]`, and the paint `[H, W]`."""
    whole, paint = read_painted(with_original_kept(path), max_pixels)
    return _as_tensor([whole])[0], _as_tensor([paint])[0]


def file_size(path: Path) -> tuple[int, int]:
    return reference_size(with_original_kept(path))


def file_id(path: Path) -> str:
    return content_hash(with_original_kept(path))[:8]


def with_original_kept(path: Path) -> Path:
    """The same file. If it is the mask editor's, it now knows its original."""
    keep_original(path, Path(folder_paths.get_input_directory()))
    return path


def _as_tensor(frames: Sequence[Image.Image]) -> Tensor:
    return torch.from_numpy(np.stack([np.asarray(frame) for frame in frames])).div(255)


def pad(images: Tensor, width: int, height: int, fill: float, placement: Placement, padded: bool = True) -> Tensor:
    """`[B, H, W, C]` to `[B, height, width, 4]` or, if not `padded`, to at most that."""
    check_limit(len(images))
    check_canvas(width, height)
    if not padded:
        return stacked([within(image, width, height, fill, placement) for image in watched(list(images))], fill)
    fitted = torch.stack([fit(image, width, height, fill, placement) for image in watched(list(images))])
    _padded[fitted] = images, placement
    return fitted


def gather(
    sockets: Sequence[Tensor | None], characters: Sequence[Character], strengths: str, family: Family
) -> list[Reference]:
    """Every image in every socket, and then the characters' views. `sockets` are all the node's, in order."""
    # Counted before a view is read, and again afterwards, since a file may hold several frames.
    counts = {f"reference{index}": len(images) for index, images in enumerate(sockets) if images is not None}
    counts |= {f"@{character.name}": len(character.views) for character in characters}
    family.check_count(sum(counts.values()), ", ".join(f"{count} from {name}" for name, count in counts.items()))
    references = []
    for index, (images, strength) in enumerate(zip(sockets, _read_strengths(strengths), strict=True)):
        if images is not None:
            source, placement = _padded.get(images, (images, CENTRED))
            placed = source is not images
            references += [Reference(index, f"reference{index}", one, strength, placement, placed) for one in source]
    views = [(character.name, path) for character in characters for path in character.views]
    for index, (name, path) in enumerate(views, start=len(sockets)):
        references += [Reference(index, f"@{name}, {path.name}", one) for one in _view(name, path)]
    family.check_count(len(references))
    return references


def _view(character: str, path: Path) -> Tensor:
    """As Load Reference gives it. The latest are kept, so that a new prompt decodes no file again."""
    try:
        view = _views.get((path, content_hash(path)), lambda: load(path, MAX_LOADED_PIXELS))
    except SaberError as error:
        raise SaberError(f"@{character}: {error}") from None
    if not all(subject_of(frame).any() for frame in view):
        raise SaberError(f"@{character}, {path.name}: {NOTHING_VISIBLE}")
    return view


def to_png(image: Tensor) -> bytes:
    """Without an alpha channel if it has no transparency."""
    check_picture(image)
    pixels = to_bytes(image.cpu())
    is_opaque = (pixels[..., 3:] == 255).all()
    file = io.BytesIO()
    Image.fromarray(pixels[..., :3] if is_opaque else pixels).save(file, "png", compress_level=1)
    return file.getvalue()


def watched[Item](items: Sequence[Item]) -> Iterator[Item]:
    progress = comfy.utils.ProgressBar(len(items))
    for item in items:
        comfy.model_management.throw_exception_if_processing_interrupted()
        yield item
        progress.update(1)


def _read_strengths(text: str) -> list[float]:
    """One for every socket. A muted socket keeps its number, although the host does not say that it is there."""
    least, most = STRENGTHS
    form = f'Write a number from {least:g} to {most:g} for each socket, from reference0 on, such as "1, 2, 0.5".'
    if re.search(r"(^|[,;])\s*[,;]", text):
        raise SaberError(
            f"strengths is {text!r:.80}, which leaves a number out. Write 1 there, even for a muted socket."
        )
    words = text.replace(";", " ").split()
    for word in words:
        if pair := re.fullmatch(r"(\d+),(\d+),?", word):
            raise SaberError(
                f"strengths is {text!r:.80}, which could be read in two ways. "
                f'Write "{pair[1]}.{pair[2]}" for one number, or "{pair[1]}, {pair[2]}" for two.'
            )
    try:
        factors = [float(number) for word in words for number in word.split(",") if number]
    except ValueError:
        raise SaberError(f"strengths is {text!r:.80}. {form}") from None
    if not all(least <= factor <= most for factor in factors):
        raise SaberError(f"strengths is {text!r:.80}. {form}")
    if len(factors) > MAX_REFERENCES:
        raise SaberError(f"strengths has {len(factors)} numbers, and there are {MAX_REFERENCES} sockets. {form}")
    return factors + [1.0] * (MAX_REFERENCES - len(factors))
