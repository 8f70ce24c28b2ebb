"""Make the demo's video on a server of its own."""

import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from ..batch import graphs
from ..batch.client import Client, Progress, upload_name
from ..devices import best_device, device_name
from ..errors import SaberError
from ..launch import server
from ..launch.paths import cache
from . import settings as demo_settings
from . import text


def show(host: Path, photos: Sequence[Path], prompt: str | None, seed: int, port: int, serve: bool) -> None:
    """Print the path of a new video, and with `serve` keep the server up until it is stopped."""
    graph = demo_graph(photos, prompt, seed)
    base = cache() / "demo"
    server.add_sam(base)
    # Python's own answer to this signal would leave the server running.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    print(f"Starting the ComfyUI in {host}, on {device_name(best_device())}", file=sys.stderr)
    with server.running(host, base, [*server.device_options(), "--preview-method", "auto"], port) as running:
        print(make_video(running, graph, photos), flush=True)
        if serve:
            print(
                f"Open {running.url} and choose Templates, then {server.PACK_NAME}. Ctrl+C stops it.", file=sys.stderr
            )
            running.process.wait()
            raise running.failure("stopped")


def demo_graph(photos: Sequence[Path], prompt: str | None, seed: int) -> graphs.Graph:
    """The demo workflow, on the user's photos if there are any."""
    # The server would refuse these too, but only after it has started and cut out the subjects.
    mentions = text.parse(prompt or "").subjects
    for photo in photos:
        _check_picture(photo)
    template = graphs.load_graph(graphs.SHIPPED / "demo.json")
    if not photos:
        return graphs.fill(template, prompt=prompt, seed=seed)
    places = demo_settings.PLACES[len(photos)]
    if sorted(named := [str(mention.place) for mention in mentions]) == places:
        places = named
    return graphs.fill(
        template,
        prompt=demo_settings.PROMPTS[len(photos)] if prompt is None else prompt,
        references=[
            graphs.Reference(upload_name(photo), position=demo_settings.POSITIONS[place])
            for photo, place in zip(photos, places, strict=True)
        ],
        subject_scale=demo_settings.SCALES[len(photos)],
        seed=seed,
    )


def make_video(running: server.Server, graph: graphs.Graph, photos: Sequence[Path]) -> Path:
    """The video stays in the server's output folder, where a later one never replaces it."""
    client = Client(running.url)
    for photo in photos:
        client.upload(photo)
    with tqdm(bar_format="{elapsed} {desc}", leave=False) as line:

        def report(progress: Progress) -> None:
            line.set_description_str(str(progress))

        entry = graphs.video_entry(client.run(graph, report))
    return running.base / "output" / entry["subfolder"] / entry["filename"]


def _check_picture(path: Path) -> None:
    try:
        with Image.open(path) as picture:
            picture.load()
    except (OSError, Image.DecompressionBombError) as error:
        raise SaberError(f"{path} cannot be read as a picture ({error}). Save it as a JPEG or PNG.") from error
