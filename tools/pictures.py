"""`run.py pictures`: run the demo templates in the web UI, and redraw the thumbnails and docs/images."""

import argparse
import tempfile
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import av
from PIL import Image, ImageDraw, ImageFont, ImageOps

from ..saber_core.demo.settings import SAMPLING
from ..saber_core.demo.showcase import demo_graph, make_video
from ..saber_core.launch import comfyui, server
from ..saber_core.launch.paths import PACK
from . import browser, walkthrough
from .workflows.graph import Template
from .workflows.templates import TEMPLATES
from .workflows.write import FOLDER

IMAGES = PACK / "docs" / "images"
SCREENSHOTS = {"demo": (IMAGES / "ui.jpg", ()), "demo_character": (IMAGES / "character.jpg", ("Prompt", "References"))}
RESULTS = IMAGES / "results.webp"
SIDE, MARGIN = 512, 16
PANEL, PHOTO = SAMPLING.width + MARGIN, 92
RESULT_SHOTS = {
    "an astronaut moving right, on grass": ["saber_astronaut.jpg"],
    "a cat moving left, on water": ["saber_cat.jpg"],
    "a cup on the left and a cat on the right, moving up, on snow": ["saber_coffee.jpg", "saber_cat.jpg"],
    "a robot turning around, on sand": ["saber_robot_front.png", "saber_robot_back.png"],
}
PAPER, TILE, INK, FAINT = "#1e2126", "#3a3f47", "#f2f2f2", "#aab1bb"


def thumbnail(template: Template, frames: Sequence[Image.Image] = ()) -> Image.Image:
    """The template's name and references, over `frames` of its own result if it has been run."""
    sheet = Image.new("RGB", (SIDE, SIDE), PAPER)
    references = [Image.open(PACK / "samples" / name) for name in template.pictures]
    weights, _, task = template.title.partition(": ")
    _caption(sheet, weights, 22, 30, INK)
    _caption(sheet, task, 60, 22, FAINT)
    if frames:
        _row(sheet, references, top=104, height=180)
        _caption(sheet, "result", 302, 20, FAINT)
        _row(sheet, frames, top=334, height=150)
    else:
        _row(sheet, references, top=110, height=330)
        _caption(sheet, "references", 456, 20, FAINT)
    return sheet


def _caption(sheet: Image.Image, text: str, top: int, size: int, colour: str) -> None:
    ImageDraw.Draw(sheet).text((SIDE / 2, top), text, colour, ImageFont.load_default(size), anchor="ma")


def _row(sheet: Image.Image, pictures: Sequence[Image.Image], top: int, height: int) -> None:
    side = min(height, (SIDE - MARGIN) // len(pictures) - MARGIN)
    left = (SIDE + MARGIN - len(pictures) * (side + MARGIN)) // 2
    for place, picture in enumerate(pictures):
        sheet.paste(_tile(picture, side), (left + place * (side + MARGIN), top + (height - side) // 2))


def _tile(picture: Image.Image, side: int) -> Image.Image:
    fitted = ImageOps.pad(picture.convert("RGBA"), (side, side), Image.Resampling.LANCZOS)
    return Image.alpha_composite(Image.new("RGBA", fitted.size, TILE), fitted)


def _frames(path: Path) -> list[Image.Image]:
    with av.open(path) as video:
        return [frame.to_image() for frame in video.decode(video=0)]


def animation(demos: Sequence[tuple[Sequence[str], Sequence[Image.Image]]]) -> list[Image.Image]:
    """Side by side, each demo's video under its photos."""
    pages = [Image.new("RGB", (len(demos) * PANEL, PANEL + PHOTO + MARGIN), PAPER) for _ in demos[0][1]]
    for column, (names, frames) in enumerate(demos):
        for page, frame in zip(pages, frames, strict=True):
            for place, name in enumerate(names):
                left = column * PANEL + (PANEL - len(names) * (PHOTO + 4)) // 2 + place * (PHOTO + 4)
                page.paste(_tile(Image.open(PACK / "samples" / name), PHOTO), (left, MARGIN // 2))
            page.paste(frame, (column * PANEL + MARGIN // 2, PHOTO + MARGIN))
    return pages


def draw_demos(running: server.Server) -> None:
    with browser.web_ui(running.url, 1900, 1100, one_font=False) as page:
        for template in (template for template in TEMPLATES if template.is_demo):
            browser.open_template(page, template.name)
            browser.run_graph(page)
            browser.wait_for_video(page)
            if template.name in SCREENSHOTS:
                browser.photograph_graph(page, *SCREENSHOTS[template.name])
            frames = _frames(running.base / "output" / "video" / f"{template.name}_00001_.mp4")
            shown = [frames[0], frames[len(frames) // 2], frames[-1]]
            thumbnail(template, shown).save(FOLDER / f"{template.name}.jpg", quality=88)


def draw_results(running: server.Server) -> None:
    demos = []
    for prompt, names in RESULT_SHOTS.items():
        photos = [PACK / "samples" / name for name in names]
        demos.append((names, _frames(make_video(running, demo_graph(photos, prompt, 0), photos))))
    first, *rest = animation(demos)
    first.save(RESULTS, save_all=True, append_images=rest, duration=1000 // SAMPLING.fps, loop=0, quality=85)


def draw_takes(running: server.Server) -> None:
    """The walkthrough's page of takes, after its first round."""
    walkthrough.save_characters(running)
    with tempfile.TemporaryDirectory() as folder, browser.web_ui(running.url, 1100, 600, one_font=False) as page:
        list(islice(walkthrough.follow(running, Path(folder)), 2))  # the dry run, and the first round
        page.goto(Path(folder, "spot/takes/takes.html").as_uri())
        page.wait_for_function("[...document.querySelectorAll('video')].every(video => video.readyState > 1)")
        page.evaluate("document.querySelectorAll('video').forEach(video => video.controls = false)")
        page.screenshot(path=IMAGES / "takes.jpg", quality=85, full_page=True)


def main(words: Sequence[str]) -> int:
    argparse.ArgumentParser(prog="run.py pictures", description=__doc__).parse_args(words)
    for template in (template for template in TEMPLATES if not template.is_demo):
        thumbnail(template).save(FOLDER / f"{template.name}.jpg", quality=88)
    with tempfile.TemporaryDirectory() as base:
        server.add_sam(Path(base))
        with server.running(comfyui.fetch(), Path(base), server.device_options()) as running:
            draw_demos(running)
            draw_results(running)
            draw_takes(running)
    return 0
