"""Find the video-caption pairs that a user points at: a folder tree, or a table that lists them."""

import math
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import SaberError
from ..files import folded, one_line, read_text
from ..references.files import SUFFIXES
from ..tables import Columns, Row, ignored_columns, read_rows, resolve_path
from . import sequences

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

    @property
    def is_whole(self) -> bool:
        return (self.start, self.end) == (0, math.inf)


@dataclass(frozen=True)
class Problem:
    name: str
    reason: str
    entry: Entry | None = None
    """The footage, if a caption is all that it lacks."""
    video: Path | None = None
    """The file, if it has a caption that cannot be read, or whose times cannot."""


def entries_in(found: Iterable[Entry | Problem]) -> list[Entry]:
    """With a caption or without."""
    return [entry for item in found if (entry := item if isinstance(item, Entry) else item.entry)]


def is_still(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not VIDEO_NAME.fullmatch(path.name) and not path.is_dir()


def read_index(
    data: Path, ignored: Path | None = None, root: Path | None = None, show: Callable[[str], None] = print
) -> list[Entry | Problem]:
    """`ignored` is the run's own folder, whose sample videos must not become data."""
    if not data.is_dir():
        rows = read_rows(data, COLUMNS)
        if unknown := ignored_columns(rows):
            show(f"Ignoring these columns of {data.name}: {', '.join(unknown)}")
        spellings: dict[Path, Path] = {}
        return [_from_row(row, (root or data.parent) / data.name, spellings) for row in rows]
    listed = read_index(table, root=root, show=show) if (table := index_in(data)) else []
    return [*listed, *walk(data, ignored, {item.video.resolve() for item in listed if item.video})]


def index_in(folder: Path) -> Path | None:
    return next((path for path in sorted(folder.iterdir()) if path.name.lower() in INDEX_NAMES), None)


def _from_row(row: Row, beside: Path, spellings: dict[Path, Path]) -> Entry | Problem:
    """A file that rows name in several ways gets the first of `spellings`."""
    video = None
    try:
        if not row.text("video"):
            raise row.error("video is empty. Name the file.")
        typed = resolve_path(beside, row.text("video"))
        video = spellings.setdefault(typed.resolve(), typed)
        start, end = _seconds(row, "start") or 0.0, _seconds(row, "end")
        if end is not None and end <= start:
            raise row.error("end is not after start.")
        return _checked(Entry(f"{row.where} ({video.name})", video, row.text("caption"), start, end or math.inf))
    except SaberError as error:
        return Problem(row.where, str(error).removeprefix(f"{row.where}: "), video=video)


def _seconds(row: Row, column: str) -> float | None:
    if not (text := row.text(column)):
        return None
    if not (time := TIME.fullmatch(text)):
        raise row.error(f"{column} is {text!r}. Write seconds, such as 4.5, or a time such as 1:02:03.5.")
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in time.groups("0"))
    return 3600 * hours + 60 * minutes + seconds


def walk(root: Path, ignored: Path | None, listed: Collection[Path] = ()) -> Iterator[Entry | Problem]:
    """The footage that is not `listed`, with the captions that lie beside it."""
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
        if ".lock" in files and {"state", "logs"} & {*folders} and folder != root:  # another run's, with its samples
            folders.clear()
            continue
        if "preview.html" in files:  # `saber preview` has written here
            folders[:], files = ([name for name in names if Path(name).stem != "preview"] for names in (folders, files))
        texts = _Texts(folder, files)
        if frames := _frames_of_a_clip(folder, files, texts, listed):
            files = list(set(files).difference(frames))
            if folder.resolve() not in listed:
                yield _from_file(folder.relative_to(root).as_posix(), folder, _caption_beside(folder))
        for name in sorted(files):
            video = folder / name
            is_footage = VIDEO_NAME.fullmatch(name) or is_still(video)
            if is_footage and not name.startswith(".") and video.resolve() not in listed:
                yield _from_file(video.relative_to(root).as_posix(), video, texts.caption_of(name))


class _Texts:
    """The text files among a folder's."""

    def __init__(self, folder: Path, files: Iterable[str]) -> None:
        self.folder, self.exact = folder, {name for name in files if name.lower().endswith(".txt")}
        self.folded = {folded(name): name for name in sorted(self.exact)}

    def caption_of(self, name: str) -> Path | None:
        """A name that is spelt exactly wins."""
        # The second form is what Notepad saves when Windows hides extensions.
        names = (f"{Path(name).stem}.txt", f"{Path(name).stem}.txt.txt", f"{name}.txt")
        found = [*(name for name in names if name in self.exact), *(self.folded.get(folded(name)) for name in names)]
        return next((self.folder / name for name in found if name), None)


def _frames_of_a_clip(folder: Path, files: Sequence[str], texts: _Texts, listed: Collection[Path]) -> list[str]:
    """Numbered pictures are stills if any has a caption of its own, or if nothing says otherwise and they differ."""
    frames = sequences.in_order(files)
    if not frames or any(texts.caption_of(name) or (listed and (folder / name).resolve() in listed) for name in frames):
        return []
    is_clip = folder.resolve() in listed or _caption_beside(folder) or sequences.moves_like_a_video(folder)
    return frames if is_clip else []


def _caption_beside(folder: Path) -> Path | None:
    stem = folder.absolute()
    return next(filter(Path.is_file, (Path(f"{stem}{suffix}") for suffix in (".txt", ".TXT", ".txt.txt"))), None)


def _from_file(name: str, video: Path, text: Path | None) -> Entry | Problem:
    if text is None:
        stem = video.absolute().name if video.is_dir() else video.stem
        reason = f"no caption. Run `saber caption`, or write one in {stem}.txt beside it."
        return Problem(name, reason, Entry(name, video, ""))
    try:
        if text.stat().st_size > MAX_CAPTION_BYTES:
            return Problem(
                name, f"{text.name} is over the limit of {MAX_CAPTION_BYTES:,} bytes. Shorten it.", video=video
            )
        return _checked(Entry(name, video, read_text(text)))
    except (SaberError, OSError) as error:
        return Problem(name, str(error), video=video)


def _checked(entry: Entry) -> Entry | Problem:
    if not entry.video.exists():
        advice = "Paths start from the table's folder, or from --video-root."
        return Problem(entry.name, f"{entry.video} does not exist. {advice}")
    if not (caption := one_line(entry.caption)):
        return Problem(entry.name, "its caption is empty. Describe the clip, or run `saber caption`.", entry)
    return replace(entry, caption=caption)


def report(problems: Sequence[Problem], usable: int, data: str, show: Callable[[str], None] = print) -> None:
    """Lists what is left out, and raises if nothing is left."""
    for problem in problems:
        show(f"Left out: {problem.name}: {problem.reason}")
    if not usable:
        advice = "Mend those listed above." if problems else "It needs videos, and `saber caption` then describes them."
        raise SaberError(f"data: {data} has no usable clip. {advice}")
    show(f"{usable} clips to use, {len(problems)} left out.")
