"""Users' tables as rows of named cells: CSV, TSV, JSON Lines and Excel. A file reads cleanly, or says why not."""

import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from .errors import SaberError
from .files import read_text
from .grids import Formatted, Grid, delimited_grids, sheet_grids

Aliases = Mapping[str, Sequence[str]]

# Separators count only after a file's suffix, so that a name may hold a comma.
BETWEEN_PATHS = re.compile(r"""(?:(?<=\.\w{3})|(?<=\.\w{4}))["\s]*[;|,\n][;|,\s]*""")
# "42.0" is how spreadsheets and pandas write 42; "1.000" may be a thousand.
WHOLE_NUMBER = re.compile(r"([+-]?\d{1,30})(?:[.,]0{1,2})?")
HALF_CHARACTER = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Row:
    """One record. A malformed one raises when a cell is read, so that a caller can report it and go on."""

    table: Path
    place: str  # "line 7"
    cells: Mapping[str, Sequence[str]] = field(default_factory=dict)  # filled cells, by canonical column name
    ignored: Sequence[str] = ()  # filled columns that the caller did not ask for
    problem: str = ""
    is_hidden: bool = False  # in a spreadsheet

    @property
    def where(self) -> str:
        return f"{self.table.name}, {self.place}"

    def error(self, message: str) -> SaberError:
        return SaberError(f"{self.where}: {message}")

    def values(self, column: str) -> Sequence[str]:
        if self.problem:
            raise self.error(self.problem)
        return self.cells.get(column, ())

    def text(self, column: str) -> str:
        """The trimmed cell, or "" if it is empty or absent."""
        values = self.values(column)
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

    def number(self, column: str) -> float | None:
        if not (text := self.text(column)):
            return None
        if not re.fullmatch(r"\d{0,15}\.?\d+|\d{1,15},\d\d?", text):
            raise self.error(f"{column} is {text!r}. Write a number such as 4.5.")
        return float(text.replace(",", "."))

    def paths(self, column: str) -> list[Path]:
        """The files of a list column, relative to the table."""
        return [resolve_path(self.table, name) for name in self.values(column)]


@dataclass(frozen=True)
class Columns:
    """The columns that a caller reads: each canonical name with its other accepted names."""

    required: Aliases
    optional: Aliases = field(default_factory=dict)
    lists: Collection[str] = ()
    """Of files: a JSON list, numbered columns such as reference1, or names joined by `;`, `|` or `,`."""
    as_shown: Collection[str] = ()
    """Of names: the number 10, which a spreadsheet shows as 010, is read as 010."""

    def canonical(self, heading: str) -> str | None:
        key = _key(heading)
        unnumbered = self._names.get(key.rstrip("0123456789"))
        return unnumbered if unnumbered in self.lists else self._names.get(key)

    @cached_property
    def _names(self) -> dict[str, str]:
        columns = {**self.required, **self.optional}
        return {_key(alias): name for name, aliases in columns.items() for alias in (name, *aliases)}

    def meanings(self, header: Sequence[str]) -> list[str]:
        """The column that each heading is read as, or "" if it is ignored."""
        columns = {key: name for name, key in self._winners(header).items()}
        return [columns.get(_key(heading), "") for heading in header]

    def _winners(self, headings: Sequence[str]) -> dict[str, str]:
        """Of the headings that may mean one column, the one listed first: a prompt wins over a description."""
        keys = sorted(self._ranks.keys() & set(map(_key, headings)), key=self._ranks.__getitem__, reverse=True)
        return {self._names[key]: key for key in keys}

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {key: rank for rank, key in enumerate(self._names)}

    def is_header(self, cells: Iterable[Any]) -> bool:
        return self.required.keys() <= {self.canonical(str(cell)[:40]) for cell in cells}

    def row(self, table: Path, place: str, pairs: Iterable[tuple[str, Any]]) -> Row:
        """A row from (heading, value) pairs, whose values are text or parsed JSON."""
        pairs = list(pairs)
        winners = self._winners(tuple(heading for heading, _ in pairs))
        cells: dict[str, list[str]] = {}
        ignored = []
        for heading, value in pairs:
            name = self.canonical(heading)
            if isinstance(value, Formatted):
                value = value.shown if name in self.as_shown else value.number
            items = value if isinstance(value, list) else [value]
            texts = [text for item in items if (text := _as_text(item))]
            if name is None or (name not in self.lists and _key(heading) != winners[name]):
                ignored += [heading.strip()] if texts else []
            elif not all(isinstance(item, str | int | float | None) and not isinstance(item, bool) for item in items):
                advice = "Give text or a number (in a spreadsheet, format the cell as text)."
                return Row(table, place, problem=f"{heading} is {str(value)[:60]!r}. {advice}")
            elif any(map(HALF_CHARACTER.search, texts)):
                return Row(table, place, problem=f"{heading} holds half of an emoji. Delete or retype it.")
            else:
                joined = name in self.lists and isinstance(value, str)
                cells.setdefault(name, []).extend(filter(None, BETWEEN_PATHS.split(value.strip())) if joined else texts)
        return Row(table, place, cells, ignored)


