"""Adds rows to a folder's index, in the form that it was last saved in. No row that is there is ever changed."""

import csv
import io
import json
import math
import os
from itertools import islice
from pathlib import Path

from ..files import atomic, read_text, sole_holder
from ..grids import MOST_TITLE_LINES, Grid, delimited_grids
from ..tables import is_json_lines
from .cache import NOTES
from .index import COLUMNS, INDEX_NAMES, index_in
from .shots import Shot

HEADER = ("video", "start", "end", "caption")


class IndexWriter:
    def __init__(self, data: Path) -> None:
        self.data, self.path = data, index_in(data) or data / INDEX_NAMES[0]

    def add(self, shot: Shot, caption: str) -> None:
        """On the disk when this returns. Several processes may call it at once."""
        name = Path(os.path.relpath(shot.entry.video, self.data)).as_posix()
        cells = {"video": f"./{name}" if name[0] in "=+-@ {" else name, "caption": caption}
        if shot.end > shot.start:  # A still has no times.
            # Rounded outwards, so that the row holds the whole shot.
            cells |= {
                "start": f"{math.floor(shot.start * 100) / 100:.2f}",
                "end": f"{math.ceil(shot.end * 100) / 100:.2f}",
            }
        with sole_holder(self.data / NOTES / "index.lock", 600, f"Another program is holding {self.path}."):
            if not self.path.exists():
                self._rewrite([list(HEADER)], ",")
            with self.path.open(encoding="utf-8-sig") as text:
                top = "".join(islice(text, MOST_TITLE_LINES))
            if is_json_lines(self.path, top):
                line = json.dumps(cells, ensure_ascii=False) + "\n"
            else:
                line = self._row(cells, delimited_grids(self.path, top, COLUMNS.is_header)[0])
            with self.path.open("ab+") as file:
                file.seek(max(0, file.tell() - 1))
                file.write((b"" if file.read(1) in b"\n" else b"\n") + line.encode())
                file.flush()
                os.fsync(file.fileno())

    def _row(self, cells: dict[str, str], grid: Grid) -> str:
        """The header first gains the columns that it lacks."""
        header, delimiter = list(grid.header), grid.delimiter
        if missing := [name for name in HEADER if name not in map(COLUMNS.canonical, header)]:
            rows = list(csv.reader(io.StringIO(read_text(self.path)), delimiter=delimiter))
            rows[grid.titles] = header = [*header, *missing]
            self._rewrite(rows, delimiter)
        if delimiter == ";":  # which goes with a decimal comma
            cells |= {name: cells[name].replace(".", ",") for name in ("start", "end") if name in cells}
        return _lines([[cells.get(name, "") for name in COLUMNS.meanings(header)]], delimiter)

    def _rewrite(self, rows: list[list[str]], delimiter: str) -> None:
        with atomic(self.path) as draft:
            # Excel reads UTF-8 only after a byte-order mark.
            draft.write_text(_lines(rows, delimiter), encoding="utf-8-sig", newline="")


def _lines(rows: list[list[str]], delimiter: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()
