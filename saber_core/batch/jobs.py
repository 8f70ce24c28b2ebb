"""Job files: a table with a shot in each row, or an OpenS2V-Eval file."""

import difflib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import SaberError
from ..files import UNSAFE_NAME, content_hash, digest, folded, read_text
from ..model.family import MAX_REFERENCES
from ..references.cast import Cast
from ..references.files import opened
from ..references.mentions import Prompts, with_characters, without_sockets
from ..tables import Columns, Row, ignored_columns, read_rows, resolve_path
from .names import seed_id, take_id
from .seeds import chosen, seeds_of

SETTINGS: dict[str, Callable[[Row, str], Any]] = {
    **dict.fromkeys(("steps", "batch_size"), Row.integer),
    **dict.fromkeys(("cfg", "reference_cfg", "shift", "denoise"), Row.number),
    **dict.fromkeys(("sampler_name", "scheduler", "speed"), Row.text),
    "strengths": lambda row, name: ", ".join(row.values(name)),
}
"""Columns that set the input of the same name, each with its reader."""
MARKS = {
    f"{kind}{number}": (kind,) if number == 1 else ()
    for kind in ("points", "box")
    for number in range(1, MAX_REFERENCES + 1)
}
COLUMNS = Columns(
    required={"prompt": ("positive", "positive prompt", "caption", "description")},
    optional={
        "id": ("video id", "job id", "name"),
        "shot": ("shot id", "shot number", "shot no"),
        "takes": (),
        "references": ("reference", "refs", "ref", "subjects", "subject", "images", "image", "img_paths"),
        "scenes": ("scene", "backgrounds", "background"),
        "negative": ("negative prompt",),
        "start_frame": ("start frames", "first frame"),
        "seed": ("seeds",),
        "size": ("resolution",),
        "width": (),
        "height": (),
        "length": ("frames",),
        **dict.fromkeys(SETTINGS, ()),
        "sampler_name": ("sampler",),
        **MARKS,
    },
    lists=("references", "scenes"),
    as_shown=("id", "shot", "scenes"),
)
BENCHMARK_SCENES = ("Images/humanobj/environment", "Images/multiface/scene", "Images/multihuman/scene")
SCENE_NUMBER = re.compile(r"\d+(?:\.\d+)?[A-Za-z]?")
MAX_FILE_BYTES = 50_000_000
MAX_ID_BYTES = 150
MAX_BATCH = 4096
"""Only bounds the names that are checked. The server refuses far less."""


@dataclass(frozen=True)
class ReferenceFile:
    path: Path
    scene: bool
    points: str = ""
    box: str = ""
    prepared: bool = False
    """Whether it is a character's view, which is used as it is."""

    def request(self) -> dict[str, Any]:
        more = _filled(points=self.points, box=self.box, prepared=self.prepared or None)
        return {"content": content_hash(self.path), "scene": self.scene, **more}


@dataclass(frozen=True)
class Job:
    """One video. A number left as None keeps the workflow's."""

    id: str
    where: str
    prompt: str
    """Its characters are written out, and `@0` stands for the first of `pictures`."""
    pictures: Sequence[ReferenceFile]
    numbers: dict[str, int | None]  # seed, width, height and length
    settings: dict[str, Any] = field(default_factory=dict)  # of SETTINGS
    negative: str | None = None
    start_frame: Path | None = None
    shot: str = ""
    """The row's id, which its takes share."""
    is_named: bool = True
    """Whether that id is the row's own, and not made up from its content."""
    sheet: str = ""
    batch: int = 1

    @property
    def seed(self) -> int | None:
        return self.numbers["seed"]

    def of_batch(self, index: int) -> "Job":
        return replace(self, id=take_id(self.id, index))

    @property
    def files(self) -> list[Path]:
        paths = [picture.path for picture in self.pictures]
        return [*paths, self.start_frame] if self.start_frame else paths

    def request(self) -> dict[str, Any]:
        """All that the row asks for, with pictures by content: equal requests make the same video."""
        more = _filled(negative=self.negative, start_frame=self.start_frame and content_hash(self.start_frame))
        pictures = [picture.request() for picture in self.pictures]
        return {"prompt": self.prompt, "pictures": pictures, **self.numbers, **self.settings, **more}


