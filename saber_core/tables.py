"""The one reader of users' tables: CSV, TSV and JSON Lines."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from .errors import SaberError
from .files import read_text

Aliases = Mapping[str, Sequence[str]]

HEADER_SEARCH_LINES = 50
# Separators count only after a file's suffix, so that a name may hold a comma.
BETWEEN_PATHS = re.compile(r"""(?:(?<=\.\w{3})|(?<=\.\w{4}))["\s]*[;|,\n][;|,\s]*""")
# "42.0" is how spreadsheets and pandas write 42; "1.000" may be a thousand.
WHOLE_NUMBER = re.compile(r"([+-]?\d{1,30})(?:[.,]0{1,2})?")
NUMBER_OR_FILE = re.compile(r"[\d.,x ]*|.*\.\w{2,4}", re.DOTALL)


@dataclass(frozen=True)
class Row:
    """One record. A malformed one raises when a cell is read, so that a caller can report it and go on."""

    table: Path
    place: str  # "line 7"
    cells: Mapping[str, Sequence[str]] = field(default_factory=dict)  # filled cells, by canonical column name
    ignored: Sequence[str] = ()  # filled columns that the caller did not ask for
    problem: str = ""

    @property
    def where(self) -> str:
        return f"{self.table.name}, {self.place}"

    def error(self, message: str) -> SaberError:
        return SaberError(f"{self.where}: {message}")

    def text(self, column: str) -> str:
        """The trimmed cell, or "" if it is empty or absent."""
        values = self._values(column)
        if len(values) > 1:
            raise self.error(f"{column} has {len(values)} values. Give one.")
        return values[0] if values else ""

    def integer(self, column: str) -> int | None:
        if not (text := self.text(column)):
            return None
        if not (match := WHOLE_NUMBER.fullmatch(text)):
            raise self.error(
                f"{column} is {text!r}. Write a whole number in plain digits (in a spreadsheet, format it as text)."
            )
        return int(match[1])

    def path(self, column: str) -> Path:
        """The file that the cell names, relative to the table."""
        if not (text := self.text(column)):
            raise self.error(f"{column} is empty. Name a file.")
        return resolve_path(self.table, text)

    def paths(self, column: str) -> list[Path]:
        """The files of a list column: a JSON list, numbered columns, or names joined by `;`, `|` or `,`."""
        names = [name for value in self._values(column) for name in BETWEEN_PATHS.split(value)]
        return [resolve_path(self.table, name) for name in names if name]

    def _values(self, column: str) -> Sequence[str]:
        if self.problem:
            raise self.error(self.problem)
        return self.cells.get(column, ())


@dataclass(frozen=True)
class Columns:
    """The columns that a caller reads: each canonical name with its other accepted names."""

    required: Aliases
    optional: Aliases = field(default_factory=dict)
    lists: Collection[str] = ()  # these may be spread over numbered columns: reference1, reference2

    def canonical(self, heading: str) -> str | None:
        key = _key(heading)
        unnumbered = self._names.get(key.rstrip("0123456789"))
        return unnumbered if unnumbered in self.lists else self._names.get(key)

    @cached_property
    def _names(self) -> dict[str, str]:
        columns = {**self.required, **self.optional}
        return {_key(alias): name for name, aliases in columns.items() for alias in (name, *aliases)}

    def missing(self, headings: Iterable[str]) -> list[str]:
        found = set(map(self.canonical, headings))
        return [name for name in self.required if name not in found]

    def row(self, table: Path, place: str, pairs: Iterable[tuple[str, Any]]) -> Row:
        """A row from (heading, value) pairs, whose values are text or parsed JSON."""
        cells: dict[str, list[str]] = {}
        ignored = []
        for heading, value in pairs:
            items = [item for item in (value if isinstance(value, list) else [value]) if item is not None]
            texts = [text for item in items if (text := str(item).strip())]
            if (name := self.canonical(heading)) is None:
                ignored += [heading.strip()] if texts and heading.strip() else []
            elif any(isinstance(item, dict | list | bool) for item in items):
                return Row(table, place, problem=f"{heading} is {json.dumps(value)[:60]}. Give text or a number.")
            else:
                cells.setdefault(name, []).extend(texts)
        return Row(table, place, cells, ignored)


def read_rows(path: Path, columns: Columns) -> list[Row]:
    """The table's records in order, without empty ones. Raises if the file as a whole cannot be read."""
    return parse_rows(path, read_text(path), columns)


