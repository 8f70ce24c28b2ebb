"""Fills an API workflow with one job. Nodes are found by following links, so ids and titles are free."""

import copy
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from ..errors import SaberError
from ..files import read_text
from ..graph import PAD, SEGMENT, SOCKETS, Graph, downstream, is_link, sources, title, upstream
from ..model.geometry import TOKEN, latent_shape

Outputs = dict[str, dict[str, Any]]

SHIPPED = Path(__file__).parents[2] / "workflows" / "api"
LOAD = "LoadImage"
SMALLEST_VIDEO = {"width": TOKEN, "height": TOKEN, "length": 1}
VIDEO_SUFFIXES = (".mp4", ".webm", ".mkv", ".mov")


@dataclass(frozen=True)
class Reference:
    """A picture by its name on the server. A scene is used whole; a subject is cut out."""

    name: str
    scene: bool = False
    position: float | None = None  # Pad's; None keeps the template's


@dataclass(frozen=True)
class _Chain:
    """The nodes that one picture passes through, and the link by which it reaches its socket."""

    nodes: Graph
    link: list[Any]

    def inputs_of(self, class_type: str) -> list[dict[str, Any]]:
        return [node["inputs"] for node in self.nodes.values() if node["class_type"] == class_type]

    @property
    def scene(self) -> bool:
        if segments := self.inputs_of(SEGMENT):
            return segments[0].get("mode") == "scene"
        return all(node["class_type"] in (LOAD, PAD) for node in self.nodes.values())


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
    references: Sequence[Reference] | None = None,
    seed: int | None = None,
    width: int | None = None,
    height: int | None = None,
    length: int | None = None,
    subject_scale: float | None = None,
) -> Graph:
    """A copy of the template with the given values; None keeps the template's. `subject_scale` is Pad's `scale`."""
    graph = copy.deepcopy(template)
    encoder = _encoder(graph)
    if references is not None:
        _set_references(graph, encoder, references, subject_scale)
    if prompt is not None:
        _prompt_inputs(graph, encoder)["text"] = prompt
    if seed is not None:
        _set_seed(graph, encoder, seed)
    _set_size(graph, encoder, width, height, length)
    return graph


def check_template(template: Graph) -> None:
    """Raise if no job could be put into this workflow."""
    encoder = _encoder(template)
    _chains(template, encoder)
    _prompt_inputs(template, encoder)
    if not savers(template):
        raise SaberError("The workflow saves no video. Add Create Video and Save Video after VAE Decode.")


def savers(graph: Graph) -> list[str]:
    """The ids of the nodes that write the result to a file."""
    return [
        node_id for node_id in downstream(graph, [_encoder(graph)]) if "filename_prefix" in graph[node_id]["inputs"]
    ]


def add_cutout_previews(graph: Graph) -> list[str]:
    """Add a preview of each reference as it lies on the canvas, in socket order, and return the previews' ids."""
    encoder = graph[_encoder(graph)]
    inputs, ids = encoder["inputs"], _free_ids(graph)
    previews = []
    for link in [inputs[socket] for socket in SOCKETS[encoder["class_type"]] if socket in inputs]:
        if graph[link[0]]["class_type"] != PAD:
            size = {side: inputs[side] for side in ("width", "height")}
            pad = {"image": link, **size, "crop_to_subject": False, "scale": 1.0, "fill": "grey"}
            link = [next(ids), 0]
            graph[link[0]] = {"class_type": PAD, "inputs": pad}
        previews.append(next(ids))
        graph[previews[-1]] = {"class_type": "PreviewImage", "inputs": {"images": link}}
    return previews


def video_entry(outputs: Outputs) -> dict[str, str]:
    """The file entry of the one video among a run's outputs."""
    entries = [entry for output in outputs.values() for entries in output.values() for entry in entries]
    files = [entry for entry in entries if isinstance(entry, dict) and entry.get("type") == "output"]
    videos = [entry for entry in files if entry["filename"].lower().endswith(VIDEO_SUFFIXES)]
    if len(videos) != 1:
        raise SaberError(f"The workflow saved {len(videos)} videos. It must end in exactly one Save Video node.")
    return videos[0]


def _free_ids(graph: Graph) -> Iterator[str]:
    return (str(number) for number in count(1) if str(number) not in graph)


def _encoder(graph: Graph) -> str:
    found = [node_id for node_id, node in graph.items() if node["class_type"] in SOCKETS]
    if len(found) != 1:
        raise SaberError(
            f"The workflow has {len(found)} nodes that take references. It needs one: {', '.join(SOCKETS)}."
        )
    return found[0]


def _prompt_inputs(graph: Graph, encoder: str) -> dict[str, Any]:
    link = graph[encoder]["inputs"].get("positive")
    feeding = [graph[node_id]["inputs"] for node_id in upstream(graph, link[:1] if is_link(link) else [])]
    found = [inputs for inputs in feeding if {"text", "clip"} <= inputs.keys()]
    if len(found) != 1:
        raise SaberError(f"{len(found)} text nodes feed `positive` on {title(graph, encoder)}. Wire exactly one.")
    return found[0]


def _set_seed(graph: Graph, encoder: str, seed: int) -> None:
    if not 0 <= seed < 2**64:
        raise SaberError(f"The seed is {seed}. It must be from 0 to {2**64 - 1}.")
    sampling = downstream(graph, [encoder])[1:]
    # A custom sampler takes its seed from a noise node beside it.
    nearby = sampling + [source for node_id in sampling for source in sources(graph[node_id])]
    places = [(key, name) for key in nearby for name in ("seed", "noise_seed") if name in graph[key]["inputs"]]
    if not places:
        raise SaberError("The workflow has no sampler with a seed. Add one, or give no seed.")
    for node_id, name in places:
        graph[node_id]["inputs"][name] = seed