@dataclass(frozen=True)
class JobFile:
    name: str
    jobs: list[Job]
    problems: list[str]  # one for each row that is not among the jobs
    ignored_columns: list[str]
    hidden: list[str]  # the rows that a spreadsheet hides, which are skipped


def read_jobs(path: Path, batch_size: int = 1) -> JobFile:
    """`batch_size` is the workflow's. Raises only if the whole file is unusable: a bad row does not cost the others."""
    if not path.is_file():
        raise SaberError(f"There is no job file {path}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise SaberError(f"{path} is over the limit of {MAX_FILE_BYTES // 10**6} MB for a job file. Split it.")
    rows = _rows(path)
    if not rows:
        raise SaberError(f"{path} holds no jobs. Add a row with a prompt and references.")
    ignored = ignored_columns(rows)
    _refuse_misspellings(path, ignored, {name for row in rows for name in row.cells})
    shots, problems, reader = [], [], _RowReader(Cast(path.parent), batch_size)
    for row in (row for row in rows if not row.is_hidden):
        try:
            shots.append(reader.takes(row))
        except SaberError as error:
            problems.append(str(error))
    jobs, clashes = _without_clashes(_named(shots))
    hidden = [_hidden_name(row) for row in rows if row.is_hidden]
    return JobFile(path.name, jobs, problems + clashes, ignored, hidden)


def _hidden_name(row: Row) -> str:
    name = "" if row.problem else " ".join(row.values("id") or row.values("shot"))
    return f"{name} ({row.place})" if name else row.place


def _filled(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, "")}


class _Members(list[tuple[str, Any]]):
    """A JSON object as its pairs, since a dict would hide a repeated id."""


def _rows(path: Path) -> list[Row]:
    if path.suffix.lower() != ".json":
        return read_rows(path, COLUMNS)
    try:
        document = json.loads(read_text(path), object_pairs_hook=_Members)
    except json.JSONDecodeError as error:
        raise SaberError(f"{path} is not JSON ({error}). If it has a job on each line, name it .jsonl.") from None
    if not isinstance(document, _Members) or not all(isinstance(entry, _Members) for _, entry in document):
        raise SaberError(
            f'{path} is not like {{"an_id": {{"img_paths": [...], "prompt": "..."}}}}. Use that or JSON Lines.'
        )
    return [
        COLUMNS.row(path, f"entry {number}, {key!r}", [("id", key), *entry])
        for number, (key, entry) in enumerate(document, 1)
    ]


def _refuse_misspellings(path: Path, ignored: Sequence[str], present: Collection[str]) -> None:
    """A misspelt `scenes` or `seed` would otherwise make every video wrong. A slip spares the first letter."""
    for heading in ignored:
        absent = [name for name in COLUMNS.optional if name not in present and name[0] == heading[0].lower()]
        if close := difflib.get_close_matches(heading.lower(), set(absent) - {"shot", "takes", *MARKS}, 1, 0.8):
            raise SaberError(f"{path} has the unknown column {heading!r}. Rename it {close[0]!r}, or remove it.")


class _RowReader:
    """It opens each picture once, however many rows name it."""

    def __init__(self, cast: Cast, batch_size: int) -> None:
        self._cast, self._batch_size = cast, batch_size
        self._is_opaque, self._check_opens = cache(_is_opaque), cache(_check_opens)

    def takes(self, row: Row) -> list[Job]:
        """A job for each of the row's seeds."""
        if not row.text("prompt"):
            raise row.error("the prompt is empty. Describe the video.")
        own, shot = _own_pictures(row), _shot_id(row)
        start = resolve_path(row.table, name) if (name := row.text("start_frame")) else None
        for path in filter(None, [*(picture.path for picture in own), start]):
            try:
                self._check_opens(path)
            except SaberError as error:
                raise row.error(f"{error}{'' if path.exists() else ' Paths are relative to the job file.'}") from None
        settings = _filled(**{name: read(row, name) for name, read in SETTINGS.items()})
        batch = min(settings.get("batch_size", self._batch_size), MAX_BATCH)
        shared = Job(
            id=shot,
            where=row.where,
            prompt="",
            pictures=own,
            numbers={},
            settings=settings,
            start_frame=start,
            shot=shot,
            is_named=bool(shot),
            sheet=row.table.name,
            batch=batch,
        )
        numbers = {**_size(row), "length": row.integer("length")}
        return [self._take(row, replace(shared, numbers={"seed": seed, **numbers})) for seed in seeds_of(row)]

    def _take(self, row: Row, job: Job) -> Job:
        """The job with its prompts, and the views of the characters in them."""
        typed = Prompts(*(chosen(row.text(name), job.seed) for name in ("prompt", "negative")))
        try:
            prompts, characters = with_characters(typed, self._cast, len(job.pictures))
            paths = [path for character in characters for path in character.views]
            views = [ReferenceFile(path, self._is_opaque(path), prepared=True) for path in paths]
        except (SaberError, OSError) as error:
            raise row.error(str(error)) from None
        if not (pictures := [*job.pictures, *views]):
            raise row.error(
                "there is no picture. Name one in a column called references or scenes, or mention a character."
            )
        return replace(job, prompt=prompts.positive, negative=prompts.negative or None, pictures=pictures)


def _own_pictures(row: Row) -> list[ReferenceFile]:
    subjects = [
        ReferenceFile(path, _is_benchmark_scene(row, path), row.text(f"points{number}"), row.text(f"box{number}"))
        for number, path in enumerate(row.paths("references"), start=1)
    ]
    if any(row.cells.get(name) and int(re.sub(r"\D", "", name)) > len(subjects) for name in MARKS.keys() & row.cells):
        raise row.error(f"points or a box are given for a reference beyond its {len(subjects)}. Renumber them.")
    scenes = [name for name in row.values("scenes") if not SCENE_NUMBER.fullmatch(name)]
    return subjects + [ReferenceFile(resolve_path(row.table, name), True) for name in scenes]


def _shot_id(row: Row) -> str:
    """A shot list's Scene column may hold a number, which names the video together with Shot."""
    shot = row.text("id")
    if not shot and row.text("shot"):
        shot = "-".join([*filter(SCENE_NUMBER.fullmatch, row.values("scenes")), row.text("shot")])
    if UNSAFE_NAME.search(shot) or len(shot.encode()) > MAX_ID_BYTES:
        raise row.error(f"the id {shot!r} cannot be a file's name. Use a short one of letters, digits, - and _.")
    return shot


def _is_benchmark_scene(row: Row, path: Path) -> bool:
    """OpenS2V-Eval lists backgrounds among the subjects, and tells them apart only by their folder."""
    folders = BENCHMARK_SCENES if row.table.suffix.lower() == ".json" else ()
    return any(path.is_relative_to(row.table.parent / folder) for folder in folders)


def _is_opaque(path: Path) -> bool:
    with opened(path) as picture:
        return not picture.has_transparency_data or picture.convert("RGBA").getchannel("A").getextrema()[0] == 255


def _check_opens(path: Path) -> None:
    """Keeps a file that was named by mistake from being sent to a server."""
    with opened(path):
        pass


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


def _named(shots: Sequence[Sequence[Job]]) -> list[Job]:
    """Name rows without an id by what they ask for, not by position, so that rows can be added and sorted."""
    seen: Counter[str] = Counter()
    named = []
    for takes in shots:
        first, several = takes[0], len(takes) > 1
        if not (shot := first.id):
            # Adding a seed must not rename the earlier takes.
            request = first.request() | ({"seed": None} if several else {})
            name = "-".join(
                [*re.findall(r"[a-z0-9]{1,12}", without_sockets(first.prompt).lower())[:5], digest(request)[:10]]
            )
            seen[name] += 1
            shot = name if seen[name] == 1 else f"{name}-{seen[name]}"
        named += [replace(job, id=seed_id(shot, job.seed) if several else shot, shot=shot) for job in takes]
    return named


def _without_clashes(jobs: Sequence[Job]) -> tuple[list[Job], list[str]]:
    """No row that shares an id or a video's name is kept: an existing video might belong to either."""
    rows: dict[str, dict[str, None]] = defaultdict(dict)
    for job in jobs:
        for name in (job.shot, *(take_id(job.id, index) for index in range(job.batch))):
            rows[folded(name)][job.where] = None
    clashes = {
        where: f"{where}: the name {name!r} is wanted by {' and '.join(islice(sharing, 5))}. Give each its own id."
        for name, sharing in rows.items()
        if len(sharing) > 1
        for where in sharing
    }
    return [job for job in jobs if job.where not in clashes], list(clashes.values())