def read_rows(path: Path, columns: Columns) -> list[Row]:
    """The table's records in order, without empty ones. Raises if the file as a whole cannot be read."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        grids = sheet_grids(path, columns.is_header)
    elif is_json_lines(path, text := read_text(path)):
        return list(_json_rows(path, text, columns))
    else:
        grids = delimited_grids(path, text, columns.is_header)
    if not grids:
        wanted = ", ".join(" or ".join((name, *aliases)) for name, aliases in columns.required.items())
        raise SaberError(f"{path} does not begin with a header row. Its first row must name these columns: {wanted}.")
    return list(_grid_rows(path, grids[0], columns))


def is_json_lines(path: Path, text: str) -> bool:
    return text.lstrip().startswith("{") or path.suffix.lower() in (".jsonl", ".ndjson")


def ignored_columns(rows: Iterable[Row]) -> list[str]:
    return list(dict.fromkeys(HALF_CHARACTER.sub("?", heading) for row in rows for heading in row.ignored))


def resolve_path(table: Path, cell: str) -> Path:
    """A path as typed in `table`: relative to its folder, with either slash, and perhaps Windows' copied quotes."""
    name = cell.strip().strip('"').replace("\\", "/")
    # macOS stores accents apart from their letters, and other systems tell the two spellings apart.
    names = dict.fromkeys([name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)])
    paths = [Path(name).expanduser() if name.startswith("~/") else table.parent / name for name in names]
    return next(filter(Path.exists, paths), paths[0]) if len(paths) > 1 else paths[0]


@lru_cache(maxsize=4096)
def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _as_text(value: Any) -> str:
    """pandas writes an empty cell as NaN, and the whole numbers of its column as floats."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() and value < 2**53 else value).strip()


def _json_rows(path: Path, text: str, columns: Columns) -> Iterator[Row]:
    for number, line in enumerate(text.split("\n"), 1):
        # Files joined end to end keep each part's byte-order mark.
        if not (line := line.strip().lstrip("\ufeff")):
            continue
        place = f"line {number}"
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            hint = "Write one JSON object on each line, with / in paths."
            yield Row(path, place, problem=f"not JSON ({getattr(error, 'msg', 'too large')}). {hint}")
            continue
        if isinstance(record, dict):
            yield columns.row(path, place, record.items())
        else:
            yield Row(path, place, problem="not a JSON object. Write one {...} on each line.")


def _grid_rows(path: Path, grid: Grid, columns: Columns) -> Iterator[Row]:
    header = [_as_text(cell) for cell in grid.header]
    for place, cells, problem, is_hidden in grid.records:
        texts = [_as_text(cell) for cell in cells]
        if columns.is_header(texts) and sum(columns.canonical(text[:40]) is not None for text in texts) > 1:
            # Files joined end to end repeat their header.
            if list(map(_key, texts)) == list(map(_key, header)):
                continue
            raise SaberError(f"{path.name}, {place} is a second header. Put each table in a file of its own.")
        for index, (heading, text) in enumerate(zip(header, texts, strict=False)):
            # pandas numbers the rows in a first column without a heading.
            if text and not heading and not (index == 0 and text.isdigit()):
                problem = (
                    problem or f"column {index + 1} holds {text[:40]!r}, but has no heading. Name it, or empty it."
                )
        if problem:
            yield Row(path, place, problem=problem, is_hidden=is_hidden)
        elif any(texts):
            row = columns.row(path, place, ((name, cell) for name, cell in zip(header, cells, strict=False) if name))
            yield replace(row, is_hidden=True) if is_hidden else row
