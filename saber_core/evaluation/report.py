"""The scores as JSON, as CSV, and as one page that sets each shot's takes side by side."""

import csv
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..batch.jobs import Job
from ..batch.scores import METRICS, VideoScore
from ..batch.takes_page import Shown, write_takes
from ..files import atomic
from ..page import relative
from .scoring import mean_scores

TEXTS = ("shot", "id", "folder", "prompt", "problem")


def write_report(
    folder: Path,
    jobs: Sequence[Job],
    runs: Sequence[Path],
    table: Sequence[Sequence[VideoScore]],
    model: str,
    problems: Sequence[str],
) -> tuple[list[dict[str, Any]], list[Path]]:
    """From `table[job][run]`. Returns each run's means, and the files, which name others relative to themselves."""
    data, sheet, page = (folder / f"scores.{suffix}" for suffix in ("json", "csv", "html"))
    means = [{"folder": str(run), "scores": mean_scores(table, index)} for index, run in enumerate(runs)]
    rows = list(zip(jobs, table, strict=True))
    takes = [Shown(job, result, str(run)) for job, row in rows for run, result in zip(runs, row, strict=True)]
    write_takes(page, "Saber scores", takes, problems, runs=means, model=model)  # It also marks the best.

    listed = [
        {"id": job.id, "shot": job.shot, "prompt": job.prompt, "runs": [asdict(video) for video in row]}
        for job, row in rows
    ]
    report = {"model": model, "runs": means, "jobs": listed, "unread_rows": list(problems)}
    with atomic(data) as draft:
        text = json.dumps(report, indent=2, default=lambda path: relative(path, folder).as_posix())
        draft.write_text(text, encoding="utf-8")
    # Excel reads UTF-8 only after a byte-order mark.
    with atomic(sheet) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([[*TEXTS, "best", "frozen", *METRICS], *map(_cells, takes)])
    return means, [data, sheet, page]


def _cells(take: Shown) -> list[Any]:
    job, result = take.job, take.result
    texts = job.shot, job.id, take.label, job.prompt, result.problem or ""
    scores = [round(result.scores[name], 4) if name in result.scores else "" for name in METRICS]
    return [*map(_as_text, texts), result.best, result.frozen, *scores]


def _as_text(text: str) -> str:
    """A spreadsheet would run a cell that begins with one of these as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
