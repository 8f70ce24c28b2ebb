"""Latents, frames and text embeddings on disk. A file's name is the hash of all that its content depends on."""

from collections.abc import Sequence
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
from ..model.checkpoint import write_tensors
from ..model.geometry import LatentShape, video_size
from .config import TrainConfig
from .samples import Clip
from .video import read_clip

FORMAT = 1
JPEG = (cv2.IMWRITE_JPEG_QUALITY, 97, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444)


def key(*parts: Any) -> str:
    return digest([FORMAT, *parts])


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        for kind in ("hashes", "clips", "texts"):
            (folder / kind).mkdir(parents=True, exist_ok=True)

    def hash_of(self, path: Path) -> str:
        """Of a file's bytes, remembered between runs for as long as the file is untouched."""
        stat = path.stat()
        note = self.folder / "hashes" / key(str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        if not note.exists():
            with atomic(note) as draft:
                draft.write_text(content_hash(path), encoding="ascii")
        return note.read_text(encoding="ascii")

    def clip_file(self, video: Path, config: TrainConfig, vae_hash: str) -> Path:
        geometry = (config.width, config.height, config.frames, config.min_frames, float(config.fps))
        return self.folder / "clips" / f"{key(self.hash_of(video), geometry, vae_hash)}.safetensors"

    def text_file(self, caption: str, encoder_hash: str) -> Path:
        return self.folder / "texts" / f"{key(caption, encoder_hash)}.safetensors"


def decode_clip(video: Path, config: TrainConfig) -> tuple[Tensor, list[bytes]] | str:
    """Runs in a loader worker, which must not import the host. A string is the reason why the clip cannot be used."""
    try:
        frames = read_clip(video, config)
    except SaberError as error:
        return str(error)
    return torch.from_numpy(frames), pack_frames(frames)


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
    def __init__(self, pairs: Sequence[tuple[Path, Path]], empty_text: Path, text_length: int) -> None:
        """`pairs` are clip files with their text files. Text is cut or padded to `text_length`, as Wan does."""
        self.pairs, self.text_length = pairs, text_length
        self.empty_text = self._text(empty_text)
        self.shapes = [_shape(clip) for clip, _ in pairs]
        self.identity = f"{len(pairs)} clips, {key([(clip.stem, text.stem) for clip, text in pairs])[:12]}"

    def load(self, index: int) -> Clip:
        clip, text = self.pairs[index]
        file = safe_open(clip, framework="pt")

        def frame(number: int) -> np.ndarray:
            picture = cv2.imdecode(file.get_tensor(f"frame{number}").numpy(), cv2.IMREAD_COLOR)
            return cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)

        return Clip(file.get_tensor("latent"), self._text(text), video_size(self.shapes[index])[2], frame)

    def to_latent(self, videos: Tensor) -> Tensor:
        return videos

    def _text(self, path: Path) -> Tensor:
        with safe_open(path, framework="pt") as file:
            text = file.get_tensor("text")
        return F.pad(text, (0, 0, 0, self.text_length - len(text)))


def _shape(path: Path) -> LatentShape:
    with safe_open(path, framework="pt") as file:
        _, frames, height, width = file.get_slice("latent").get_shape()
    return frames, height, width
