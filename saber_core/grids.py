"""The cells of a CSV or Excel file. Only titles, which fill one cell of a row, may stand above the header."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import time, timedelta
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from .errors import SaberError

IsHeader = Callable[[Sequence[Any]], bool]

MAX_SHEET_BYTES = 500_000_000
MOST_TITLE_LINES = 50
PADDING_FORMAT = re.compile(r'((?:"[^"]*"|\\.)*)(0+)(?:\.(0+))?')
QUOTING = 'Put that whole cell in double quotes, and write "" for each quote inside it.'


class RawRow(NamedTuple):
    place: str
    cells: Sequence[Any]
    problem: str = ""
    is_hidden: bool = False


@dataclass(frozen=True)
class Formatted:
    """A number whose cell pads it with zeros, or puts letters before it."""

    number: float
    shown: str

    def __str__(self) -> str:
        return self.shown


class Grid(NamedTuple):
    header: Sequence[Any]
    records: Iterator[RawRow]
    delimiter: str = ""
    titles: int = 0
    """The lines above a text file's header."""


def delimited_grids(path: Path, text: str, is_header: IsHeader) -> list[Grid]:
    """The file as read with each delimiter that gives it a header, the widest first."""
    lines, grids = list(io.StringIO(text)), []
    for delimiter in ",;\t|":
        top = (next(csv.reader([line[:10_000]], delimiter=delimiter), []) for line in lines[:MOST_TITLE_LINES])
        for index, cells in enumerate(top):
            if is_header(cells):
                grids.append(Grid(cells, _records(path, lines, index, delimiter, len(cells)), delimiter, index))
            if is_header(cells) or not _is_title(cells):
                break
    return sorted(grids, key=lambda grid: -len(grid.header))


def sheet_grids(path: Path, is_header: IsHeader) -> list[Grid]:
    """The one visible sheet that has a header, if any."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_SHEET_BYTES:
                raise SaberError(f"{path} unpacks to over the limit of {MAX_SHEET_BYTES // 10**6} MB. Split it.")
        values, formulas = (openpyxl.load_workbook(path, data_only=computed) for computed in (True, False))
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise SaberError(f"{path} is not an Excel workbook ({error}). Save it again as .xlsx.") from None
    grids = {}
    for sheet in (sheet for sheet in values.worksheets if sheet.sheet_state == "visible"):
        records = _sheet_records(sheet, formulas[sheet.title])
        header = next((row.cells for row in records if is_header(row.cells) or not _is_title(row.cells)), ())
        if is_header(header):
            grids[sheet.title] = Grid([*header, *[None] * (sheet.max_column - len(header))], records)
    if len(grids) > 1:
        raise SaberError(f"{path} has a table on each of the sheets {', '.join(grids)}. Keep one, or hide the others.")
    return list(grids.values())


def _is_title(cells: Sequence[Any]) -> bool:
    return sum(bool(str(cell or "").strip()) for cell in cells) <= 1


def _sheet_records(sheet: Any, formulas: Any) -> Iterator[RawRow]:
    """Only rows that hold something. openpyxl's own iterators would make every cell up to the last formatted one."""
    rows: dict[int, dict[int, Any]] = {}
    for (row, column), typed in formulas._cells.items():
        if typed.value is not None:
            rows.setdefault(row, {})[column] = sheet.cell(row, column)
    # A merged cell shows its value in each row that it spans.
    for span in sheet.merged_cells:
        for row in range(span.min_row, span.max_row + 1):
            if span.start_cell.value is not None:
                rows.setdefault(row, {})[span.min_col] = span.start_cell
    for number, cells in sorted(rows.items()):
        broken = [cell.coordinate for cell in cells.values() if cell.data_type == "e" or _has_no_result(cell)]
        problem = f"{broken[0]} is a formula without a result. Mend it, and save the file in Excel." if broken else ""
        values = [_value(cells[column]) if column in cells else None for column in range(1, max(cells) + 1)]
        is_hidden = number in sheet.row_dimensions and sheet.row_dimensions[number].hidden
        yield RawRow(f"row {number}", values, problem, is_hidden)


def _has_no_result(cell: Any) -> bool:
    return bool(cell.data_type == "n" and cell.value is None)


def _value(cell: Any) -> Any:
    if isinstance(cell.value, time | timedelta):
        return str(cell.value)
    padding = PADDING_FORMAT.fullmatch(cell.number_format)
    if not padding or cell.data_type != "n" or cell.value is None:
        return cell.value
    letters, digits, decimals = re.sub(r'["\\]', "", padding[1]), len(padding[2]), len(padding[3] or "")
    width = digits + (decimals + 1 if decimals else 0)
    return Formatted(cell.value, f"{letters}{cell.value:0{width}.{decimals}f}")


def _records(path: Path, lines: Sequence[str], header: int, delimiter: str, width: int) -> Iterator[RawRow]:
    spaced = f"{delimiter} " in lines[header]
    reader = csv.reader(lines[header + 1 :], delimiter=delimiter, skipinitialspace=spaced, strict=True)
    # A line inside a quoted cell that names a file beside a delimiter is a row, swallowed by a stray quote.
    swallowed = re.compile(
        rf"\n[^\n]*?(?:\.\w{{3,4}}{re.escape(delimiter)}|{re.escape(delimiter)}\S+\.\w{{3,4}}$)", re.M
    )
    number = header + 2
    try:
        for cells in reader:
            if any("\n" in cell and swallowed.search(cell) for cell in cells):
                raise csv.Error("it takes in the rows after it")
            # Prose has a space after its commas, and this file has none between its cells.
            is_prose = delimiter != "\t" and any(" " in a and re.fullmatch(r" [^\d.]+", b) for a, b in pairwise(cells))
            split = (len(cells) > width and any(cells)) or is_prose
            problem = f"a {delimiter!r} inside a cell seems to have split it, or one too many ends the row. {QUOTING}"
            yield RawRow(f"line {number}", cells, problem if split else "")
            number = header + 2 + reader.line_num
    except csv.Error as error:
        raise SaberError(
            f"{path.name}, line {number}: a double quote is not closed at the end of its cell ({error}). {QUOTING}"
        ) from None