def parse_rows(path: Path, text: str, columns: Columns) -> list[Row]:
    """As `read_rows`, for text already read from `path`."""
    is_json = path.suffix.lower() in (".jsonl", ".ndjson") or text.lstrip().startswith("{")
    return list((_json_rows if is_json else _delimited_rows)(path, text, columns))


def resolve_path(table: Path, cell: str) -> Path:
    """A path as typed in `table`: relative to its folder, with either slash, and perhaps Windows' copied quotes."""
    name = cell.strip().strip('"').replace("\\", "/")
    # macOS stores accents apart from their letters, and other systems tell the two spellings apart.
    names = dict.fromkeys([name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)])
    paths = [Path(name).expanduser() if name.startswith("~/") else table.parent / name for name in names]
    return next(filter(Path.exists, paths), paths[0]) if len(paths) > 1 else paths[0]


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _json_rows(path: Path, text: str, columns: Columns) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), 1):
        # Files joined end to end keep each part's byte-order mark.
        if not (line := line.strip().lstrip("\ufeff")):
            continue
        place = f"line {number}"
        try:
            record = json.loads(line)
        except json.JSONDecodeError as error:
            hint = "Write one JSON object on each line, with / in paths."
            yield Row(path, place, problem=f"not JSON ({error.msg}, column {error.colno}). {hint}")
            continue
        if isinstance(record, dict):
            yield columns.row(path, place, record.items())
        else:
            yield Row(path, place, problem="not a JSON object. Write one {...} on each line.")


def _delimited_rows(path: Path, text: str, columns: Columns) -> Iterator[Row]:
    lines = list(io.StringIO(text))
    start, delimiter, header = _find_header(path, lines, columns)
    spaced = f"{delimiter} " in lines[start]
    for number, cells, source in _records(path, lines, start + 1, delimiter):
        place = f"line {number}"
        repeats_header = cells[1:] == header[1:] and _key("".join(cells)) == _key("".join(header))
        if repeats_header or not "".join(cells).strip():
            continue
        if _overflows(cells, header, columns) or (not spaced and _splits_prose(source, delimiter)):
            fix = "Put that cell in double quotes, and give the row as many cells as the header."
            yield Row(path, place, problem=f"a {delimiter!r} inside a cell seems to have split it. {fix}")
        else:
            yield columns.row(path, place, zip(header, cells, strict=False))


def _find_header(path: Path, lines: Sequence[str], columns: Columns) -> tuple[int, str, list[str]]:
    """The index, delimiter and cells of the first line that names the required columns; titles may come before."""
    candidates = [
        (index, delimiter, next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), []))
        for index, line in enumerate(islice(lines, HEADER_SEARCH_LINES))
        for delimiter in ",;\t|"
    ]
    headers = [candidate for candidate in candidates if not columns.missing(candidate[2])]
    if not headers:
        wanted = ", ".join(" or ".join((name, *aliases)) for name, aliases in columns.required.items())
        raise SaberError(f"{path} has no header row. Begin it with a row that names these columns: {wanted}.")
    return max(headers, key=lambda header: (sum(map(bool, map(columns.canonical, header[2]))), -header[0]))


def _records(path: Path, lines: Sequence[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str], str]]:
    """Each record's first line number, cells and source text."""
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    first = start
    try:
        for cells in reader:
            end = start + reader.line_num
            yield first + 1, cells, "".join(lines[first:end])
            first = end
    except csv.Error as error:
        raise SaberError(
            f"{path.name}, line {first + 1}: a double quote is not closed at the end of its cell ({error}). "
            'Quote the whole cell, and write "" for each quote inside it.'
        ) from None


def _overflows(cells: Sequence[str], header: Sequence[str], columns: Columns) -> bool:
    last = max(index for index, heading in enumerate(header) if heading.strip())
    if "".join(cells[last + 1 :]).strip():
        return True
    if len(cells) <= len(header):
        return False
    # A spare empty cell is a closing delimiter, unless it may be the last column's own, pushed along by a split.
    return not (columns.canonical(header[last]) in columns.required or WHOLE_NUMBER.fullmatch(cells[last].strip()))


def _splits_prose(source: str, delimiter: str) -> bool:
    """Whether an unquoted ", " joins two runs of words, in a file that puts no space after its delimiters.

    Counting cells misses this when the record also leaves out its last, optional cell.
    """
    pieces = re.sub(r'"[^"]*"', "", source).split(delimiter)
    return delimiter != "\t" and any(
        after.startswith(" ") and not any(NUMBER_OR_FILE.fullmatch(piece.strip()) for piece in (before, after))
        for before, after in pairwise(pieces)
    )
