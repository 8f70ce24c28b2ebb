"""Job files: a table with a video in each row, or an OpenS2V-Eval file."""

import difflib
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from PIL import Image, UnidentifiedImageError

from ..errors import SaberError
from ..files import content_hash, digest, one_line, read_text
from ..tables import Columns, Row, parse_rows

COLUMNS = Columns(
    required={"prompt": ("positive", "positive prompt", "caption")},
    optional={
        "id": ("video id", "job id", "name"),
        "references": ("reference", "refs", "ref", "subjects", "subject", "images", "image", "img_paths"),
        "scenes": ("scene", "backgrounds", "background"),
        "seed": (),
        "size": ("resolution",),
        "width": (),
        "height": (),
        "length": ("frames",),
    },
    lists=("references", "scenes"),
)
BENCHMARK_SCENES = "Images/humanobj/environment"
MAX_FILE_BYTES = 50_000_000
MAX_ID_BYTES = 150
# What is no plain file name on Windows, macOS or Linux: a folder of videos should survive being copied.
UNSAFE_ID = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|^\.|\.$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE)


@dataclass(frozen=True)
class Picture:
    path: Path
    scene: bool


@dataclass(frozen=True)
class Job:
    """One video. A number left as None keeps the workflow's."""

    id: str
    where: str
    prompt: str
    pictures: Sequence[Picture]
    numbers: dict[str, int | None]  # seed, width, height and length

    def request(self) -> dict[str, Any]:
        """All that the row asks for, with pictures by content: equal requests make the same video."""
        pictures = [{"content": content_hash(picture.path), "scene": picture.scene} for picture in self.pictures]
        return {"prompt": self.prompt, "pictures": pictures, **self.numbers}


@dataclass(frozen=True)
class JobFile:
    jobs: list[Job]
    problems: list[str]  # one for each row that is not among the jobs
    ignored_columns: list[str]


def read_jobs(path: Path) -> JobFile:
    """Raises only if the file as a whole is unusable; a bad row does not cost the others."""
    if not path.is_file():
        raise SaberError(f"There is no job file {path}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise SaberError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB for a job file. Split it.")
    rows = _rows(path)
    if not rows:
        raise SaberError(f"{path} holds no jobs. Add a row with a prompt and references.")
    ignored = list(dict.fromkeys(heading for row in rows for heading in row.ignored))
    _refuse_misspellings(path, ignored)
    jobs, problems = [], []
    for row in rows:
        try:
            jobs.append(_job(row))
        except SaberError as error:
            problems.append(str(error))
    jobs, clashes = _without_clashes(_named(jobs))
    return JobFile(jobs, problems + clashes, ignored)


class _Members(list[tuple[str, Any]]):
    """A JSON object as its pairs, since a dict would hide a repeated id."""


def _rows(path: Path) -> list[Row]:
    text = read_text(path)
    if path.suffix.lower() != ".json":
        return parse_rows(path, text, COLUMNS)
    try:
        document = json.loads(text, object_pairs_hook=_Members)
    except json.JSONDecodeError as error:
        raise SaberError(f"{path} is not JSON ({error}). If it has a job on each line, name it .jsonl.") from None
    if not isinstance(document, _Members) or not all(isinstance(entry, _Members) for _, entry in document):
        raise SaberError(
            f'{path} is not like {{"an_id": {{"img_paths": [...], "prompt": "..."}}}}. Use that or JSON Lines.'
        )
    return [COLUMNS.row(path, f"entry {key!r}", [("id", key), *entry]) for key, entry in document]


def _refuse_misspellings(path: Path, ignored: Sequence[str]) -> None:
    """A misspelt `scenes` or `seed` would otherwise make every video wrong."""
    for heading in ignored:
        if close := difflib.get_close_matches(heading.lower(), [*COLUMNS.required, *COLUMNS.optional], 1, 0.8):
            raise SaberError(f"{path} has the unknown column {heading!r}. Rename it {close[0]!r}, or remove it.")


def _job(row: Row) -> Job:
    if not (prompt := one_line(row.text("prompt"))):
        raise row.error("the prompt is empty. Describe the video.")
    pictures = [Picture(path, _is_benchmark_scene(row, path)) for path in row.paths("references")]
    pictures += [Picture(path, scene=True) for path in row.paths("scenes")]
    if not pictures:
        raise row.error("there is no picture. Name one in a column called references or scenes.")
    for picture in pictures:
        _check_picture(row, picture.path)
    job_id = row.text("id")
    if UNSAFE_ID.search(job_id) or len(job_id.encode(errors="replace")) > MAX_ID_BYTES:
        raise row.error(f"the id {job_id!r} cannot be a file's name. Use a short one of letters, digits, - and _.")
    numbers = {"seed": row.integer("seed"), **_size(row), "length": row.integer("length")}
    return Job(job_id, row.where, prompt, pictures, numbers)


def _is_benchmark_scene(row: Row, path: Path) -> bool:
    """OpenS2V-Eval lists backgrounds among the subjects, and tells them apart only by their folder."""
    return row.table.suffix.lower() == ".json" and path.is_relative_to(row.table.parent / BENCHMARK_SCENES)


def _check_picture(row: Row, path: Path) -> None:
    """Also keeps a file that was named by mistake from being sent to a server."""
    try:
        Image.open(path).close()
    except (UnidentifiedImageError, Image.DecompressionBombError):
        raise row.error(f"{path} is not a picture that can be read. Save it as PNG or JPEG.") from None
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise row.error(f"cannot open {path} ({cause}). Paths are relative to the job file.") from None


def _size(row: Row) -> dict[str, int | None]:
    sides = {side: row.integer(side) for side in ("width", "height")}
    if not (text := row.text("size")):
        return sides
    if not (match := re.fullmatch(r"(\d{1,6})\s*[xX*\u00d7]\s*(\d{1,6})", text)):
        raise row.error(f"size is {text!r}. Write the width and then the height, like 832x480.")
    size: dict[str, int | None] = dict(zip(sides, map(int, match.groups()), strict=True))
    if any(pixels not in (None, size[side]) for side, pixels in sides.items()):
        raise row.error(f"size is {text}, but width or height says otherwise. Give one or the other.")
    return size


def _named(jobs: Sequence[Job]) -> list[Job]:
    """Name rows without an id by what they ask for, not by position, so that rows can be added and sorted."""
    seen: Counter[str] = Counter()
    named = []
    for job in jobs:
        if not job.id:
            name = "-".join([*re.findall(r"[a-z0-9]{1,12}", job.prompt.lower())[:5], digest(job.request())[:10]])
            seen[name] += 1
            job = replace(job, id=name if seen[name] == 1 else f"{name}-{seen[name]}")
        named.append(job)
    return named


def _without_clashes(jobs: Sequence[Job]) -> tuple[list[Job], list[str]]:
    """No row of a shared id is kept: an existing video might belong to either."""
    groups = defaultdict(list)
    for job in jobs:
        groups[unicodedata.normalize("NFC", job.id).casefold()].append(job)
    clashes = [
        f"{job.where}: the id {job.id!r} is used {len(group)} times (letter case aside). Give each row its own."
        for group in groups.values()
        if len(group) > 1
        for job in group
    ]
    return [group[0] for group in groups.values() if len(group) == 1], clashes
