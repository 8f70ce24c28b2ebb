"""Time what users call, over HTTP and on the command line, at a usual size and at ten times that. Linux only."""

import argparse
import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import av
import numpy as np
from PIL import Image

from ..saber_core.batch.client import Client
from ..saber_core.batch.graphs import load_graph
from ..saber_core.graph import ENCODE, LOAD, SEGMENT, Graph, upstream
from ..saber_core.launch import comfyui, sam
from ..saber_core.launch import server as launch
from ..saber_core.launch.paths import PACK
from ..saber_core.model.family import MAX_REFERENCES
from .trials import row

PARTS = ("photos", "cast", "batches", "footage", "captions")
SMALL_CAPTIONER = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"


def seconds(work: Callable[[], Any]) -> str:
    started = time.perf_counter()
    work()
    return f"{time.perf_counter() - started:.1f} s"


def saber(*words: object) -> str:
    command = [sys.executable, "-m", "saber_core", *map(str, words)]
    return seconds(partial(subprocess.run, command, cwd=PACK, check=True, capture_output=True))


def photos(server: launch.Server) -> None:
    """Sixteen 12-megapixel photos through Load Reference and Segment Reference, and a click on one."""
    graph: Graph = {}
    for number in range(MAX_REFERENCES):
        picture = Image.open(PACK / "samples/saber_coffee.jpg").resize((4000, 3000 + number))
        picture.save(server.base / "input" / f"{number}.jpg")
        graph[f"load{number}"] = {"class_type": LOAD, "inputs": {"image": f"{number}.jpg"}}
        cut = {"image": [f"load{number}", 0], "mode": "scene", "mask_marks": "auto"}
        graph[f"cut{number}"] = {"class_type": SEGMENT, "inputs": cut}
    graph["sam"] = {"class_type": "SaberLoadSAM", "inputs": {"sam_name": sam.FILE_NAME}}
    graph["cut0"]["inputs"] |= {"mode": "subject", "segmenter": ["sam", 0]}
    taken = seconds(partial(Client(server.url).run, graph))
    status = Path(f"/proc/{server.process.pid}/status").read_text(encoding="ascii")
    peak = int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024
    row(
        "sixteen 12-megapixel photos, one of them through SAM", f"{taken}, and the server's peak is {peak / 1e9:.1f} GB"
    )
    for name, points in (
        ("a click that takes a thing", "2000,800"),
        ("a first click that leaves one out", "!2400,2200"),
    ):
        graph["cut0"]["inputs"]["points"] = points
        row(name, seconds(partial(Client(server.url).run, graph)))


def changed_prompt(server: launch.Server, characters: int, linked: bool) -> str:
    """The median run of `demo` as far as Encode References, with a new prompt that mentions a character."""
    for number in range(characters):
        (folder := server.base / f"input/cast/c{number}").mkdir(parents=True, exist_ok=True)
        shutil.copy(PACK / "samples/saber_robot_front.png", folder)
        (folder / "description.txt").write_text("a robot", encoding="utf-8")
    graph = load_graph("demo")
    encoder = next(key for key, node in graph.items() if node["class_type"] == ENCODE)
    graph = {key: graph[key] for key in upstream(graph, [encoder])}
    graph["shown"] = {"class_type": "PreviewAny", "inputs": {"source": [encoder, 5]}}
    times = []
    for attempt in range(21):
        prompt = f"a cup @0 on the left and @c0 on the right{' ' * attempt}"
        graph["text"] = {"class_type": "PrimitiveString", "inputs": {"value": prompt}}
        graph[encoder]["inputs"]["prompt"] = ["text", 0] if linked else prompt
        started = time.perf_counter()
        Client(server.url).run(graph)
        times.append(time.perf_counter() - started)
    return f"{statistics.median(times):.3f} s"


def first_job(server: launch.Server, folder: Path, count: int) -> str:
    """Until the server has it in its queue."""
    table, robot = folder / f"many{count}.csv", PACK / "samples/saber_robot_front.png"
    table.write_text("prompt,references,seed\n" + "".join(f"a robot,{robot},{n}\n" for n in range(count)), "utf-8")
    words = ["generate", str(table), "--workflow=demo", f"--server={server.url}", f"--out={folder / table.stem}"]

    def wait() -> None:
        while not json.load(urlopen(f"{server.url}/prompt"))["exec_info"]["queue_remaining"]:
            time.sleep(0.05)

    with subprocess.Popen([sys.executable, "-m", "saber_core", *words], cwd=PACK, stdout=subprocess.DEVNULL) as command:
        taken = seconds(wait)
        command.send_signal(signal.SIGINT)
    return taken


