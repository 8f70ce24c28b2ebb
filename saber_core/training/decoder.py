"""Decodes clips for the cache in loader workers, which must not import the host."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import IterableDataset, get_worker_info

from ..errors import SaberError
from .cache import pack_frames
from .shots import read_frames
from .video import Framing

Wanted = dict[Path, tuple[range, Framing]]
"""A video's clips, by the cache file that each is to become."""


class Decoder(IterableDataset[Any]):
    def __init__(self, videos: Sequence[tuple[Path, Wanted]], fps: float) -> None:
        self.videos, self.fps = videos, fps

    def __iter__(self) -> Iterator[tuple[Path, Any]]:
        """A cache file with its frames and their JPEGs, or a video with the reason why it cannot be used."""
        worker = get_worker_info()
        for video, clips in self.videos[worker.id :: worker.num_workers] if worker else self.videos:
            files = list(clips)
            try:
                for number, frames in read_frames(video, list(clips.values()), self.fps):
                    yield files[number], (torch.from_numpy(frames), pack_frames(frames))
            except SaberError as error:
                yield video, str(error)
