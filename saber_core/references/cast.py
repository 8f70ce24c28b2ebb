"""The cast: a folder for each character, prop or place, with its pictures and a description."""

import difflib
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import count
from pathlib import Path

from ..errors import SaberError
from ..files import UNSAFE_NAME, folded, one_line, read_text
from .files import SUFFIXES

FOLDER = "cast"
DESCRIPTION = "description.txt"
EARLIER = "earlier"
LETTER = r"[\w\u0900-\u0963\u0966-\u0eff]"  # The vowel signs of Indian scripts and Thai are not in \w.
NAME = rf"{LETTER}+(?:-{LETTER}+)*"
MAX_NAME_LENGTH = 60
MAX_DESCRIPTION_LENGTH = 2000
NAMES_LISTED = 20


@dataclass(frozen=True)
class Character:
    name: str
    description: str
    views: Sequence[Path]


class Cast:
    """The characters in `parent`/cast, as they are when first asked for."""

    def __init__(self, parent: Path) -> None:
        self.folder = parent / FOLDER
        self.find = cache(self._find)

    @cached_property
    def _folders(self) -> dict[str, list[Path]]:
        """By the name that mentions them, which several may share."""
        folders: dict[str, list[Path]] = {}
        for entry in _visible(self.folder):
            if entry.is_dir() and not entry.name.isdecimal():  # A number is a socket.
                folders.setdefault(folded(_mentionable(entry.name)), []).append(Path(entry))
        return folders

    def names(self) -> list[str]:
        """As they are written after an @."""
        return [_mentionable(self._folders[key][0].name) for key in sorted(self._folders)]

    def has(self, name: str) -> bool:
        return folded(name) in self._folders

    def _find(self, name: str) -> Character:
        folder = self._folder_of(name)
        if folder is None:
            raise SaberError(f"there is no character named @{name:.80} in {self.folder}. {self._offer(name)}")
        files = _own_files(folder)
        views = [path for path in files if not _describes(path)]
        if not views:
            raise SaberError(f"@{name} has no pictures. Put PNG or JPEG files directly in {folder}.")
        return Character(_mentionable(folder.name), _description_in(files) or folder.name.replace("_", " "), views)

    def stamp(self, names: Sequence[str] | None = None) -> list[tuple[str, int, int, int]]:
        """Changes whenever a file of those characters does, or of any if none is named."""
        keys = self._folders if names is None else map(folded, names)
        folders = [folder for key in keys for folder in self._folders.get(key, ())]
        stats = [(entry.path, entry.stat()) for folder in folders for entry in _visible(folder) if entry.is_file()]
        return sorted((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats)

    def save(self, name: str, description: str, views: Sequence[bytes]) -> tuple[str, bool]:
        """`views` are PNG files. Returns what was done, in words, and whether earlier files were replaced."""
        _check_description(description)
        files = {f"{number:02}.png": view for number, view in enumerate(views, start=1)}
        files[DESCRIPTION] = one_line(description).encode()
        folder = self._folder_of(name) or self.folder / name
        old = _own_files(folder)
        where = f"{FOLDER}/{folder.name}"
        if {path.name for path in old} == set(files) and all(path.read_bytes() == files[path.name] for path in old):
            return f"It is already saved in {where}.", False
        earlier = _replace(folder, old, files)
        moved = f" The files that were there are in {EARLIER}/{earlier.name}." if old else ""
        return f"Saved in {where}.{moved}", bool(old)

    def _folder_of(self, name: str) -> Path | None:
        folders = self._folders.get(folded(name), [])
        if len(folders) > 1:
            raise SaberError(f"@{name} could be {' or '.join(sorted(map(str, folders)))}. Rename one of the folders.")
        return folders[0] if folders else None

    def _offer(self, wanted: str) -> str:
        if not (names := self.names()):
            return "The cast there is empty. Save Character writes to ComfyUI's input/cast, which you can copy or link."
        # Where there are too many to list, those that are spelt alike are the likeliest.
        names = list(dict.fromkeys([*difflib.get_close_matches(wanted[:MAX_NAME_LENGTH], names), *names]))
        more = f" and {len(names) - NAMES_LISTED} more" if len(names) > NAMES_LISTED else ""
        return f"The cast is {', '.join(f'@{name}' for name in names[:NAMES_LISTED])}{more}."


def checked_name(typed: str) -> str:
    """A name to save under, which can be mentioned and is one plain folder's on any system."""
    name = one_line(typed).removeprefix("@").replace(" ", "_")
    if not re.fullmatch(NAME, name) or name.isdecimal() or len(name) > MAX_NAME_LENGTH or UNSAFE_NAME.search(name):
        raise SaberError(
            f"name is {typed!r:.80}. Use up to {MAX_NAME_LENGTH} letters, digits, - and _, such as red_cup. "
            "It cannot begin or end with -, be a number alone, or be a name that Windows reserves."
        )
    return name


def _mentionable(name: str) -> str:
    return "_".join(re.findall(NAME, one_line(name)))


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    if not folder.is_dir():
        return []
    with os.scandir(folder) as entries:
        return [entry for entry in entries if not entry.name.startswith(".")]


def _own_files(folder: Path) -> list[Path]:
    """A character's pictures, in name order, and its description."""
    paths = [Path(entry) for entry in _visible(folder) if entry.is_file()]
    return sorted((path for path in paths if path.suffix.lower() in SUFFIXES or _describes(path)), key=_name_order)


def _describes(path: Path) -> bool:
    # The second form is what Notepad saves when Windows hides extensions.
    return path.name.lower() in (DESCRIPTION, f"{DESCRIPTION}.txt")


def _name_order(path: Path) -> list[str]:
    """As a file manager sorts, with 2 before 10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), folded(path.stem)), path.name]


def _description_in(files: Sequence[Path]) -> str:
    file = next(filter(_describes, files), None)
    text = read_text(file) if file else ""
    try:
        _check_description(text)
    except SaberError as error:
        raise SaberError(f"{file}: {error}") from None
    return one_line(text).rstrip(". ")


def _check_description(text: str) -> None:
    if len(text) > MAX_DESCRIPTION_LENGTH:
        raise SaberError(f"the description is over the limit of {MAX_DESCRIPTION_LENGTH:,} characters. Shorten it.")
    if "@" in text:
        raise SaberError("the description holds an @, but it cannot mention anything. Use words in its place.")


def _replace(folder: Path, old: Sequence[Path], files: Mapping[str, bytes]) -> Path:
    """Returns where the old files went. They stay in place until all the new ones are on the disk."""
    folder.mkdir(parents=True, exist_ok=True)
    numbered = (folder / EARLIER / str(number) for number in count(1))
    earlier = next(path for path in numbered if not path.exists())
    with tempfile.TemporaryDirectory(prefix=".saving-", dir=folder) as draft:
        for name, content in files.items():
            Path(draft, name).write_bytes(content)
        for path in old:
            earlier.mkdir(parents=True, exist_ok=True)
            path.rename(earlier / path.name)
        for name in files:
            Path(draft, name).rename(folder / name)
    return earlier
