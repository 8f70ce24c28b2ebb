"""`saber preview`: every shot of the user's footage, with masked references. It needs no weights and no ComfyUI."""

import argparse
from dataclasses import replace
from pathlib import Path

from ..training import overview, shots
from ..training.cache import Cache
from ..training.index import report
from ..training.state import as_resumed
from .training_flags import add_flags, config_from, require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser)


def run(args: argparse.Namespace) -> int:
    config = config_from(args)
    require(config, "data")
    out = Path(config.out or ".")
    sheet = out if out.suffix.lower() in (".png", ".jpg") else out / "preview.png"
    config = as_resumed(replace(config, out=str(sheet.parent)))
    found = shots.entries_of(config)
    footage = shots.plan(found, shots.scan(shots.videos_in(found), Cache(config), config), config)
    page = sheet.with_suffix(".html")
    drawn = overview.draw_shots(footage, config, page.with_suffix(""))
    report(footage.problems, sum(len(item.shot.clips) for item in drawn), config.data)

    totals = overview.totals(footage, drawn, config)
    problems = [f"Left out: {problem.name}: {problem.reason}" for problem in footage.problems]
    overview.write_pages(page, drawn, totals=totals, problems=problems)
    overview.write_sheet(sheet, drawn)
    print(*(f"{name}: {total}" for name, total in totals.items()), page, sheet, sep="\n")
    return 0
