"""The nodes as a client of the real server sees them: progress, previews, Cancel and errors."""

import asyncio
import copy
import json
from urllib.error import HTTPError
from urllib.request import urlopen

import aiohttp
import numpy as np
import pytest
from PIL import Image

from saber_r2v.saber_core.batch import graphs
from saber_r2v.saber_core.batch.chains import UploadedReference
from saber_r2v.saber_core.batch.client import Client
from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.launch.paths import PACK


def small(**sampler):
    robot = [UploadedReference("saber_robot_front.png")]
    graph = graphs.fill(graphs.load_graph("demo"), width=64, height=64, length=5, references=robot)
    inputs_of(graph, "SaberSampler").update({"steps": 3, **sampler})
    return graph


def key_of(graph, kind):
    return next(key for key, node in graph.items() if node["class_type"] == kind)


def inputs_of(graph, kind):
    return graph[key_of(graph, kind)]["inputs"]


def frames(server, graph, prefix):
    """Lossless ones, since the video encoder does not repeat itself to the bit."""
    saver = {"images": [key_of(graph, "VAEDecode"), 0], "filename_prefix": prefix}
    outputs = Client(server.url).run({**graph, "frames": {"class_type": "SaveImage", "inputs": saver}})
    return np.stack([Image.open(server.base / "output" / file["filename"]) for file in outputs["frames"]["images"]])


@pytest.mark.parametrize("speed", ["exact", "draft"])
def test_progress_previews_and_cancel(server, speed):
    graph = small(steps=1000, speed=speed)

    async def watch():
        seen = set()
        async with aiohttp.ClientSession(server.url) as http, http.ws_connect("/ws?clientId=watcher") as socket:
            await http.post("/prompt", json={"prompt": graph, "client_id": "watcher"})
            async for message in socket:
                if message.type == aiohttp.WSMsgType.BINARY:
                    event = {"type": "preview" if message.data[:4] == b"\0\0\0\1" else "a node's text"}
                else:
                    event = message.json()
                if event["type"] != "progress" or event["data"]["max"] == 1000:
                    seen.add(event["type"])
                if event["type"] == "preview":
                    await http.post("/interrupt")
                if event["type"] in ("execution_interrupted", "execution_error", "execution_success"):
                    return seen

    assert asyncio.run(asyncio.wait_for(watch(), 120)) >= {"progress", "preview", "execution_interrupted"}
    assert graphs.video_entries(Client(server.url).run(small()))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda inputs: inputs.update({"references.refrence1": inputs["references.reference0"]}), "refrence1"),
        (lambda inputs: inputs.update({"references.reference16": inputs["references.reference0"]}), "limit is 16"),
        (lambda inputs: inputs.pop("references.reference0"), "none is connected"),
        (lambda inputs: inputs.update(references=inputs.pop("references.reference0")), "group of sockets"),
        (lambda inputs: inputs.update(length=6), r"1\+4n"),
    ],
)
def test_the_server_refuses_a_mistake_and_takes_the_next_job(server, change, message):
    graph = small()
    change(inputs_of(graph, "SaberEncodeReferences"))
    with pytest.raises(SaberError, match=message):
        Client(server.url).run(graph)
    assert graphs.video_entries(Client(server.url).run(small(seed=1)))


def test_queuing_again_on_cached_inputs_gives_the_same_video(server):
    graph = small(seed=5)
    first, other = frames(server, graph, "first"), frames(server, small(seed=6), "other")
    # A denoise this near 1 counts as 1. The changed input makes the host sample again rather than use its cache.
    again = copy.deepcopy(graph)
    inputs_of(again, "SaberSampler").update(denoise=0.99999)
    assert np.array_equal(first, frames(server, again, "again")) and not np.array_equal(first, other)


def test_segment_runs_without_a_model_and_shows_its_result(server):
    wanted = ("SaberLoadReference", "SaberLoadSAM", "SaberSegmentReference")
    graph = {key: node for key, node in small().items() if node["class_type"] in wanted}
    outputs = Client(server.url).run(graph)
    assert outputs[key_of(graph, "SaberSegmentReference")]["text"] == ["a cut-out"]
    assert all(outputs[key_of(graph, kind)]["images"] for kind in wanted[2:])