def _set_size(graph: Graph, encoder: str, width: int | None, height: int | None, length: int | None) -> None:
    inputs = graph[encoder]["inputs"]
    given = {name: n for name, n in (("width", width), ("height", height), ("length", length)) if n is not None}
    # Checked here because the stock nodes would round these without a word. A linked value is the server's to check.
    known = {name: inputs[name] for name in SMALLEST_VIDEO if isinstance(inputs.get(name), int)}
    latent_shape(**(SMALLEST_VIDEO | known | given))
    inputs.update(given)
    for pad in (node["inputs"] for node in graph.values() if node["class_type"] == PAD):
        pad.update({side: given[side] for side in ("width", "height") if side in given})


def _chains(graph: Graph, encoder: str) -> list[_Chain]:
    """The template's reference chains in socket order, less those whose Load Image was muted."""
    inputs, after = graph[encoder]["inputs"], downstream(graph, [encoder])
    chains = []
    for socket in SOCKETS[graph[encoder]["class_type"]]:
        if not is_link(inputs.get(socket)):
            continue
        loads = [node_id for node_id in upstream(graph, inputs[socket][:1]) if graph[node_id]["class_type"] == LOAD]
        if len(loads) > 1:
            raise SaberError(f"{len(loads)} Load Image nodes feed {socket}. Give each socket a picture of its own.")
        if loads:
            members = set(downstream(graph, loads, stop=after)) & set(upstream(graph, inputs[socket][:1]))
            chains.append(_Chain({key: node for key, node in graph.items() if key in members}, inputs[socket]))
    if not chains:
        raise SaberError(f"No Load Image feeds {title(graph, encoder)}. Wire one, through Segment Reference.")
    return chains


def _set_references(graph: Graph, encoder: str, references: Sequence[Reference], scale: float | None) -> None:
    inputs, sockets = graph[encoder]["inputs"], SOCKETS[graph[encoder]["class_type"]]
    if not 1 <= len(references) <= len(sockets):
        takes = "one picture" if len(sockets) == 1 else f"1 to {len(sockets)} pictures"
        raise SaberError(f"There are {len(references)} references, and {title(graph, encoder)} takes {takes}.")
    chains = _chains(graph, encoder)
    segmenters = [found["segmenter"] for chain in chains for found in chain.inputs_of(SEGMENT) if "segmenter" in found]
    for socket in sockets:
        inputs.pop(socket, None)
    for index, reference in enumerate(references):
        rank = sum(earlier.scene == reference.scene for earlier in references[:index])
        chain = _clone(graph, _pattern(chains, reference.scene, rank))
        _adapt(chain, reference, segmenters, scale)
        inputs[sockets[index]] = chain.link
    # Segment and Pad are output nodes: left in the graph unwired, they would still run on the sample pictures.
    needed = upstream(graph, downstream(graph, [encoder]))
    if stale := [key for chain in chains for key in chain.nodes if key in needed]:
        raise SaberError(f"{title(graph, stale[0])} feeds more than a reference socket. Unwire its other uses.")
    for node_id in graph.keys() - needed:
        del graph[node_id]


def _pattern(chains: Sequence[_Chain], scene: bool, rank: int) -> _Chain:
    """The chain to copy for a job's `rank`-th subject or scene: one of its own kind if the template has any."""
    usable = [chain for chain in chains if chain.scene == scene] or [c for c in chains if c.inputs_of(SEGMENT)]
    if not usable:
        kind = "scene" if scene else "subject"
        raise SaberError(f"The workflow cannot prepare a {kind}. Put Segment Reference after its Load Image.")
    return usable[min(rank, len(usable) - 1)]


def _clone(graph: Graph, chain: _Chain) -> _Chain:
    renamed = dict(zip(chain.nodes, _free_ids(graph), strict=False))
    nodes = {renamed[key]: copy.deepcopy(node) for key, node in chain.nodes.items()}
    for node in nodes.values():
        for link in filter(is_link, node["inputs"].values()):
            link[0] = renamed.get(link[0], link[0])
    graph.update(nodes)
    return _Chain(nodes, [renamed[chain.link[0]], chain.link[1]])


def _adapt(chain: _Chain, reference: Reference, segmenters: Sequence[Any], scale: float | None) -> None:
    """Point a copied chain at the job's picture, and forget what was said about the template's."""
    for node in chain.nodes.values():
        inputs = node["inputs"]
        if node["class_type"] == LOAD:
            inputs["image"] = reference.name
            node["_meta"] = {"title": "Load Image"}
        elif node["class_type"] == SEGMENT:
            inputs["mode"] = "scene" if reference.scene else "subject"
            # "subject" was said of a mask painted on the template's picture, and would invert a job's cut-out.
            if inputs.get("mask_marks") == "subject":
                inputs["mask_marks"] = "auto"
            inputs.update({name: "" for name in ("points", "box") if name in inputs})
            if reference.scene:
                inputs.pop("segmenter", None)
            elif segmenters:
                inputs.setdefault("segmenter", segmenters[0])
        elif node["class_type"] == PAD and reference.scene:
            inputs.update(crop_to_subject=False, scale=1.0, position=0.0)
        elif node["class_type"] == PAD:
            placement = {"scale": scale, "position": reference.position}
            inputs.update({name: value for name, value in placement.items() if value is not None})
