"""Reading users' text, naming things by their content, and writing files that are either whole or absent."""

import hashlib
import json
import os
import re
import secrets
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from .errors import SaberError

SLICES, SLICE_BYTES = 256, 16384
UNSAFE_NAME = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|^\.|\.$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE)
"""Finds what is no plain file name on Windows, macOS or Linux: a folder should survive being copied."""


def read_text(path: Path) -> str:
    """The file's UTF-8 text, without a byte-order mark and with every line ending as `\\n`."""
    refusal = SaberError(f'{path} is not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in a spreadsheet).')
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise refusal from None
    # UTF-16 without a byte-order mark is valid UTF-8, with a NUL beside each letter.
    if "\0" in text:
        raise refusal
    return text


def one_line(text: str) -> str:
    """A prompt or caption as Wan's own pipeline reads it: no-break spaces and line breaks become spaces."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def folded(name: str) -> str:
    """For comparing file names: Windows ignores letter case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling of `path`, with the same suffix, that replaces it once written without an error."""
    draft = path.with_name(f".{path.stem[:40]}.{secrets.token_hex(4)}.part{path.suffix}")
    try:
        draft.touch()
        mode = draft.stat().st_mode
        yield draft
        draft.chmod(mode)  # Some writers put a private temporary file in its place.
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def sole_holder(lock: Path, seconds: float, refusal: str) -> Iterator[None]:
    """Holds the lock file, or raises `refusal` if another process still has it after `seconds`."""
    from filelock import FileLock, Timeout  # run.py imports this module on a bare Python

    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock).acquire(timeout=seconds)
    except Timeout:
        raise SaberError(refusal) from None
    with held:
        yield


def digest(value: Any) -> str:
    """A hash of bytes, or of a JSON value."""
    data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()[:32]


def content_hash(path: Path) -> str:
    """A hash of the file's bytes, which are read again only when the file has changed."""
    stat = path.stat()
    return _hash_file(path, stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size)


@lru_cache(maxsize=65536)
def _hash_file(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def sampled_hash(path: Path) -> str:
    """A hash of a weights file's size and of slices from all over it. Training changes every tensor."""
    size = path.stat().st_size
    slices = []
    with path.open("rb") as file:
        for part in range(SLICES):
            file.seek(size * part // SLICES)
            slices.append(file.read(SLICE_BYTES))
    return digest(str(size).encode() + b"".join(slices))
