"""Decode the start of a video at the model's frame rate and at its bucket's size."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import av
import numpy as np

from ..errors import SaberError
from ..model.geometry import TOKEN, whole_length
from .config import TrainConfig

ASPECTS = (1.0, 4 / 3, 16 / 9, 7 / 3)


def bucket(aspect: float, config: TrainConfig) -> tuple[int, int]:
    """The `(width, height)` of about the configured area, among a few shapes, that is nearest to `aspect`."""
    long, short = max(config.width, config.height), min(config.width, config.height)
    sizes = [(long, short)]
    for other in ASPECTS:
        if abs(math.log(other * short / long)) > 0.1:
            width = math.sqrt(long * short * other)
            sizes.append((max(1, round(width / TOKEN)) * TOKEN, max(1, round(width / other / TOKEN)) * TOKEN))
    sizes += [(height, width) for width, height in sizes]
    return min(sizes, key=lambda size: abs(math.log(size[0] / size[1] / aspect)))


def read_clip(path: Path, config: TrainConfig) -> np.ndarray:
    """`[1+4n, H, W, 3]` uint8, upright. Decoding stops after `config.frames` frames, however long the video is."""
    try:
        # A file object, so that FFmpeg never reads a name as a URL or a pattern.
        with path.open("rb") as file, av.open(file, "r") as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream):
                raise SaberError("it has no video stream.")
            stream.thread_type = "AUTO"
            shown = _resampled(container.decode(stream), float(stream.guessed_rate or config.fps), config.fps)
            pixel_aspect = float(stream.sample_aspect_ratio or 1)
            frames = [_fitted(frame, pixel_aspect, config) for frame in islice(shown, config.frames)]
    except (av.FFmpegError, OSError) as error:
        raise SaberError(f"it cannot be decoded ({error.strerror}). Export it again.") from error
    needed = min(config.min_frames, config.frames)
    if whole_length(len(frames)) < needed:
        raise SaberError(f"too short: {len(frames)} frames at {config.fps:g} fps, and min_frames is {needed}.")
    if len({frame.shape for frame in frames}) > 1:
        raise SaberError("its shape changes part of the way through. Cut it there.")
    return np.stack(frames[: whole_length(len(frames))])


def _resampled(frames: Iterable[av.VideoFrame], source_fps: float, fps: float) -> Iterator[av.VideoFrame]:
    """The frame on show at each tick. Going by timestamps keeps the speed of variable-rate phone footage."""
    previous, start, time, tick = None, None, 0.0, 0
    # Containers round timestamps, often to milliseconds.
    slack = 0.002
    for index, frame in enumerate(frames):
        stamp = index / source_fps if frame.time is None else frame.time
        start = stamp if start is None else start
        time = stamp - start
        while previous is not None and tick / fps + slack < time:
            yield previous
            tick += 1
        previous = frame
    while previous is not None and tick / fps + slack < time + 1 / source_fps:
        yield previous
        tick += 1


def _fitted(frame: av.VideoFrame, pixel_aspect: float, config: TrainConfig) -> np.ndarray:
    """Scaled to cover its bucket, cropped about the centre, and turned upright."""
    aspect, turns = frame.width * pixel_aspect / frame.height, round(frame.rotation / 90)
    width, height = bucket(aspect, config)
    wide, high = max(width, round(height * aspect)), max(height, round(width / aspect))
    picture = frame.reformat(wide, high, "rgb24", interpolation="AREA").to_ndarray()
    top, left = (high - height) // 2, (wide - width) // 2
    return np.rot90(picture[top : top + height, left : left + width], turns)
