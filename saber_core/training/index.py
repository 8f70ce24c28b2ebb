"""Find the video-caption pairs that a user points at: a folder tree, or a table that lists them."""

import math
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import SaberError
from ..files import folded, one_line, read_text
from ..references.files import SUFFIXES
from ..tables import Columns, Row, ignored_columns, read_rows, resolve_path

VIDEO_NAME = re.compile(r".*\.(mp4|m4v|mov|mkv|webm|avi|mpe?g|m2?ts|ts|wmv|flv|ogv|3gp|mxf|gif)", re.I | re.S)
LITTER_FOLDERS = frozenset({"__macosx", "$recycle.bin", "system volume information", "@eadir"})
INDEX_NAMES = ("metadata.csv", "metadata.jsonl")
COLUMNS = Columns(
    {"video": ("video_path", "path", "file", "file_name", "clip"), "caption": ("text", "prompt", "description")},
    {"start": ("start_time",), "end": ("end_time",)},
)
TIME = re.compile(r"(?:(?:(\d{1,3}):)?(\d{1,3}):)?(\d{1,6}(?:\.\d+|,\d\d?)?)")
MAX_CAPTION_BYTES = 100_000


@dataclass(frozen=True)
class Entry:
    name: str
    """For messages."""
    video: Path
    caption: str
    start: float = 0.0
    end: float = math.inf
    """Seconds into the video."""


@dataclass(frozen=True)
class Problem:
    name: str
    reason: str


def is_still(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not VIDEO_NAME.fullmatch(path.name)


def read_index(
    data: Path, ignored: Path | None = None, root: Path | None = None, show: Callable[[str], None] = print
) -> list[Entry | Problem]:
    """`ignored` is the run's own folder, whose sample videos must not become data."""
    if not data.is_dir():
        rows = read_rows(data, COLUMNS)
        if unknown := ignored_columns(rows):
            show(f"Ignoring these columns of {data.name}: {', '.join(unknown)}")
        return [_from_row(row, (root or data.parent) / data.name) for row in rows]
    tables = [path for path in sorted(data.iterdir()) if path.name.lower() in INDEX_NAMES]
    listed = read_index(tables[0], root=root, show=show) if tables else []
    listed_videos = {item.video.resolve() for item in listed if isinstance(item, Entry)}
    return [*listed, *_walk(data, ignored, listed_videos)]


def _from_row(row: Row, beside: Path) -> Entry | Problem:
    try:
        video = resolve_path(beside, row.text("video"))
        start, end = _seconds(row, "start") or 0.0, _seconds(row, "end")
        if end is not None and end <= start:
            raise row.error("end is not after start.")
        entry = _entry(f"{row.where} ({video.name})", video, row.text("caption"))
    except SaberError as error:
        return Problem(row.where, str(error).removeprefix(f"{row.where}: "))
    if isinstance(entry, Problem):
        return entry
    return replace(entry, start=start, end=end or math.inf)


def _seconds(row: Row, column: str) -> float | None:
    if not (text := row.text(column)):
        return None
    if not (time := TIME.fullmatch(text)):
        raise row.error(f"{column} is {text!r}. Write seconds, such as 4.5, or a time such as 1:02:03.5.")
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in time.groups("0"))
    return 3600 * hours + 60 * minutes + seconds


def _walk(root: Path, ignored: Path | None, listed: Collection[Path]) -> Iterator[Entry | Problem]:
    visited = set()
    if ignored and ignored.resolve() != root.resolve():
        visited.add(ignored.resolve())
    for parent, folders, files in os.walk(root, followlinks=True):
        folder = Path(parent)
        if folder.resolve() in visited:
            folders.clear()
            continue
        visited.add(folder.resolve())
        folders[:] = sorted(name for name in folders if name[0] != "." and name.casefold() not in LITTER_FOLDERS)
        texts = {name for name in files if name.lower().endswith(".txt")}
        folded_texts = {folded(name): name for name in sorted(texts)}
        for name in sorted(files):
            video = folder / name
            is_footage = VIDEO_NAME.fullmatch(name) or is_still(video)
            if is_footage and not name.startswith(".") and video.resolve() not in listed:
                caption_file = _caption_file(video, texts, folded_texts)
                yield _from_file(video.relative_to(root).as_posix(), video, caption_file)


def _caption_file(video: Path, texts: Collection[str], folded_texts: Mapping[str, str]) -> Path | None:
    """Among the text files beside it. A name that is spelt exactly wins."""
    # The second form is what Notepad saves when Windows hides extensions.
    names = (f"{video.stem}.txt", f"{video.stem}.txt.txt", f"{video.name}.txt")
    for name in names:
        if name in texts:
            return video.with_name(name)
    for name in map(folded, names):
        if name in folded_texts:
            return video.with_name(folded_texts[name])
    return None


def _from_file(name: str, video: Path, text: Path | None) -> Entry | Problem:
    if text is None:
        return Problem(name, f"no caption. Write one in {video.stem}.txt beside it.")
    try:
        if text.stat().st_size > MAX_CAPTION_BYTES:
            return Problem(name, f"{text.name} is over the limit of {MAX_CAPTION_BYTES:,} bytes. Shorten it.")
        return _entry(name, video, read_text(text))
    except (SaberError, OSError) as error:
        return Problem(name, str(error))


def _entry(name: str, video: Path, caption: str) -> Entry | Problem:
    caption = one_line(caption)
    if not caption:
        return Problem(name, "its caption is empty. Describe the clip.")
    if not video.is_file():
        return Problem(name, f"{video} does not exist. Paths start from the table's folder, or from --video-root.")
    return Entry(name, video, caption)


def report(problems: Sequence[Problem], usable: int, data: str, show: Callable[[str], None] = print) -> None:
    """Lists what is left out, and raises if nothing is left."""
    for problem in problems:
        show(f"Left out: {problem.name}: {problem.reason}")
    if not usable:
        advice = "Mend those listed above." if problems else "It needs videos, each with a same-named .txt caption."
        raise SaberError(f"data: {data} has no usable clip. {advice}")
    show(f"{usable} clips to use, {len(problems)} left out.")
