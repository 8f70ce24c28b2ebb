"""Fills an API workflow with one job. Nodes are found by following links, so ids and titles are free."""

import copy
import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import SaberError
from ..files import read_text
from ..graph import ENCODE, H3, LOAD, PAD, SOCKETS, Graph, downstream, is_link, sources, title, upstream
from ..model.family import FAMILIES, SABER
from ..model.geometry import TOKEN, latent_shape
from ..references.mentions import sockets_in
from .chains import UploadedReference, chains_of, free_ids, set_references

Outputs = dict[str, dict[str, Any]]

SHIPPED = Path(__file__).parents[2] / "workflows" / "api"
SMALLEST_VIDEO = {"width": TOKEN, "height": TOKEN, "length": 1}
SHEET_OUTPUT = 3
SAME_SHAPE = 0.03
VIDEO_SUFFIXES = (".mp4", ".webm", ".mkv", ".mov")
WEIGHT_SUFFIXES = (".safetensors", ".sft", ".gguf", ".ckpt", ".pt", ".pth")


def load_graph(workflow: str | Path) -> Graph:
    """An API workflow, from a file or by the name of a shipped one."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.json"))}
    path = Path(workflow) if Path(workflow).is_file() else shipped.get(str(workflow).removesuffix(".json"))
    if path is None:
        raise SaberError(f"There is no workflow {str(workflow)!r}. Give a file, or one of: {', '.join(shipped)}.")
    export = "Open it in ComfyUI, choose File > Export (API), and give that file."
    try:
        graph = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise SaberError(f"{path} is not JSON ({error}). {export}") from None
    nodes = list(graph.values()) if isinstance(graph, dict) else []
    if not nodes or not all(isinstance(node, dict) and {"class_type", "inputs"} <= node.keys() for node in nodes):
        raise SaberError(f"{path} is not in the API format. {export}")
    return dict(graph)


def fill(
    template: Graph,
    *,
    prompt: str | None = None,
    negative: str | None = None,
    references: Sequence[UploadedReference] | None = None,
    start_frame: str | None = None,
    seed: int | None = None,
    width: int | None = None,
    height: int | None = None,
    length: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Graph:
    """A copy of the template with the given values; None keeps the template's. `settings` are inputs by name."""
    graph = copy.deepcopy(template)
    encoders = encoders_of(graph)
    first = encoders[0]
    # The texts go first, so that the nodes which fed them are cleared away with the template's pictures.
    for side, text in (("positive", prompt), ("negative", negative)):
        if text is not None:
            _set_text(graph, encoders, side, text)
    if references is not None:
        set_references(graph, encoders, references)
    if start_frame is not None:
        if graph[first]["class_type"] != ENCODE:
            raise SaberError(f"{title(graph, first)} takes no start frame. Use a workflow with Encode References.")
        graph[key := next(free_ids(graph))] = {"class_type": LOAD, "inputs": {"image": start_frame}}
        graph[first]["inputs"]["start_frames"] = [key, 0]
    if seed is not None:
        _set_seed(graph, first, seed)
    for encoder in encoders:
        _set_size(graph, encoder, width, height, length)
    for name, value in (settings or {}).items():
        _set_input(graph, encoders, name, value)
    return graph


def check_template(template: Graph) -> None:
    """Raise if no job could be put into this workflow."""
    encoder = encoders_of(template)[0]
    has_pictures = chains_of(template, encoder)
    if not _writes_prompts(template[encoder]):  # If it does, a job may need nothing but the cast.
        _text_input(template, encoder, "positive")
        if not has_pictures:
            raise SaberError(
                f"No Load Reference feeds {title(template, encoder)}. Wire one, through Segment Reference."
            )
    if len(found := savers(template)) != 1:
        raise SaberError(f"The workflow saves {len(found)} videos. End it in Create Video and one Save Video.")


def savers(graph: Graph) -> list[str]:
    """The ids of the nodes that write the result to a video file."""
    writers = [key for key in downstream(graph, encoders_of(graph)) if "filename_prefix" in graph[key]["inputs"]]
    return [key for key in writers if re.search("video|webm", graph[key]["class_type"], re.IGNORECASE)]


def weights_in(graph: Graph) -> list[str]:
    """The weights files that it names, and the loaders that name none."""
    files = [value for node in graph.values() for value in node["inputs"].values() if _is_weights(value)]
    return sorted({*files, *(node["class_type"] for node in graph.values() if not node["inputs"])})