def jobs(server: launch.Server, folder: Path, count: int) -> list[str]:
    table, out, robot = folder / f"{count}.csv", folder / f"videos{count}", PACK / "samples/saber_robot_front.png"
    rows = [f"a robot moving left,{robot},{count + seed},32x32,5" for seed in range(count)]
    table.write_text("\n".join(["prompt,references,seed,size,length", *rows]), encoding="utf-8")
    generate = partial(saber, "generate", table, "--workflow", "demo", "--server", server.url, "--out", out)
    scoring = ("--model", "facebook/dinov2-small", "--out", folder / "scores")
    return [generate(), generate(), saber("evaluate", table, out, *scoring)]


def reel(data: Path, minutes: int, shot_seconds: int) -> Path:
    """A folder with one file at 320x180 and 24 fps."""
    data.mkdir()
    shots = [np.array(Image.open(path).resize((560, 180))) for path in sorted(PACK.glob("samples/*.jpg"))]
    with av.open(str(data / "reel.mp4"), "w") as file:
        stream = file.add_stream("h264", 24, {"preset": "ultrafast"}, width=320, height=180)
        for number in range(minutes * 60 * 24):
            shot, left = number // (24 * shot_seconds), abs(number % 480 - 240)
            file.mux(
                stream.encode(
                    av.VideoFrame.from_ndarray(shots[shot % len(shots)][:, left : left + 320].copy(), "rgb24")
                )
            )
        file.mux(stream.encode())
    return data


def footage(folder: Path, minutes: int) -> list[str]:
    """With a cut every ten seconds, cached at 96x96 for the demo."""
    data = reel(folder / f"footage{minutes}", minutes, shot_seconds=10)
    (data / "reel.txt").write_text("a cat moving left", encoding="utf-8")
    flags = [
        "--base=demo",
        "--data",
        data,
        "--out",
        folder / f"run{minutes}",
        "--width=96",
        "--height=96",
        "--share-captions",
    ]
    return [saber("preview", *flags), *(saber("train", *flags, "--steps", 0) for _ in range(2))]


def captions(folder: Path, minutes: int) -> list[str]:
    """With a cut only every two minutes, so that there is much to decode for each caption."""
    data = reel(folder / f"uncaptioned{minutes}", minutes, shot_seconds=120)
    words = [sys.executable, "-m", "saber_core", "caption", f"--data={data}", f"--model={SMALL_CAPTIONER}"]
    started = time.perf_counter()
    with subprocess.Popen(words, cwd=PACK, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as command:
        assert command.stdout
        share = re.findall(r"(\d+%) of the time", command.stdout.read())[0]
        peak = os.wait4(command.pid, 0)[2].ru_maxrss * 1024
    return [f"{time.perf_counter() - started:.0f} s", share, f"{peak / 1e9:.2f} GB"]


def table(names: list[str], usual: list[str], tenfold: list[str]) -> None:
    for cells in zip(names, usual, tenfold, strict=True):
        row(*cells)


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parts = parser.parse_args(words).only
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        launch.add_sam(folder / "server")
        with launch.running(comfyui.fetch(), folder / "server", launch.CPU_OPTIONS) as server:
            if "photos" in parts:
                photos(server)
            if "cast" in parts:
                names = ["a changed prompt, with 1 and 1,000 characters saved", "the same from a text node"]
                table(names, *([changed_prompt(server, n, linked) for linked in (False, True)] for n in (1, 1000)))
            if "batches" in parts:
                names = ["`generate`, 10 and 100 tiny jobs", "`generate` again, all skipped", "`evaluate` on those"]
                table(names, jobs(server, folder, 10), jobs(server, folder, 100))
                row("`generate`, 10,000 rows, to the first job", first_job(server, folder, 10_000))
        if "footage" in parts:
            names = ["`preview`, 6 and 60 minutes", "`train --steps 0`", "the same again, all cached"]
            table(names, footage(folder, 6), footage(folder, 60))
        if "captions" in parts:
            names = ["`caption`, 6 and 60 minutes", "the model's share of that time", "its peak memory"]
            table(names, captions(folder, 6), captions(folder, 60))
