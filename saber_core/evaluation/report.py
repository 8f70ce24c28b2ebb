"""The scores as JSON, and as one page that sets references, videos and scores side by side."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from ..batch.jobs import Job
from ..files import atomic
from .scoring import METRICS, VideoScore, mean_scores


def build_report(
    jobs: Sequence[Job],
    runs: Sequence[Path],
    table: Sequence[Sequence[VideoScore]],
    model: str,
    problems: Sequence[str],
) -> dict[str, Any]:
    """`table[job][run]` with its means, as plain data and paths."""
    return {
        "model": model,
        "runs": [{"folder": str(run), "scores": mean_scores(table, index)} for index, run in enumerate(runs)],
        "jobs": [
            {"id": job.id, "prompt": job.prompt, "runs": [asdict(video) for video in row]}
            for job, row in zip(jobs, table, strict=True)
        ],
        "unread_rows": list(problems),
    }


def write_report(report: dict[str, Any], folder: Path) -> tuple[Path, Path]:
    """Write `scores.json` and `scores.html`, which name files relative to themselves."""
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    pages.filters["url"] = lambda path: _url(path, folder)
    data, page = folder / "scores.json", folder / "scores.html"
    texts = {
        data: json.dumps(report, indent=2, default=lambda path: _relative(path, folder).as_posix()),
        page: pages.get_template("report.html").render(report, metrics=METRICS),
    }
    for path, text in texts.items():
        with atomic(path) as draft:
            draft.write_text(text, encoding="utf-8")
    return data, page


def _relative(path: Path, folder: Path) -> Path:
    """Absolute only if the two are on different Windows drives."""
    path, folder = path.resolve(), folder.resolve()
    return Path(os.path.relpath(path, folder)) if path.drive == folder.drive else path


def _url(path: Path, folder: Path) -> str:
    path = _relative(path, folder)
    return path.as_uri() if path.is_absolute() else quote(path.as_posix())
