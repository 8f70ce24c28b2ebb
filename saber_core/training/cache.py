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

from ..errors import SaberError
from ..files import atomic, content_hash, digest
from ..model.checkpoint import read_metadata, write_tensors
from ..model.geometry import LatentShape, video_size
from .config import TrainConfig
from .samples import Clip
from .scenes import Scene
from .video import Framing

FORMAT = 2
JPEG = (cv2.IMWRITE_JPEG_QUALITY, 97, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)


def key(*parts: Any) -> str:
    return digest([FORMAT, *parts])


def is_whole(path: Path) -> bool:
    """Whether a cached tensor file is there and undamaged."""
    try:
        read_metadata(path)
    except (SaberError, FileNotFoundError):
        return False
    return True


class Cache:
    def __init__(self, config: TrainConfig) -> None:
        self.folder = Path(config.cache or Path(config.out or ".") / "cache")
        for kind in ("hashes", "scenes", "clips", "texts"):
            (self.folder / kind).mkdir(parents=True, exist_ok=True)

    def hash_of(self, path: Path) -> str:
        """Of a file's bytes, remembered between runs for as long as the file is untouched."""
        stat = path.stat()
        name = key(str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        return str(_remembered(self.folder / "hashes" / name, lambda: content_hash(path)))

    def scenes_of(self, video: Path, find: Callable[[Path], list[Scene]]) -> list[Scene]:
        rows = _remembered(self.folder / "scenes" / key(self.hash_of(video)), lambda: find(video))
        return [Scene(start, end, tuple(box), *rest) for start, end, box, *rest in rows]

    def clip_file(self, video_hash: str, ticks: range, framing: Framing, fps: float, vae_hash: str) -> Path:
        name = key(video_hash, ticks.start, ticks.stop, framing, float(fps), vae_hash)
        return self.folder / "clips" / f"{name}.safetensors"

    def text_file(self, caption: str, encoder_hash: str) -> Path:
        return self.folder / "texts" / f"{key(caption, encoder_hash)}.safetensors"


def _remembered(note: Path, make: Callable[[], Any]) -> Any:
    """A JSON value, kept with its own digest so that a damaged note is made again."""
    with suppress(FileNotFoundError, ValueError, TypeError):
        value, check = json.loads(note.read_bytes())
        if digest(value) == check:
            return value
    value = make()
    with atomic(note) as draft:
        draft.write_text(json.dumps([value, digest(value)]), encoding="ascii")
    return value


def pack_frames(frames: np.ndarray) -> list[bytes]:
    """References come from any frame, so every frame is kept, as a JPEG."""
    return [cv2.imencode(".jpg", frame[..., ::-1], JPEG)[1].tobytes() for frame in frames]


def write_clip(path: Path, latent: Tensor, jpegs: Sequence[bytes]) -> None:
    frames = {f"frame{n}": torch.frombuffer(bytearray(jpeg), dtype=torch.uint8) for n, jpeg in enumerate(jpegs)}
    write_tensors(path, {"latent": latent.half().cpu().contiguous(), **frames})


def write_text(path: Path, embedding: Tensor) -> None:
    """umT5 pads to 512 tokens with zeros, which are not stored."""
    used = int(embedding.any(dim=1).flip(0).cummax(0).values.sum())
    write_tensors(path, {"text": embedding[:used].float().cpu().contiguous()})


class CachedClips:
    def __init__(self, named: Sequence[tuple[str, Path, Path]], empty_text: Path, text_length: int) -> None:
        """Each clip's name, file and text file. Text is cut or padded to `text_length`, as Wan does."""
        self.pairs, self.text_length = [(clip, text) for _, clip, text in named], text_length
        self.empty_text = self.text(empty_text)
        self.shapes = [_shape(clip) for clip, _ in self.pairs]
        self.names = [(key(clip.stem, text.stem)[:16], name) for name, clip, text in named]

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
