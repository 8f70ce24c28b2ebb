"""Decode a video's frames at the model's frame rate, in its bucket's size and in sRGB."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.filter import Graph
from PIL import Image, ImageOps

from ..errors import SaberError
from ..model.geometry import TOKEN
from ..recent import Recent
from ..references.files import read_picture
from . import sequences
from .config import TrainConfig

ASPECTS = (1.0, 4 / 3, 16 / 9, 7 / 3)
SLACK = 0.002
"""Seconds. Containers round timestamps, often to milliseconds."""
HDR_TRANSFERS = (16, 18)
"""FFmpeg's numbers for PQ and HLG."""
UNSPECIFIED = 2
TO_SDR = "out_transfer=bt709:out_primaries=bt709:intent=relative_colorimetric"

Box = tuple[int, int, int, int]
"""Left, top, width and height."""


class Framing(NamedTuple):
    """The part of a stored frame that is used, and its size once it is scaled and upright."""

    box: Box
    size: tuple[int, int]
    deinterlaced: bool = False


class TimedFrame(NamedTuple):
    frame: av.VideoFrame
    start: float
    end: float
    pixel_aspect: float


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


@contextmanager
def decoding(path: Path) -> Iterator[Iterator[TimedFrame]]:
    """The frames, each with the seconds in which it is on show. Timestamps keep the speed of variable-rate footage."""
    if path.is_dir():
        yield _timed(map(_frame_from, sequences.frames_in(path)), sequences.RATE, 1)
        return
    try:
        # A file object, so that FFmpeg never reads a name as a URL or a pattern.
        with path.open("rb") as file, av.open(file, "r") as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream):
                raise SaberError("it has no video stream.")
            stream.codec_context.thread_type = "AUTO"
            rate, pixel_aspect = float(stream.guessed_rate or 25), float(stream.sample_aspect_ratio or 1)
            yield _timed(container.decode(stream), rate, pixel_aspect)
    except (av.FFmpegError, OSError) as error:
        raise SaberError(f"it cannot be decoded ({error.strerror}). Export it again.") from error


def rate_for(path: Path, fps: float) -> float:
    """The rate at which its frames are taken."""
    return sequences.RATE if path.is_dir() else fps


def tick_at(seconds: float, fps: float) -> int:
    """The first frame at the model's rate that is not before this time."""
    return math.ceil((seconds - SLACK) * fps)


def read_clips(
    path: Path, clips: Sequence[tuple[Sequence[int], Framing]], fps: float
) -> Iterator[tuple[int, np.ndarray]]:
    """In one pass, each clip's number and `[T, H, W, 3]` uint8 frames, as soon as it is whole. Its ticks rise."""
    fps, starting = rate_for(path, fps), defaultdict(list)
    for number, (ticks, _) in enumerate(clips):
        starting[ticks[0]].append(number)
    begun: dict[int, list[np.ndarray]] = {}
    with decoding(path) as frames:
        is_combed = any(framing.deinterlaced for _, framing in clips)
        for frame, start, end, _ in _deinterlaced(frames) if is_combed else frames:
            for tick in range(tick_at(start, fps), tick_at(end, fps)):
                begun |= {number: [] for number in starting.pop(tick, ())}
                for number, taken in list(begun.items()):
                    ticks, framing = clips[number]
                    if tick == ticks[len(taken)]:
                        taken.append(_converted(frame, framing))
                    if len(taken) == len(ticks):
                        yield number, np.stack(begun.pop(number))
            if not starting and not begun:
                return
    raise SaberError("it ends sooner than when it was first read. Export it again.")


def read_still(path: Path, size: tuple[int, int]) -> np.ndarray:
    """`[1, H, W, 3]` uint8. What is transparent is white."""
    return np.array(ImageOps.fit(_flat(path, 9 * math.prod(size)), size, Image.Resampling.LANCZOS))[None]


def _flat(path: Path, max_pixels: int | None) -> Image.Image:
    picture = read_picture(path, max_pixels)[0].convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")


def _frame_from(path: Path) -> av.VideoFrame:
    return av.VideoFrame.from_ndarray(np.array(_flat(path, None)), "rgb24")


def _deinterlaced(frames: Iterator[TimedFrame]) -> Iterator[TimedFrame]:
    """FFmpeg's bwdif answers for a frame only once it has the next, or knows that there is none."""
    for _, alike in groupby(frames, key=kind_of):
        previous = next(alike)
        graph = _graph(previous.frame, [("bwdif", "mode=send_frame:deint=interlaced")])
        graph.vpush(previous.frame)
        for timed in chain(alike, [None]):
            graph.vpush(timed and timed.frame)
            yield previous._replace(frame=graph.vpull())
            previous = timed or previous


def kind_of(timed: TimedFrame) -> tuple[int, int, str]:
    """A filter takes frames of one kind."""
    return timed.frame.width, timed.frame.height, timed.frame.format.name


def filtering(like: av.VideoFrame, *filters: tuple[str, str]) -> Callable[[av.VideoFrame], av.VideoFrame]:
    """FFmpeg's filters, by name and arguments, as a function of frames `like` this one."""
    graph = _graph(like, filters)

    def apply(frame: av.VideoFrame) -> av.VideoFrame:
        graph.vpush(frame)
        return graph.vpull()

    return apply


def _graph(like: av.VideoFrame, filters: Sequence[tuple[str, str]]) -> Graph:
    graph = Graph()
    colour = f"colorspace={int(like.colorspace)}:range={int(like.color_range)}"
    source = f"video_size={like.width}x{like.height}:pix_fmt={like.format.name}:time_base=1/1000:{colour}"
    nodes = [graph.add("buffer", source), *(graph.add(*step) for step in filters), graph.add("buffersink")]
    graph.link_nodes(*nodes).configure()
    return graph


_converters: Recent[Callable[[av.VideoFrame], av.VideoFrame]] = Recent(8)
"""Shared by files of one kind, since FFmpeg takes seconds to set up tone mapping."""


def _converted(frame: av.VideoFrame, framing: Framing) -> np.ndarray:
    turns = round(frame.rotation / 90)
    crop = "x={}:y={}:w={}:h={}".format(*framing.box)
    # Not `area`, which with these flags garbles the colour of 10-bit video.
    scale = "w={}:h={}:flags=bicubic+accurate_rnd+full_chroma_int".format(*framing.size[:: -1 if turns % 2 else 1])
    if frame.color_trc in HDR_TRANSFERS:
        scale += f":{TO_SDR}"
    elif frame.colorspace == UNSPECIFIED and frame.width * frame.height > 1024 * 576:
        scale += ":in_color_matrix=bt709"  # as players assume for HD
    kind = frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range, frame.color_trc
    steps = ("crop", crop), ("scale", scale), ("format", "rgb24")
    return np.rot90(_converters.get((kind, steps), lambda: filtering(frame, *steps))(frame).to_ndarray(), turns)


def _timed(frames: Iterator[av.VideoFrame], rate: float, pixel_aspect: float) -> Iterator[TimedFrame]:
    previous, first, shown = None, None, 0.0
    for index, frame in enumerate(frames):
        stamp = index / rate if frame.time is None else frame.time
        first = stamp if first is None else first
        time = max(shown, stamp - first)
        if previous is not None:
            yield TimedFrame(previous, shown, time, pixel_aspect)
        previous, shown = frame, time
    if previous is not None:
        yield TimedFrame(previous, shown, shown + 1 / rate, pixel_aspect)