def test_a_saved_character_serves_another_workflow_and_a_change_to_its_files_reruns_that(server):
    saving = graphs.fill(graphs.load_graph("demo_character"), width=64, height=64, length=5, settings={"steps": 1})
    inputs_of(saving, "SaberSaveCharacter")["name"] = "tin"
    using = graphs.fill(small(steps=1), prompt="@tin moving up")
    del inputs_of(using, "SaberEncodeReferences")["references.reference0"]

    def prompt_of(graph):
        return Client(server.url).run(graph)[key_of(graph, "SaberEncodeReferences")]["text"][3]

    assert prompt_of(saving) == "Prompt: a blue toy robot turning around, on sand"
    assert prompt_of(using) == "Prompt: a blue toy robot moving up"
    (server.base / "input/cast/tin/description.txt").write_text("a tin toy")
    assert prompt_of(using) == "Prompt: a tin toy moving up"


def test_the_node_contract_and_its_tooltips(server):
    contract = {
        "SaberLoadModel": ("model_name family adapter_name weight_dtype ignore_name", "MODEL"),
        "SaberPatchModel": ("model family ignore_name", "MODEL"),
        "SaberLoadReference": ("image", "IMAGE"),
        "SaberLoadDemo": ("", "MODEL CLIP VAE"),
        "SaberLoadSAM": ("sam_name first_try", "SABER_SEGMENTER"),
        "SaberSegmentReference": ("image mode mask mask_marks segmenter points box split", "IMAGE MASK"),
        "SaberPadReference": ("image width height crop_to_subject scale fill position pad", "IMAGE MASK"),
        "SaberEncodeReferences": (
            "model positive negative vae width height length batch_size references start_frames strengths "
            "clip prompt negative_prompt",
            "CONDITIONING CONDITIONING LATENT IMAGE FLOAT STRING",
        ),
        "SaberSaveCharacter": ("name description views", "STRING"),
        "SaberSampler": (
            "model positive negative latent_image seed steps cfg reference_cfg shift sampler_name scheduler "
            "denoise speed low_noise_model",
            "LATENT",
        ),
    }
    for name, (inputs, outputs) in contract.items():
        with urlopen(f"{server.url}/object_info/{name}") as reply:
            node = json.load(reply)[name]
        sockets = node["input"].get("required", {}) | node["input"].get("optional", {})
        assert (set(sockets), node["output"]) == (set(inputs.split()), outputs.split())
        assert node["description"] and all(node["output_tooltips"]) and all(s[1]["tooltip"] for s in sockets.values())


def test_the_routes_serve_only_what_the_server_lists(server):
    with urlopen(f"{server.url}/saber/picture?name=saber_cat.jpg") as reply:
        assert reply.headers["Saber-Size"] == "451x300"
    (link := server.base / "input/link.jpg").symlink_to(PACK / "samples/saber_cat.jpg")
    load = {"class_type": "LoadImage", "inputs": {"image": link.name}}
    with pytest.raises(SaberError, match="Invalid image file"):
        Client(server.url).run({"1": load, "2": {"class_type": "PreviewImage", "inputs": {"images": ["1", 0]}}})
    for name in ("../server.log", str(server.log), "absent.png", link.name):
        with pytest.raises(HTTPError, match="404"):
            urlopen(f"{server.url}/saber/picture?name={name}")
    link.unlink()
    with urlopen(f"{server.url}/saber/weights?name=tiny_vae.safetensors&name=../../server.log") as reply:
        assert list(json.load(reply)) == ["tiny_vae.safetensors"]


def test_a_prompt_that_the_demo_cannot_read_stops_the_video_and_not_the_cut_out(server):
    graph = graphs.fill(small(), prompt="a cat chasing a dog")
    with pytest.raises(SaberError, match="Encode References: the demo cannot read the prompt"):
        Client(server.url).run(graph)
    # As a click does, this sends the whole graph and asks for one node. A new input keeps it out of the cache.
    segment = key_of(graph, "SaberSegmentReference")
    graph[segment]["inputs"]["mode"] = "box"
    request = {"prompt": graph, "partial_execution_targets": [segment]}
    with urlopen(f"{server.url}/prompt", json.dumps(request).encode()) as reply:
        job = json.load(reply)["prompt_id"]
    Client(server.url).run(small())  # The queue keeps its order.
    with urlopen(f"{server.url}/history/{job}") as reply:
        assert json.load(reply)[job]["outputs"][segment]["text"] == ["box: a cut-out"]
