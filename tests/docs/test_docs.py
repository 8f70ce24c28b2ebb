"""The manual's commands run, and its links lead somewhere."""

import re
import shutil

import pytest

from saber_r2v.saber_core.launch.paths import PACK
from saber_r2v.tools import walkthrough
from support.server import frames_of

PAGES = [*PACK.glob("*.md"), *PACK.glob("docs/*.md"), *PACK.glob("web/docs/*.md")]


def test_the_walkthrough_ends_with_the_chosen_clips(server, tmp_path):
    shutil.rmtree(server.base / "input/cast", ignore_errors=True)
    walkthrough.save_characters(server)
    dry_run, first, second = walkthrough.follow(server, tmp_path)
    shutil.rmtree(server.base / "input/cast")
    assert "5 new" in dry_run and "5 made" in first and "1 made, 1 already finished" in second
    takes = tmp_path / "spot/takes"
    assert sorted(path.name for path in takes.glob("*.mp4")) == ["010.mp4", "020.mp4"]
    assert len(list(takes.glob("earlier/*.mp4"))) == 4
    snow, night = (frames_of(takes / name)[8, :8].mean() for name in ("010.mp4", "020.mp4"))
    assert snow > 180 and night < 70


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8"))
    targets = [(page.parent / name if name else page, anchor) for name, anchor in links]
    assert [
        (path, anchor) for path, anchor in targets if not path.exists() or (anchor and anchor not in anchors(path))
    ] == []
