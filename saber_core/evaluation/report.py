"""The scores as JSON, as CSV, and as one page that sets each shot's takes side by side."""

import csv
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..batch.jobs import Job
from ..files import atomic
from ..page import relative, write_page
from .scoring import METRICS, VideoScore, mark_best, mean_scores

TEXTS = ("shot", "id", "folder", "prompt", "problem")


def build_report(
    jobs: Sequence[Job],
    runs: Sequence[Path],
    table: Sequence[Sequence[VideoScore]],
    model: str,
    problems: Sequence[str],
) -> dict[str, Any]:
    """`table[job][run]` with its means, as plain data and paths."""
    shots: dict[str, list[VideoScore]] = {}
    for job, row in zip(jobs, table, strict=True):
        shots.setdefault(job.shot, []).extend(row)
    for takes in shots.values():
        mark_best(takes)
    return {
        "model": model,
        "runs": [{"folder": str(run), "scores": mean_scores(table, index)} for index, run in enumerate(runs)],
        "jobs": [
            {"id": job.id, "shot": job.shot, "prompt": job.prompt, "runs": [asdict(video) for video in row]}
            for job, row in zip(jobs, table, strict=True)
        ],
        "unread_rows": list(problems),
    }


def write_report(report: dict[str, Any], folder: Path) -> list[Path]:
    """Write `scores.json`, `scores.csv` and `scores.html`, which name files relative to themselves."""
    data, table, page = (folder / f"scores.{suffix}" for suffix in ("json", "csv", "html"))
    with atomic(data) as draft:
        text = json.dumps(report, indent=2, default=lambda path: relative(path, folder).as_posix())
        draft.write_text(text, encoding="utf-8")

    shots: dict[str, list[dict[str, Any]]] = {}
    for job in report["jobs"]:
        takes = zip(report["runs"], job["runs"], strict=True)
        shots.setdefault(job["shot"], []).extend({**job, "folder": run["folder"], **video} for run, video in takes)
    # Excel reads UTF-8 only after a byte-order mark.
    with atomic(table) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        rows = csv.writer(file)
        rows.writerow([*TEXTS, "best", "frozen", *METRICS])
        for take in (take for takes in shots.values() for take in takes):
            scores = [round(take["scores"][name], 4) if name in take["scores"] else "" for name in METRICS]
            rows.writerow([*(_as_text(take[name] or "") for name in TEXTS), take["best"], take["frozen"], *scores])
    write_page(page, "scores.html", **report, shots=shots, metrics=METRICS, problems=report["unread_rows"])
    return [data, table, page]


def _as_text(text: str) -> str:
    """A spreadsheet would run a cell that begins with one of these as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
