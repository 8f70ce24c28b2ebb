"""The committed workflows: made from their source, complete, and runnable on a real server."""

import copy
import json

import pytest
import requests
from PIL import Image

from saber_r2v.saber_core.batch import graphs
from saber_r2v.saber_core.batch.client import Client
from saber_r2v.saber_core.batch.generate import FORMAT_1_WORKFLOWS
from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.launch import sam
from saber_r2v.saber_core.launch.paths import PACK
from saber_r2v.tools.workflows import downloads, templates, write
from support.server import saved_video

RELEASED = json.loads(FORMAT_1_WORKFLOWS.read_text())
EVERY = pytest.mark.parametrize("template", templates.TEMPLATES, ids=lambda template: template.name)
SMALL_WEIGHTS = {
    downloads.T2V.name: "tiny_t2v.safetensors",
    **{file.name: "tiny_wan.safetensors" for file in (downloads.PHANTOM, downloads.SKYREELS, downloads.REFALIGN)},
    **{file.name: "tiny_wan.safetensors" for file in (downloads.BERNINI, downloads.BERNINI_HIGH)},
    downloads.BERNINI_LOW.name: "tiny_other.safetensors",
    downloads.VACE.name: "tiny_vace.safetensors",
    downloads.ADAPTER: "tiny_saber_adapter.safetensors",
    downloads.LIGHTX2V.name: "tiny_style.safetensors",
    downloads.VAE.name: "tiny_vae.safetensors",
}


def on_small_weights(graph):
    """The graph with small files in place of the downloads, and two steps.

    The host builds umT5 and BiRefNet at full size whatever the file holds, so the demo's encoder and SAM stand in.
    """
    for node in graph.values():
        if node["class_type"] == "CLIPLoader":
            node.update(class_type="SaberLoadDemo", inputs={})
        if node["class_type"] == "CLIPTextEncode":
            node["inputs"].update(clip=[node["inputs"]["clip"][0], 1], text="")
        if node["class_type"] == "LoadBackgroundRemovalModel":
            node.update(class_type="SaberLoadSAM", inputs={"sam_name": sam.FILE_NAME})
        if node["class_type"] == "ImageScale":
            node["inputs"].update(width=128, height=96)
        if node["class_type"] == "WanContextWindowsManual":
            node["inputs"].update(context_length=5, context_overlap=0)
        for name, value in node["inputs"].items():
            node["inputs"][name] = 2 if name == "steps" else SMALL_WEIGHTS.get(str(value), value)
    return graph


def test_the_files_are_what_their_source_writes(server):
    committed = {path: path.read_text(encoding="utf-8") for path in write.FOLDER.rglob("*.json")}
    assert committed == write.files(server.url), "run `python3 run.py workflows`"


@EVERY
def test_a_template_comes_with_all_that_it_needs(template):
    nodes = json.loads((write.FOLDER / f"{template.name}.json").read_text("utf-8"))["nodes"]
    assert len(nodes) <= 22
    assert all((PACK / "samples" / picture).is_file() for picture in template.pictures)
    for node in nodes:
        files = {value for value in node["widgets_values"] if str(value).endswith(".safetensors")}
        assert files - {downloads.ADAPTER} == {model["name"] for model in node["properties"].get("models", [])}
    with Image.open(write.FOLDER / f"{template.name}.jpg") as thumbnail:
        assert thumbnail.format == "JPEG"


@pytest.mark.parametrize("name", [template.name for template in templates.TEMPLATES if not template.is_demo])
def test_the_server_finds_no_fault_in_a_full_size_workflow_but_its_missing_files(server, name):
    graph = graphs.load_graph(name)
    request = {"prompt": graph, "partial_execution_targets": graphs.savers(graph)}
    nodes = requests.post(f"{server.url}/prompt", json=request).json()["node_errors"].values()
    refused = {error["extra_info"]["received_value"] for node in nodes for error in node["errors"]}
    values = (str(value) for node in graph.values() for value in node["inputs"].values())
    assert refused == {value for value in values if value.endswith(".safetensors")} - {sam.FILE_NAME}


@pytest.mark.parametrize("name", [template.name for template in templates.TEMPLATES if "h3" not in template.name])
def test_an_api_workflow_gives_the_frames_asked_for(server, name):
    """ComfyUI builds MiniMax H3 at full size only, so its workflow is validated and not run."""
    graph = graphs.load_graph(name)
    expected = (29 if name == "demo_continue" else 17, 192, 192, 3)
    if name.startswith("demo"):
        graph = graphs.fill(graph, settings={"steps": 2})
    else:
        graph = graphs.fill(on_small_weights(graph), prompt="a cat", width=96, height=64, length=9)
        expected = (9, 96, 128, 3) if "second_pass" in name else (9, 64, 96, 3)
    frames = saved_video(server, Client(server.url).run(graph))
    assert frames.shape == expected
    assert frames.std() > 1, "the video is one flat colour, as a NaN makes it"


@pytest.mark.parametrize("name", RELEASED)
def test_a_workflow_of_the_first_release_still_runs(server, name):
    graph = copy.deepcopy(RELEASED[name])
    graph = graph if name.startswith("demo") else on_small_weights(graph)
    graph = graphs.fill(graph, width=64, height=64, length=5, settings={"steps": 2})
    assert saved_video(server, Client(server.url).run(graph)).shape == (5, 64, 64, 3)


@pytest.mark.parametrize("name", ["stock_vace", "stock_bernini"])
def test_a_stock_node_runs_with_some_references_muted_but_not_with_all(server, name):
    whole = graphs.fill(on_small_weights(graphs.load_graph(name)), prompt="a cat", width=32, height=32, length=1)
    segments = [key for key, node in whole.items() if node["class_type"] == "SaberSegmentReference"]

    def run_without(muted):
        graph = copy.deepcopy(whole)
        for key in muted:
            del graph[key]["inputs"]["image"]
            graph[key]["inputs"].pop("mask", None)
        return Client(server.url).run(graph)

    # These also leave each muted node in the server's cache.
    for key in segments if len(segments) > 1 else ():
        assert graphs.video_entries(run_without([key]))
    with pytest.raises(SaberError, match=r"every reference of .*(Vace|VACE|Bernini).* is muted"):
        run_without(segments)
