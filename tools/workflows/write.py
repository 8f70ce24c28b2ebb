"""`run.py workflows`: write each template's UI graph and API twin."""

import argparse
import json
import tempfile
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from ...saber_core.launch import comfyui, server
from ...saber_core.launch.paths import PACK
from .export import api_graph, ui_graph
from .schema import shape
from .templates import TEMPLATES

FOLDER = PACK / "workflows"


def files(url: str) -> dict[Path, str]:
    """The text of every file, with the nodes as the server at `url` describes them."""
    with urllib.request.urlopen(f"{url}/object_info") as response:
        object_info = json.load(response)
    graphs = {}
    for template in TEMPLATES:
        shapes = {node: shape(node, object_info) for node in template.ids}
        graphs[FOLDER / f"{template.name}.json"] = ui_graph(template, shapes)
        graphs[FOLDER / "api" / f"{template.name}.json"] = api_graph(template, shapes)
    return {path: json.dumps(graph, indent=1, ensure_ascii=False) + "\n" for path, graph in graphs.items()}


def main(words: Sequence[str]) -> int:
    argparse.ArgumentParser(prog="run.py workflows", description=__doc__).parse_args(words)
    with tempfile.TemporaryDirectory() as base, server.running(comfyui.fetch(), Path(base), server.CPU_OPTIONS) as host:
        for path, text in files(host.url).items():
            path.write_text(text, encoding="utf-8")
            print(path)
    return 0
