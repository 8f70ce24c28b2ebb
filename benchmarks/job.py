"""From Run to a saved file, over HTTP, with random weights of the real Wan VAE's shape."""

import argparse
import tempfile
import time
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from PIL import Image
from safetensors.torch import save_file

from ..saber_core.batch import graphs
from ..saber_core.batch.chains import UploadedReference
from ..saber_core.batch.client import Client
from ..saber_core.demo import text
from ..saber_core.graph import Graph
from ..saber_core.host.wan import sizes_metadata
from ..saber_core.launch import comfyui
from ..saber_core.launch import server as launch
from ..saber_core.launch.paths import PACK
from ..saber_core.model.checkpoint import describe
from ..saber_core.model.family import MAX_REFERENCES, SABER
from .graphs import vae_weights, wan_weights
from .speed import GPU
from .trials import row

NODES = ("Segment Reference", "Encode References", "Saber R2V Sampler", "VAE Decode")


def install(base: Path, blocks: int) -> None:
    for folder in ("models/diffusion_models", "models/vae", "input"):
        (base / folder).mkdir(parents=True)
    metadata = describe({}, attention_mask=True) | sizes_metadata(text_dim=text.DIM)
    dit = wan_weights(blocks, in_dim=SABER.channels, text_dim=text.DIM)
    save_file(dit, base / "models/diffusion_models/saber.safetensors", metadata)
    save_file(vae_weights(96), base / "models/vae/wan_2.1_vae.safetensors")
    for number in range(MAX_REFERENCES):
        Image.open(PACK / "samples/saber_robot_front.png").resize((1200, 1200)).rotate(number).save(
            base / f"input/{number}.png"
        )


def workflow(size: list[int], count: int, prompt: str, seed: int) -> Graph:
    """The adapter template on cut-outs, with a full checkpoint and the demo's text encoder."""
    references = [UploadedReference(f"{number}.png") for number in range(count)]
    width, height, length = size
    template = graphs.load_graph("saber_adapter_multi_subject")
    graph = graphs.fill(
        template,
        prompt=prompt,
        references=references,
        seed=seed,
        width=width,
        height=height,
        length=length,
        settings={"steps": 4},
    )
    for node in graph.values():
        inputs = node["inputs"]
        inputs.pop("segmenter", None)
        if node["class_type"] == "SaberLoadModel":
            inputs.update(model_name="saber.safetensors", adapter_name="none")
        elif node["class_type"] == "CLIPLoader":
            node.update(class_type="SaberLoadDemo", inputs={})
        elif node["class_type"] == "SaberEncodeReferences":
            inputs["clip"] = [inputs["clip"][0], 1]
    return graph


def timed_run(name: str, server: launch.Server, graph: Graph) -> None:
    moments = [("", time.perf_counter())]
    Client(server.url).run(graph, lambda progress: moments.append((progress.node, time.perf_counter())))
    moments.append(("", time.perf_counter()))
    spent: dict[str, float] = defaultdict(float)
    for (node, start), (_, end) in pairwise(moments):
        spent[node] += end - start
    row(name, *(f"{spent[node]:.1f}" for node in NODES), f"{sum(spent.values()):.1f}")


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=3, default=[832, 480, 81] if GPU else [192, 112, 9], metavar="N")
    size = parser.parse_args(words).size
    row("run, seconds", *NODES, "all")
    with tempfile.TemporaryDirectory() as scratch:
        install(base := Path(scratch), blocks=30 if GPU else 1)
        options = () if GPU else launch.CPU_OPTIONS
        with launch.running(comfyui.fetch(), base, options) as server:
            timed_run("the first, 1 reference", server, workflow(size, 1, "a robot", 0))
        with launch.running(comfyui.fetch(), base, options) as server:
            timed_run("the same after a restart", server, workflow(size, 1, "a robot", 0))
            timed_run("16 references", server, workflow(size, 16, "a robot", 0))
            timed_run("those with a new prompt", server, workflow(size, 16, "a red robot", 0))
            timed_run("those with a new seed", server, workflow(size, 16, "a red robot", 1))
