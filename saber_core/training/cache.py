"""Latents, frames and text embeddings on disk. A file's name is the hash of all that its content depends on."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from safetensors import safe_open
from torch import Tensor

from ..files import atomic, content_hash, digest
from ..model.checkpoint import write_tensors
from ..model.geometry import LatentShape, video_size
from . import sequences
from .config import TrainConfig
from .samples import Clip, Source, Span
from .scenes import Scene
from .video import Framing

FORMAT = 2
NOTES = ".saber"
"""In the footage's folder, where `caption` leaves the shots that it found."""
JPEG = (cv2.IMWRITE_JPEG_QUALITY, 97, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)


def key(*parts: Any) -> str:
    return digest([FORMAT, *parts])


def is_whole(path: Path) -> bool:
    """Whether a cached tensor file is there, with the very bytes that were written."""
    try:
        return path.with_suffix(".hash").read_bytes() == content_hash(path).encode()
    except FileNotFoundError:
        return False


class Notes:
    """What has been found out about files. Notes that are `shared` by another command are read, and never written."""

    def __init__(self, folder: Path, shared: Path | None = None) -> None:
        self.folder, self.shared = folder, shared
        for kind in ("hashes", "scenes"):
            (folder / kind).mkdir(parents=True, exist_ok=True)

    def hash_of(self, path: Path) -> str:
        """Of a file's bytes, or of a folder's frames, remembered between runs for as long as they are untouched."""
        files = sequences.frames_in(path) if path.is_dir() else [path]
        stats = [(str(file.resolve()), file.stat()) for file in files]
        name = key(*(part for file, one in stats for part in (file, one.st_size, one.st_mtime_ns, one.st_ctime_ns)))

        def read() -> str:
            return digest(list(map(content_hash, files))) if path.is_dir() else content_hash(path)

        return str(self._remembered(f"hashes/{name}", read))

    def scenes_of(self, video: Path, find: Callable[[Path], list[Scene]], old_shots: bool) -> list[Scene]:
        name = key(self.hash_of(video)) if old_shots else key(self.hash_of(video), "without flashes and black")
        rows = self._remembered(f"scenes/{name}", lambda: find(video))
        return [Scene(start, end, tuple(box), *rest) for start, end, box, *rest in rows]

    def _remembered(self, name: str, make: Callable[[], Any]) -> Any:
        """A JSON value, kept with its own digest so that a damaged note is made again."""
        for folder in filter(None, (self.folder, self.shared)):
            with suppress(OSError, ValueError, TypeError):
                value, check = json.loads((folder / name).read_bytes())
                if digest(value) == check:
                    return value
        value = make()
        with atomic(self.folder / name) as draft:
            draft.write_text(json.dumps([value, digest(value)]), encoding="ascii")
        return value


class Cache(Notes):
    def __init__(self, config: TrainConfig) -> None:
        data = Path(config.data)
        folder = Path(config.cache or Path(config.out or ".") / "cache")
        super().__init__(folder, (data if data.is_dir() else data.parent) / NOTES)
        for kind in ("clips", "texts"):
            (self.folder / kind).mkdir(exist_ok=True)

    def clip_file(self, video_hash: str, ticks: range, framing: Framing, fps: float, vae_hash: str) -> Path:
        # Released runs know their clips by names that were made before a framing could be deinterlaced.
        framed = framing if framing.deinterlaced else framing[:2]
        name = key(video_hash, ticks.start, ticks.stop, framed, float(fps), vae_hash)
        return self.folder / "clips" / f"{name}.safetensors"

    def text_file(self, caption: str, encoder_hash: str) -> Path:
        return self.folder / "texts" / f"{key(caption, encoder_hash)}.safetensors"


def pack_frames(frames: np.ndarray) -> list[bytes]:
    """References come from any frame, so every frame is kept, as a JPEG."""
    return [cv2.imencode(".jpg", frame[..., ::-1], JPEG)[1].tobytes() for frame in frames]


def write_clip(path: Path, latent: Tensor, jpegs: Sequence[bytes]) -> None:
    frames = {f"frame{n}": torch.frombuffer(bytearray(jpeg), dtype=torch.uint8) for n, jpeg in enumerate(jpegs)}
    _write(path, {"latent": latent.half().cpu().contiguous(), **frames})


def write_text(path: Path, embedding: Tensor) -> None:
    """umT5 pads to 512 tokens with zeros, which are not stored."""
    used = int(embedding.any(dim=1).flip(0).cummax(0).values.sum())
    _write(path, {"text": embedding[:used].float().cpu().contiguous()})


def _write(path: Path, tensors: dict[str, Tensor]) -> None:
    write_tensors(path, tensors)
    with atomic(path.with_suffix(".hash")) as draft:
        draft.write_text(content_hash(path), encoding="ascii")


class CachedClips:
    def __init__(
        self, named: Sequence[tuple[str, Span, Path, Path]], files: list[Span], empty_text: Path, text_length: int
    ) -> None:
        """Each clip's name, footage, file and text file. Text is cut or padded to `text_length`, as Wan does."""
        self.pairs, self.files, self.text_length = [(clip, text) for *_, clip, text in named], files, text_length
        self.empty_text = self.text(empty_text)
        self.shapes = [_shape(clip) for clip, _ in self.pairs]
        self.sources = [Source(key(clip.stem, text.stem)[:16], name, span) for name, span, clip, text in named]

    def load(self, index: int) -> Clip:
        clip, text = self.pairs[index]
        file = safe_open(clip, framework="pt")

        def frame(number: int) -> np.ndarray:
            picture = cv2.imdecode(file.get_tensor(f"frame{number}").numpy(), cv2.IMREAD_COLOR_RGB)
            assert picture is not None
            return picture

        return Clip(file.get_tensor("latent"), self.text(text), video_size(self.shapes[index])[2], frame)

    def to_latent(self, videos: Tensor) -> Tensor:
        return videos

    def text(self, path: Path) -> Tensor:
        with safe_open(path, framework="pt") as file:
            text = file.get_tensor("text")
        return F.pad(text, (0, 0, 0, self.text_length - len(text)))


def _shape(path: Path) -> LatentShape:
    with safe_open(path, framework="pt") as file:
        _, frames, height, width = file.get_slice("latent").get_shape()
    return frames, height, width
