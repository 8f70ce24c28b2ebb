"""Time what users call, over HTTP and on the command line, at a usual size and at ten times that."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from PIL import Image, ImageDraw

from ..saber_core.batch import graphs
from ..saber_core.batch.client import Client
from ..saber_core.host.video_writer import write_video
from ..saber_core.launch import comfyui
from ..saber_core.launch import server as launch
from ..saber_core.launch.paths import PACK
from .trials import row

IMPORT = """
import asyncio, pathlib, sys, time, run
run.load("saber_core.host.startup").start(run.load("saber_core.launch.comfyui").fetch())
import folder_paths, nodes, comfy_api.latest, comfy_extras.nodes_model_advanced
folder_paths.set_input_directory(sys.argv[1])
for name in [name for name in sys.modules if name.startswith("saber_r2v")]:
    del sys.modules[name]
started = time.perf_counter()
assert asyncio.run(nodes.load_custom_node(str(pathlib.Path.cwd())))
print(time.perf_counter() - started)
"""


def seconds(work: Callable[[], Any]) -> str:
    started = time.perf_counter()
    work()
    return f"{time.perf_counter() - started:.1f} s"


def python(*words: object) -> str:
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, cwd=PACK, check=True, capture_output=True, text=True).stdout


def saber(*words: object) -> str:
    return seconds(partial(python, "-m", "saber_core", *words))


def photos(server: launch.Server, width: int, height: int) -> list[str]:
    """Each run adds nodes to the last, whose results the server has cached."""
    picture = Image.open(PACK / "samples/saber_coffee.jpg").resize((width, height)).convert("RGBA")
    alpha = Image.new("L", picture.size)
    ImageDraw.Draw(alpha).ellipse((width // 4, 0, 3 * width // 4, height), 255)
    picture.putalpha(alpha)
    picture.save(server.base / "input" / f"{width}.png", compress_level=1)

    load = {"class_type": "LoadImage", "inputs": {"image": f"{width}.png"}}
    size = {"class_type": "GetImageSize", "inputs": {"image": ["load", 0]}}
    show = {"class_type": "PreviewAny", "inputs": {"source": ["size", 0]}}
    cut = {"image": ["load", 0], "mask": ["load", 1], "mode": "subject", "mask_marks": "auto"}
    pad = {"image": ["cut", 0], "width": 832, "height": 480, "crop_to_subject": False, "scale": 1.0, "fill": "grey"}
    graph: dict[str, Any] = {}
    times = []
    for added in (
        {"load": load, "size": size, "show": show},
        {"cut": {"class_type": "SaberSegmentReference", "inputs": cut}},
        {"pad": {"class_type": "SaberPadReference", "inputs": pad}},
    ):
        graph |= added
        times.append(seconds(partial(Client(server.url).run, graph)))
    return times


def jobs(server: launch.Server, folder: Path, count: int) -> list[str]:
    table, out, robot = folder / f"{count}.csv", folder / f"videos{count}", PACK / "samples/saber_robot_front.png"
    rows = [f"a robot moving left,{robot},{count + seed},32x32,5" for seed in range(count)]
    table.write_text("\n".join(["prompt,references,seed,size,length", *rows]), encoding="utf-8")
    generate = partial(saber, "generate", table, "--workflow", "demo", "--server", server.url, "--out", out)
    scoring = ("--model", "facebook/dinov2-small", "--out", folder / "scores")
    return [generate(), generate(), saber("evaluate", table, out, *scoring)]


def clips(folder: Path, count: int) -> list[str]:
    data = folder / f"clips{count}"
    data.mkdir()
    for number in range(count):
        write_video(data / f"{number}.mp4", torch.rand(40, 1, 1, 3).expand(-1, 360, 640, -1), 30)
        (data / f"{number}.txt").write_text("a cat moving left", encoding="utf-8")
    train = partial(saber, "train", "--base", "demo", "--data", data, "--out", folder / f"run{count}", "--steps", 1)
    return [train(), train(), saber("preview", "--base", "demo", "--data", data, "--out", folder)]


def table(names: list[str], usual: list[str], tenfold: list[str]) -> None:
    for cells in zip(names, usual, tenfold, strict=True):
        row(*cells)


def report(folder: Path) -> None:
    row("what", "usual", "ten times that")
    imports = [float(re.findall(r"[\d.]+", python("-c", IMPORT, folder))[-1]) for _ in range(3)]
    row("importing the pack at ComfyUI's start", f"{sorted(imports)[1]:.3f} s", "")

    launch.add_sam(folder / "server")
    with launch.running(comfyui.find() or comfyui.fetch(), folder / "server", launch.CPU_OPTIONS) as server:
        demo = graphs.load_graph("demo")
        row("the demo workflow, with SAM and loading", seconds(partial(Client(server.url).run, demo)), "")
        row("the same with another seed", seconds(partial(Client(server.url).run, graphs.fill(demo, seed=1))), "")
        names = ["the host's Load Image, 4.8 and 48 megapixels", "Segment Reference on that cut-out", "Pad on it"]
        table(names, photos(server, 2530, 1897), photos(server, 8000, 6000))
        names = ["`generate`, 10 and 100 tiny jobs", "`generate` again, all skipped", "`evaluate` on those"]
        table(names, jobs(server, folder, 10), jobs(server, folder, 100))
    names = ["`train` for one step, 20 and 200 clips", "`train` again, all cached", "`preview` on those"]
    table(names, clips(folder, 20), clips(folder, 200))


def main(words: list[str]) -> None:
    argparse.ArgumentParser(description=__doc__).parse_args(words)
    with tempfile.TemporaryDirectory() as scratch:
        report(Path(scratch))