def add_cutout_previews(graph: Graph) -> list[str]:
    """Add a preview of each reference as the model gets it, in socket order, and return the previews' ids."""
    encoder = graph[encoders_of(graph)[0]]
    inputs, ids = encoder["inputs"], free_ids(graph)
    previews = []
    for link in [inputs[socket] for socket in SOCKETS[encoder["class_type"]] if socket in inputs]:
        if graph[link[0]]["class_type"] != PAD:
            size = {side: inputs[side] or getattr(SABER.settings, side) for side in ("width", "height")}
            # At the model's own size the canvas is not known here. Unpadded, a cut-out can still be fitted to it later.
            size_is_known = bool(inputs["width"] and inputs["height"])
            pad = {"image": link, **size, "crop_to_subject": False, "scale": 1.0, "fill": "grey", "pad": size_is_known}
            link = [next(ids), 0]
            graph[link[0]] = {"class_type": PAD, "inputs": pad}
        previews.append(next(ids))
        graph[previews[-1]] = {"class_type": "PreviewImage", "inputs": {"images": link}}
    return previews


def add_sheet_preview(graph: Graph) -> list[str]:
    """Makes the first Encode References run without its sampler. Returns the new node's id, if there is such a one."""
    first = encoders_of(graph)[0]
    if graph[first]["class_type"] != ENCODE:
        return []
    graph[key := next(free_ids(graph))] = {"class_type": "PreviewImage", "inputs": {"images": [first, SHEET_OUTPUT]}}
    return [key]


def with_separator(graph: Graph, separator: str) -> Graph:
    """ComfyUI lists a model in a subfolder with its own system's slash, and takes no other."""

    def spelt(value: Any) -> Any:
        return separator.join(re.split(r"[/\\]", value)) if _is_weights(value) else value

    return {
        key: {**node, "inputs": {name: spelt(value) for name, value in node["inputs"].items()}}
        for key, node in graph.items()
    }


def own_seed(template: Graph) -> int | None:
    """If all its samplers have the same."""
    seeds = [template[key]["inputs"][name] for key, name in _seed_inputs(template, encoders_of(template)[0])]
    return seeds[0] if seeds and isinstance(seeds[0], int) and seeds.count(seeds[0]) == len(seeds) else None


def own_batch_size(template: Graph) -> int:
    size = template[encoders_of(template)[0]]["inputs"].get("batch_size")
    return size if isinstance(size, int) else 1


def video_entries(outputs: Outputs) -> list[dict[str, str]]:
    """The file entries of the videos among a run's outputs: one, or `batch_size`."""
    entries = [entry for output in outputs.values() for entries in output.values() for entry in entries]
    files = [entry for entry in entries if isinstance(entry, dict) and entry.get("type") == "output"]
    if not (videos := [entry for entry in files if entry["filename"].lower().endswith(VIDEO_SUFFIXES)]):
        raise SaberError("The workflow saved no video. It must end in a Save Video node.")
    return videos


def encoders_of(graph: Graph) -> list[str]:
    """The nodes that take references, from the first shot on."""
    found = [key for key, node in graph.items() if node["class_type"] in SOCKETS]
    wired = {repr([graph[key]["inputs"].get(socket) for socket in SOCKETS[graph[key]["class_type"]]]) for key in found}
    if len(wired) != 1:
        raise SaberError(
            f"The workflow has {len(found)} nodes that take references. It needs one, or several with the same "
            f"references, of these: {', '.join(SOCKETS)}."
        )
    return sorted(found, key=lambda key: len(upstream(graph, [key]))) if len(found) > 1 else found


def _is_weights(value: Any) -> bool:
    return isinstance(value, str) and value.lower().endswith(WEIGHT_SUFFIXES)


def _writes_prompts(node: dict[str, Any]) -> bool:
    return node["class_type"] == ENCODE and "clip" in node["inputs"]


def _set_text(graph: Graph, encoders: Sequence[str], side: str, text: str) -> None:
    first = graph[encoders[0]]
    if _writes_prompts(first):
        name = "prompt" if side == "positive" else "negative_prompt"
        # A later shot that has the first one's prompt follows it. One with its own keeps that.
        shared = first["inputs"].get(name)
        for node in (graph[key] for key in encoders):
            if _writes_prompts(node) and node["inputs"].get(name) == shared:
                node["inputs"][name] = text
        return
    if sockets_in(text):
        raise SaberError("This workflow cannot read @ mentions. Use one whose Encode References has clip connected.")
    inputs, name = _text_input(graph, encoders[0], side)
    prefixes = [family.prompt_prefix for family in FAMILIES.values()]
    prefix = max((prefix for prefix in prefixes if str(inputs[name]).startswith(prefix)), key=len)
    inputs[name] = prefix + text.removeprefix(prefix)


