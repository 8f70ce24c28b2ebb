"""Follows docs/walkthrough.md on a running server, for its test and for its pictures."""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from ..saber_core.batch.client import Client
from ..saber_core.batch.graphs import load_graph
from ..saber_core.graph import SEGMENT, upstream
from ..saber_core.launch.paths import PACK
from ..saber_core.launch.server import Server

PAGE = PACK / "docs" / "walkthrough.md"
GENERATE = "python3 run.py generate"


def save_characters(server: Server) -> None:
    """The steps that the page takes in the web UI, without their videos."""
    robot, cat = load_graph("demo_character"), load_graph("demo")
    cutout = next(key for key, node in cat.items() if node["class_type"] == SEGMENT)
    inputs = {"name": "cat", "description": "a tabby cat", "views.view0": [cutout, 0]}
    cat["save"] = {"class_type": "SaberSaveCharacter", "inputs": inputs}
    for graph in (robot, cat):
        saver = [key for key, node in graph.items() if node["class_type"] == "SaberSaveCharacter"]
        Client(server.url).run({key: graph[key] for key in upstream(graph, saver)})


def follow(server: Server, folder: Path) -> Iterator[str]:
    """Saves each of the page's tables and runs each of its commands in `folder`. Yields what each `generate` said."""
    generate = shlex.join([sys.executable, str(PACK / "run.py"), "generate", f"--server={server.url}"])
    for kind, text in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        if kind == "csv":
            (folder / "spot" / "shots.csv").write_text(text, encoding="utf-8")
            continue
        command, variables = ["sh", "-ec", text.replace(GENERATE, generate)], os.environ | {"COMFYUI": str(server.base)}
        said = subprocess.check_output(command, cwd=folder, env=variables, text=True)
        if GENERATE in text:
            yield said
