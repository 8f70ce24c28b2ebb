"""The committed workflows: made from their source, complete, and runnable on a real server."""

import copy
import json
import re
import shutil

import pytest
import requests
from PIL import Image

from saber_r2v.saber_core.batch import graphs
from saber_r2v.saber_core.batch.client import Client
from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.graph import is_link, upstream
from saber_r2v.saber_core.launch import sam
from saber_r2v.saber_core.launch.paths import PACK
from saber_r2v.tools.workflows import downloads, templates, write
from support.graph import OWN
from support.server import saved_video

RELEASED = {
    f"{name} of {version}": graph
    for version, file in (
        ("0.1.0", PACK / "tests/format1/workflows.json"),
        ("0.2.0", PACK / "tests/format2/workflows.json"),
    )
    for name, graph in json.loads(file.read_text("utf-8")).items()
}
EVERY = pytest.mark.parametrize("template", templates.TEMPLATES, ids=lambda template: template.name)
SMALL_WEIGHTS = {
    downloads.T2V.name: "tiny_t2v.safetensors",
    downloads.PHANTOM.name: "tiny_phantom.safetensors",
    downloads.SKYREELS.name: "tiny_skyreels_r2v.safetensors",
    downloads.REFALIGN.name: "tiny_refalign.safetensors",
    downloads.BERNINI.name: "tiny_bernini.safetensors",
    downloads.BERNINI_HIGH.name: "tiny_bernini_high.safetensors",
    downloads.BERNINI_LOW.name: "tiny_bernini_low.safetensors",
    downloads.VACE.name: "tiny_vace.safetensors",
    downloads.ADAPTER: "tiny_saber_adapter.safetensors",
    downloads.LIGHTX2V.name: "tiny_style.safetensors",
    downloads.BERNINI_HIGH_LORA.name: "tiny_style.safetensors",
    downloads.BERNINI_LOW_LORA.name: "tiny_style.safetensors",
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
        if node["class_type"] == "SaberEncodeReferences" and "clip" in node["inputs"]:
            node["inputs"]["clip"] = [node["inputs"]["clip"][0], 1]
        if node["class_type"] == "LoadBackgroundRemovalModel":
            node.update(class_type="SaberLoadSAM", inputs={"sam_name": sam.FILE_NAME})
        node["inputs"].pop("first_try", None)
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
    assert len(nodes) <= 23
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


def test_each_video_of_a_batch_is_continued_once_and_at_its_own_size(server):
    graph = graphs.fill(graphs.load_graph("demo_continue"), settings={"steps": 2})
    first, second = graphs.encoders_of(graph)
    graph[first]["inputs"] |= {"width": 96, "height": 64, "batch_size": 2}
    entries = graphs.video_entries(Client(server.url).run(graph))
    shapes = [saved_video(server, {"saver": {"images": [entry]}}).shape for entry in entries]
    assert shapes == [(29, 64, 96, 3)] * 2 and is_link(graph[second]["inputs"]["batch_size"])


def test_a_character_whose_folder_was_deleted_is_saved_again(server):
    graph = graphs.load_graph("demo_character")
    (saver,) = (key for key, node in graph.items() if node["class_type"] == "SaberSaveCharacter")
    graph[saver]["inputs"]["name"] = "gone"
    for _ in range(2):
        Client(server.url).run({key: graph[key] for key in upstream(graph, [saver])})
        assert (server.base / "input/cast/gone/01.png").is_file()
        shutil.rmtree(server.base / "input/cast/gone")


def test_a_list_of_references_gives_a_whole_batch_for_each(server):
    graph = graphs.fill(
        graphs.load_graph("demo"), prompt="a cat, in the scene", width=96, height=96, settings={"steps": 4}
    )
    for name, colour in (("red", 0xC02020), ("blue", 0x2020C0)):
        graph[name] = {
            "class_type": "EmptyImage",
            "inputs": {"width": 96, "height": 96, "batch_size": 1, "color": colour},
        }
    graph["both"] = {"class_type": "ImageBatch", "inputs": {"image1": ["red", 0], "image2": ["blue", 0]}}
    graph["list"] = {"class_type": "RebatchImages", "inputs": {"images": ["both", 0], "batch_size": 1}}
    graph[graphs.encoders_of(graph)[0]]["inputs"] |= {"references.reference1": ["list", 0], "batch_size": 2}
    entries = graphs.video_entries(Client(server.url).run(graph))
    corners = [saved_video(server, {"saver": {"images": [entry]}})[8, :8, :8].mean((0, 1)) for entry in entries]
    assert [corner.argmax() for corner in corners] == [0, 0, 2, 2]


@EVERY
def test_a_template_leaves_the_settings_to_its_model_but_for_those_that_it_is_about(template):
    on_purpose = {
        "bernini_1.3b_long_shot": {"length"},
        "bernini_1.3b_second_pass": {"steps"},
        "bernini_14b_lightx2v_few_steps": {"steps", "cfg"},
        "phantom_14b_lightx2v_draft": {"steps", "cfg", "sampler_name"},
    }
    own = {**OWN, "width": 0, "height": 0, "length": 0, "family": "auto"}
    kinds = ("SaberLoadModel", "SaberEncodeReferences", "SaberSampler")
    ours = [node["inputs"] for node in graphs.load_graph(template.name).values() if node["class_type"] in kinds]
    typed = {
        name
        for inputs in ours
        for name, value in own.items()
        if not is_link(inputs.get(name)) and inputs.get(name, value) != value
    }
    assert typed == on_purpose.get(template.name, set())


@pytest.mark.parametrize("name", ["skyreels_v3_14b_multi_subject", "phantom_14b_lightx2v_draft", "demo_character"])
def test_a_template_that_cuts_nothing_out_needs_no_sam(name):
    assert sam.FILE_NAME not in (write.FOLDER / f"{name}.json").read_text("utf-8")


@EVERY
def test_our_templates_write_their_own_prompts_and_mention_every_socket(template):
    graph = graphs.load_graph(template.name)
    kinds = [node["class_type"] for node in graph.values()]
    assert template.name.startswith("stock") or "CLIPTextEncode" not in kinds
    for inputs in (node["inputs"] for node in graph.values() if node["class_type"] == "SaberEncodeReferences"):
        sockets = [name.removeprefix("references.reference") for name in inputs if name.startswith("references.")]
        assert re.findall(r"@(\d)", json.dumps(graph)) == sockets
    if template.name.startswith("saber_adapter"):
        method = {"LoadModel", "SegmentReference", "PadReference", "EncodeReferences", "Sampler"}
        assert method <= {kind.removeprefix("Saber") for kind in kinds}


def test_other_weights_in_a_template_bring_their_own_settings(server):
    graph = graphs.fill(
        on_small_weights(graphs.load_graph("skyreels_v3_14b_multi_subject")), width=32, height=32, length=1
    )
    inputs = {node["class_type"]: node["inputs"] for node in graph.values()}
    inputs["SaberLoadModel"]["model_name"], inputs["SaberSampler"]["steps"] = "tiny_bernini.safetensors", 0
    said = [line for output in Client(server.url).run(graph).values() for line in output.get("text", ())]
    assert {"40 steps of Wan's UniPC, shift 5.", "cfg 4, reference_cfg 4.5."} <= set(said)


@pytest.mark.parametrize("name", [name for name in RELEASED if "h3" not in name])
def test_a_released_workflow_still_runs(server, name):
    graph = copy.deepcopy(RELEASED[name])
    graph = graph if name.startswith("demo") else on_small_weights(graph)
    graph = graphs.fill(graph, width=64, height=64, length=5, settings={"steps": 2})
    if "continue" in name:  # The second shot is given five frames.
        graph = graphs.fill(graph, length=9)
    expected = {"demo_continue of 0.2.0": (13, 64, 64, 3), "bernini_1.3b_second_pass of 0.2.0": (5, 112, 112, 3)}
    assert saved_video(server, Client(server.url).run(graph)).shape == expected.get(name, (5, 64, 64, 3))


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
