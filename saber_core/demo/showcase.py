"""Make the demo's video on a server of its own."""

import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from ..batch import graphs
from ..batch.chains import UploadedReference
from ..batch.client import Client, Progress, upload_name
from ..devices import best_device, device_name
from ..graph import Graph
from ..launch import server
from ..launch.paths import cache
from ..references.files import read_picture
from ..references.mentions import without_sockets
from .grammar import parse
from .settings import PROMPTS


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
            address = f"{running.url}/?template=demo&source={server.PACK_NAME}"
            print(f"Open {address} in a browser. Ctrl+C stops it.", file=sys.stderr)
            running.process.wait()
            raise running.failure("stopped")


def demo_graph(photos: Sequence[Path], prompt: str | None, seed: int) -> Graph:
    """The demo workflow, on the user's photos if there are any."""
    # The server would refuse these too, but only after it has started.
    if prompt is not None:
        parse(without_sockets(prompt)).check()
    for photo in photos:
        read_picture(photo, max_pixels=1)
    template = graphs.load_graph("demo")
    if not photos:
        return graphs.fill(template, prompt=prompt, seed=seed)
    references = [UploadedReference(upload_name(photo)) for photo in photos]
    return graphs.fill(template, prompt=prompt or PROMPTS[len(photos)], references=references, seed=seed)


def make_video(running: server.Server, graph: Graph, photos: Sequence[Path]) -> Path:
    """The video stays in the server's output folder, where a later one never replaces it."""
    client = Client(running.url)
    for photo in photos:
        client.upload(photo)
    with tqdm(bar_format="{elapsed} {desc}", leave=False, disable=None) as line:

        def report(progress: Progress) -> None:
            line.set_description_str(str(progress))

        entry = graphs.video_entries(client.run(graph, report))[0]
    return running.base / "output" / entry["subfolder"] / entry["filename"]
