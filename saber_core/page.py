"""The HTML pages that commands write, from the templates in pages/. Users' text is escaped."""

import os
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from .files import atomic


def write_page(path: Path, template: str, **values: Any) -> None:
    """In a template, `file | url` links to a file from where the page lies."""
    loader = jinja2.FileSystemLoader(Path(__file__).with_name("pages"))
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    pages.filters["url"] = cache(lambda file: _url(file, path.parent))
    with atomic(path) as draft:
        draft.write_text(pages.get_template(template).render(values), encoding="utf-8", errors="replace")


def relative(path: Path, folder: Path) -> Path:
    """Absolute only if the two are on different Windows drives."""
    path, folder = path.resolve(), folder.resolve()
    return Path(os.path.relpath(path, folder)) if path.drive == folder.drive else path


def _url(path: Path, folder: Path) -> str:
    path = relative(path, folder)
    return path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
