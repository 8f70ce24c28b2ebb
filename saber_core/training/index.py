"""Find the video-caption pairs that a user points at: a folder tree, or a CSV or JSON Lines index."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import SaberError
from ..files import one_line, read_text
from ..tables import Columns, Row, read_rows

VIDEO_NAME = re.compile(r".*\.(mp4|m4v|mov|mkv|webm|avi|mpe?g|m2?ts|ts|wmv|flv|ogv|3gp|mxf|gif)", re.I | re.S)
LITTER_FOLDERS = frozenset({"__macosx", "$recycle.bin", "system volume information", "@eadir"})
COLUMNS = Columns(
    {"video": ("video_path", "path", "file", "file_name", "clip"), "caption": ("text", "prompt", "description")}
)
MAX_CAPTION_BYTES = 100_000


@dataclass(frozen=True)
class Entry:
    name: str
    """For messages."""
    video: Path
    caption: str


@dataclass(frozen=True)
class Problem:
    name: str
    reason: str


def read_index(data: Path, ignored: Path | None = None) -> list[Entry | Problem]:
    """`ignored` is the run's own folder, whose sample videos must not become data."""
    if data.is_dir():
        return list(_walk(data, ignored))
    return [_from_row(row) for row in read_rows(data, COLUMNS)]


def _from_row(row: Row) -> Entry | Problem:
    try:
        video = row.path("video")
        return _entry(f"{row.where} ({video.name})", video, row.text("caption"))
    except SaberError as error:
        return Problem(row.where, str(error).removeprefix(f"{row.where}: "))


def _walk(root: Path, ignored: Path | None) -> Iterator[Entry | Problem]:
    visited = {ignored.resolve()} - {root.resolve()} if ignored else set()
    for parent, folders, files in os.walk(root, followlinks=True):
        folder = Path(parent)
        if folder.resolve() in visited:
            folders.clear()
            continue
        visited.add(folder.resolve())
        folders[:] = sorted(name for name in folders if name[0] != "." and name.casefold() not in LITTER_FOLDERS)
        texts = {key(name): name for name in files for key in (_folded, str) if name.lower().endswith(".txt")}
        for video in (folder / name for name in sorted(files) if name[0] != "."):
            if VIDEO_NAME.fullmatch(video.name):
                # The second form is what Notepad saves when Windows hides extensions.
                names = (f"{video.stem}.txt", f"{video.stem}.txt.txt", f"{video.name}.txt")
                found = next((texts[key(name)] for key in (str, _folded) for name in names if key(name) in texts), None)
                yield _from_file(video.relative_to(root).as_posix(), video, folder / found if found else None)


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
        return Problem(name, f"{video} does not exist. Paths in an index are relative to the index.")
    return Entry(name, video, caption)


def _folded(name: str) -> str:
    """Windows ignores letter case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def report(problems: Sequence[Problem], usable: int, data: str, show: Callable[[str], None] = print) -> None:
    """Lists what is left out, and raises if nothing is left."""
    for problem in problems:
        show(f"Left out: {problem.name}: {problem.reason}")
    if not usable:
        advice = "Mend those listed above." if problems else "It needs videos, each with a same-named .txt caption."
        raise SaberError(f"data: {data} has no usable clip. {advice}")
    show(f"{usable} clips to use, {len(problems)} left out.")