def _text_input(graph: Graph, encoder: str, side: str) -> tuple[dict[str, Any], str]:
    """The inputs of the node that holds the `positive` or `negative` text, and that input's name."""
    if graph[encoder]["class_type"] == H3 and side == "positive":
        return graph[encoder]["inputs"], "prompt"
    link = graph[encoder]["inputs"].get(side)
    feeding = [graph[node_id]["inputs"] for node_id in upstream(graph, link[:1] if is_link(link) else [])]
    found = [inputs for inputs in feeding if {"text", "clip"} <= inputs.keys()]
    if len(found) != 1:
        raise SaberError(f"{len(found)} text nodes feed `{side}` on {title(graph, encoder)}. Wire exactly one.")
    if side == "negative" and found[0] is _text_input(graph, encoder, "positive")[0]:
        raise SaberError("The workflow has no text node of its own for the negative prompt. Add one.")
    return found[0], "text"


def _set_input(graph: Graph, encoders: Sequence[str], name: str, value: Any) -> None:
    """For each shot, on the first node that has it, so that a second pass keeps its own settings."""
    if name == "batch_size" and graph[encoders[0]]["class_type"] != ENCODE:
        raise SaberError("batch_size needs Encode References: a stock node's videos are saved spliced. Use seeds.")
    # A later shot goes on from each video of the first one's batch.
    for encoder in encoders[:1] if name == "batch_size" else encoders:
        nodes = [graph[key] for key in sampling(graph, encoder)]
        takers = [
            node for node in nodes if name in node["inputs"] or (name, node["class_type"]) == ("strengths", ENCODE)
        ]
        if not takers:
            raise SaberError(f"No node of the workflow has an input named {name}. Leave that cell empty.")
        takers[0]["inputs"][name] = value


def sampling(graph: Graph, encoder: str) -> list[str]:
    """The encoder, the nodes after it, and those beside them: a custom sampler's settings are on such nodes."""
    after = downstream(graph, [encoder])
    return after + [source for key in after[1:] for source in sources(graph[key])]


def _seed_inputs(graph: Graph, encoder: str) -> list[tuple[str, str]]:
    nearby = sampling(graph, encoder)
    return [(key, name) for key in nearby for name in ("seed", "noise_seed") if name in graph[key]["inputs"]]


def _set_seed(graph: Graph, encoder: str, seed: int) -> None:
    if not 0 <= seed < 2**64:
        raise SaberError(f"The seed is {seed}. It must be from 0 to {2**64 - 1}.")
    if not (places := _seed_inputs(graph, encoder)):
        raise SaberError("The workflow has no sampler with a seed. Add one, or give no seed.")
    for node_id, name in places:
        graph[node_id]["inputs"][name] = seed


def _set_size(graph: Graph, encoder: str, width: int | None, height: int | None, length: int | None) -> None:
    inputs = graph[encoder]["inputs"]
    given = {name: n for name, n in (("width", width), ("height", height), ("length", length)) if n is not None}
    # Checked here because the stock nodes would round these without a word. A linked value is the server's to check.
    known = {name: n for name in SMALLEST_VIDEO if isinstance(n := inputs.get(name), int) and n > 0}
    size = SMALLEST_VIDEO | known | given
    if graph[encoder]["class_type"] != H3:
        latent_shape(size["width"], size["height"], size["length"])
    elif size["width"] % 32 or size["height"] % 32 or size["length"] % 17 != 5:
        raise SaberError("MiniMax H3 takes sizes in multiples of 32, and 17n+5 frames, such as 1344x768 and 124.")
    inputs.update(given)
    if width or height:
        _reshape_enlargers(graph, encoder)
    for pad in (
        node["inputs"] for node in graph.values() if node["class_type"] == PAD and node["inputs"].get("pad", True)
    ):
        pad.update({side: given[side] for side in ("width", "height") if side in given})


def _reshape_enlargers(graph: Graph, encoder: str) -> None:
    """A second pass keeps its number of pixels, and takes the video's shape."""
    width, height = (graph[encoder]["inputs"][side] for side in ("width", "height"))
    for key in downstream(graph, [encoder]):
        inputs = graph[key]["inputs"]
        sides = [inputs.get("width"), inputs.get("height")]
        if graph[key]["class_type"] != "ImageScale" or not all(isinstance(side, int) and side for side in sides):
            continue
        if not all(isinstance(side, int) and side for side in (width, height)):
            raise SaberError(f"{title(graph, key)} needs the video's shape. Give both width and height, as size does.")
        if abs(sides[0] * height / (sides[1] * width) - 1) > SAME_SHAPE:
            zoom = math.sqrt(sides[0] * sides[1] / (width * height))
            inputs["width"], inputs["height"] = (TOKEN * max(1, round(side * zoom / TOKEN)) for side in (width, height))
