"""Drive ComfyUI's web UI in headless Chromium."""

import contextlib
import json
import os
import re
import shutil
import tempfile
import urllib.request
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from PIL import ImageFont
from playwright.sync_api import Page, Route, sync_playwright

from ..saber_core.launch import environment
from ..saber_core.launch.paths import PACK, cache

NEWEST_FRONTEND = "1.62.4"
PATIENCE_MS = 90_000
READY = "!!(window.app?.extensionManager && window.LiteGraph?.registered_node_types?.KSampler)"
PLAYER = "[...document.querySelectorAll('.dom-widget video')].find(video => video.readyState >= 2)"
# Without these, a first visit opens with a tour and the stock templates over the graph.
SETTINGS = {"Comfy.TutorialCompleted": True, "Comfy.Minimap.Visible": False}
# Without a GPU, drawing every frame would take a core from the server.
FEW_FRAMES = {"LiteGraph.Canvas.MaximumFps": 10}
# A newer UI drops a run's events that arrive before it knows the run's id, unless a newer server says whose they are.
EVENTS_AFTER_REPLY = """() => {
    const {api} = app, {queuePrompt, dispatchCustomEvent} = api;
    let queued = Promise.resolve();
    api.queuePrompt = (...words) => {
        const reply = queuePrompt.apply(api, words);
        queued = reply.catch(() => {}).then(() => new Promise(resolve => setTimeout(resolve, 50)));
        return reply;
    };
    api.dispatchCustomEvent = (...event) => (queued.then(() => dispatchCustomEvent.apply(api, event)), true);
}"""


def installed_chromium() -> str | None:
    """A Chromium on PATH. Without one, Playwright uses its own download."""
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


@contextlib.contextmanager
def web_ui(
    url: str,
    width: int = 1600,
    height: int = 1000,
    vue_nodes: bool = False,
    frontend: Path | None = None,
    one_font: bool = True,
) -> Iterator[Page]:
    """The UI of the server at `url`, ready for use. `frontend` is a folder with another version of that UI."""
    urllib.request.urlopen(
        f"{url}/settings", json.dumps(SETTINGS | FEW_FRAMES | {"Comfy.VueNodes.Enabled": vue_nodes}).encode()
    ).close()
    with sync_playwright() as playwright, _one_font() as variables:
        # The page reaches the server and nothing else, although it asks the hub about missing models.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(
            executable_path=installed_chromium(), args=["--disable-gpu", offline], env=variables if one_font else None
        )
        page = browser.new_page(viewport={"width": width, "height": height}, locale="en-US", reduced_motion="reduce")
        page.set_default_timeout(PATIENCE_MS)
        if frontend:
            page.route(re.compile(rf"^{re.escape(url)}/(assets/|scripts/|$)"), partial(_serve, frontend))
            # A page that the script has served does not count as local, and needs this for its own server's events.
            page.context.grant_permissions(["local-network-access"], origin=url)
        page.goto(url)
        page.wait_for_function(READY)
        page.wait_for_function("!!app.extensionManager.workflow.activeWorkflow")
        if frontend:
            page.evaluate(EVENTS_AFTER_REPLY)
        yield page
        browser.close()


@contextlib.contextmanager
def _one_font() -> Iterator[dict[str, Any]]:
    """An environment in which Chromium finds one font, Pillow's own, so that text wraps alike on every machine."""
    font = ImageFont.load_default(10)
    assert isinstance(font, ImageFont.FreeTypeFont)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "only.ttf").write_bytes(font.font_bytes)
        config = Path(folder, "fonts.conf")
        config.write_text('<fontconfig><dir prefix="relative">.</dir></fontconfig>', encoding="utf-8")
        yield {**os.environ, "FONTCONFIG_FILE": str(config)}


def _serve(folder: Path, route: Route) -> None:
    file = folder / (urlsplit(route.request.url).path.lstrip("/") or "index.html")
    route.fulfill(path=file) if file.is_file() else route.abort()


def newest_frontend() -> Path:
    """The makers' package of a newer UI than the pinned ComfyUI has, fetched into the cache folder."""
    target = cache() / f"frontend-{NEWEST_FRONTEND}"
    if not target.exists():
        environment.pip("install", "--no-deps", "--target", target, f"comfyui-frontend-package=={NEWEST_FRONTEND}")
    return target / "comfyui_frontend_package" / "static"


def open_template(page: Page, name: str) -> None:
    graph = json.loads((PACK / "workflows" / f"{name}.json").read_text(encoding="utf-8"))
    page.evaluate("([graph, name]) => app.loadGraphData(graph, true, true, name)", [graph, name])


def run_graph(page: Page) -> str:
    """Queue the open graph as the Run button does. Returns the id of the finished job; a failure is raised."""
    return page.evaluate("""() => new Promise((resolve, reject) => {
        app.api.addEventListener("execution_success", event => resolve(event.detail.prompt_id), {once: true});
        app.api.addEventListener("execution_error", event => reject(event.detail.exception_message), {once: true});
        app.queuePrompt(0, 1).then(() => app.lastNodeErrors && reject(JSON.stringify(app.lastNodeErrors)));
    })""")


def wait_for_video(page: Page) -> float:
    """Wait until Save Video shows a player with a decoded frame, and return the video's length in seconds."""
    return float(page.wait_for_function(f"{PLAYER}?.duration").json_value())


def photograph_graph(page: Page, path: Path, titles: Sequence[str] = ()) -> None:
    """Save the open graph, which has been run, as a JPEG at its natural size: the groups with `titles`, or all."""
    # A player shows its controls over the picture, and the middle of a clip says more than its start.
    page.evaluate(f"""() => new Promise(resolve => {{
        const video = {PLAYER};
        Object.assign(video, {{controls: false, onseeked: resolve, currentTime: video.duration / 2}});
    }})""")
    left, top, margin = 90, 200, 12  # clear of the side bar, the menus and the notice of a finished job
    groups = page.evaluate("() => app.graph.groups.map(group => [group.title, ...group.pos, ...group.size])")
    boxes = [(x, y, x + wide, y + high) for title, x, y, wide, high in groups if title in titles or not titles]
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    width, height = max(rights) - min(lefts), max(bottoms) - min(tops)
    page.set_viewport_size({"width": int(width) + 2 * left, "height": int(height) + 2 * top})
    corner = page.evaluate(
        """offset => {
            app.canvas.ds.scale = 1;
            app.canvas.ds.offset = offset;
            app.canvas.draw(true, true);
            return app.canvas.canvas.getBoundingClientRect();
        }""",
        [left - min(lefts), top - min(tops)],
    )
    x, y = corner["x"] + left - margin, corner["y"] + top - margin
    page.screenshot(
        path=path, quality=85, clip={"x": x, "y": y, "width": width + 2 * margin, "height": height + 2 * margin}
    )
