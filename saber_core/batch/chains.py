"""The nodes that a workflow's pictures pass through, copied for each picture of a job."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, product
from typing import Any

from ..errors import SaberError
from ..graph import (
    LOAD,
    LOADERS,
    PAD,
    SEGMENT,
    SOCKETS,
    STOCK_LOADERS,
    Graph,
    downstream,
    is_link,
    loader_of,
    sources,
    title,
    upstream,
)


@dataclass(frozen=True)
class UploadedReference:
    """A picture by its name on the server. A scene is used whole, and a subject is cut out unless it is prepared."""

    name: str
    scene: bool = False
    points: str = ""
    box: str = ""
    prepared: bool = False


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
        return all(node["class_type"] in (*LOADERS, PAD) for node in self.nodes.values())


LOADER_ALONE = _Chain({"load": {"class_type": LOAD, "inputs": {}}}, ["load", 0])


def free_ids(graph: Graph) -> Iterator[str]:
    return (str(number) for number in count(1) if str(number) not in graph)


def with_load_reference(graph: Graph) -> None:
    """Where a stock loader feeds nothing but Segment Reference, Load Reference reads the file: it reads more kinds."""
    stock_loaders = [key for key, node in graph.items() if node["class_type"] in STOCK_LOADERS]
    for loader in stock_loaders:
        users = [key for key, node in graph.items() if loader in sources(node)]
        if all(_segments_only(graph, user, loader) for user in users):
            graph[loader]["class_type"] = LOAD
            for user in users:
                graph[user]["inputs"].pop("mask", None)


def _segments_only(graph: Graph, user: str, loader: str) -> bool:
    """Whether `user` is a Segment Reference that takes no mask but the loader's own."""
    if graph[user]["class_type"] != SEGMENT:
        return False
    return "mask" not in graph[user]["inputs"] or loader_of(graph, user, "mask") == loader


def chains_of(graph: Graph, encoder: str) -> list[_Chain]:
    """The template's reference chains in socket order, less those whose loader was muted."""
    inputs, after = graph[encoder]["inputs"], downstream(graph, [encoder])
    chains = []
    for socket in SOCKETS[graph[encoder]["class_type"]]:
        if not is_link(inputs.get(socket)):
            continue
        before = upstream(graph, inputs[socket][:1])
        loaders = [key for key in before if graph[key]["class_type"] in LOADERS]
        if len(loaders) > 1:
            raise SaberError(f"{len(loaders)} pictures feed {socket}. Give each socket a picture of its own.")
        if loaders:
            members = set(before).intersection(downstream(graph, loaders, stop=after))
            chains.append(_Chain({key: node for key, node in graph.items() if key in members}, inputs[socket]))
    return chains


def set_references(graph: Graph, encoders: Sequence[str], references: Sequence[UploadedReference]) -> None:
    """All the `encoders` get the same."""
    encoder = encoders[0]
    sockets = SOCKETS[graph[encoder]["class_type"]]
    if not 1 <= len(references) <= len(sockets):
        takes = "one picture" if len(sockets) == 1 else f"1 to {len(sockets)} pictures"
        raise SaberError(f"There are {len(references)} references, and {title(graph, encoder)} takes {takes}.")
    chains = chains_of(graph, encoder)
    segments = [inputs for chain in chains for inputs in chain.inputs_of(SEGMENT)]
    segmenter = next((inputs["segmenter"] for inputs in segments if "segmenter" in inputs), None)
    # A workflow that keeps every photo whole, as some models' authors do, does so for a job's subjects too.
    all_whole = all(chain.scene for chain in chains)
    for key, socket in product(encoders, sockets):
        graph[key]["inputs"].pop(socket, None)
    for index, reference in enumerate(references):
        rank = sum(earlier.scene == reference.scene for earlier in references[:index])
        chain = _clone(graph, LOADER_ALONE if reference.prepared else _pattern(chains, reference.scene, rank))
        _adapt(chain, reference, segmenter, all_whole)
        for key in encoders:
            graph[key]["inputs"][sockets[index]] = list(chain.link)
    # Segment and Pad are output nodes: left in the graph unwired, they would still run on the sample pictures.
    needed = upstream(graph, downstream(graph, encoders))
    if stale := [key for chain in chains for key in chain.nodes if key in needed]:
        raise SaberError(f"{title(graph, stale[0])} feeds more than a reference socket. Unwire its other uses.")
    for node_id in graph.keys() - needed:
        del graph[node_id]


def _pattern(chains: Sequence[_Chain], scene: bool, rank: int) -> _Chain:
    """The chain to copy for a job's `rank`-th subject or scene: one of its own kind if the template has any."""
    usable = [chain for chain in chains if chain.scene == scene]
    if not usable:
        usable = [chain for chain in chains if chain.inputs_of(SEGMENT)]
    if not usable:
        kind = "scene" if scene else "subject"
        raise SaberError(f"The workflow cannot prepare a {kind}. Wire Load Reference through Segment Reference.")
    return usable[min(rank, len(usable) - 1)]


def _clone(graph: Graph, chain: _Chain) -> _Chain:
    renamed = dict(zip(chain.nodes, free_ids(graph), strict=False))
    nodes = {renamed[key]: copy.deepcopy(node) for key, node in chain.nodes.items()}
    for node in nodes.values():
        for link in filter(is_link, node["inputs"].values()):
            link[0] = renamed.get(link[0], link[0])
    graph.update(nodes)
    return _Chain(nodes, [renamed[chain.link[0]], chain.link[1]])


def _adapt(chain: _Chain, reference: UploadedReference, segmenter: Any, all_whole: bool) -> None:
    """Point a copied chain at the job's picture, and forget what was said about the template's."""
    for node in chain.nodes.values():
        inputs = node["inputs"]
        if node["class_type"] in LOADERS:
            inputs["image"] = reference.name
            node["_meta"] = {"title": "Load Reference"}
        elif node["class_type"] == SEGMENT:
            _adapt_segment(inputs, reference, segmenter, all_whole)
        elif node["class_type"] == PAD and reference.scene:
            inputs.update(crop_to_subject=False, scale=1.0, position=0.0)


def _adapt_segment(inputs: dict[str, Any], reference: UploadedReference, segmenter: Any, all_whole: bool) -> None:
    stays_whole = all_whole and not (reference.points or reference.box)
    if reference.scene:
        inputs["mode"] = "scene"
    elif inputs["mode"] != "box" and not stays_whole:
        inputs["mode"] = "subject"

    # "subject" was said of a mask painted on the template's picture, and would invert a job's cut-out.
    if inputs.get("mask_marks") == "subject":
        inputs["mask_marks"] = "auto"
    for name, text in (("points", reference.points), ("box", reference.box)):
        if text or name in inputs:
            inputs[name] = text

    if reference.scene:
        inputs.pop("segmenter", None)
    elif segmenter is not None:
        inputs.setdefault("segmenter", segmenter)
