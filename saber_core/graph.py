"""A workflow in ComfyUI's API format, and the nodes in one that take references."""

from collections.abc import Collection, Iterable
from typing import Any

from .errors import SaberError
from .model.family import MAX_REFERENCES

Graph = dict[str, dict[str, Any]]

H3, VACE = "MiniMaxH3ReferenceToVideo", "WanVaceToVideo"
ENCODE, SAVE = "SaberEncodeReferences", "SaberSaveCharacter"
LOAD, SEGMENT, PAD = "SaberLoadReference", "SaberSegmentReference", "SaberPadReference"
STOCK_LOADERS = ("LoadImage", "LoadImageOutput")
LOADERS = (LOAD, *STOCK_LOADERS)
"""The nodes that read the picture file named in their `image` input."""
SOCKETS = {
    ENCODE: [f"references.reference{index}" for index in range(MAX_REFERENCES)],
    "BerniniConditioning": [f"reference_images.reference_image_{index}" for index in range(8)],
    VACE: ["reference_image"],
    H3: [f"ref_images.ref_image_{index}" for index in range(9)],
}
"""The nodes that take references, each with its sockets in order."""
VIDEO_INPUTS = ("control_video", "source_video", "reference_video", "ref_videos.ref_video_0")
"""With one of these, a stock node has work to do without any reference."""


def title(graph: Graph, node_id: str) -> str:
    node = graph.get(node_id, {})
    return str(node.get("_meta", {}).get("title") or node.get("class_type", f"node {node_id}"))


def sources(node: dict[str, Any]) -> list[str]:
    return [value[0] for value in node["inputs"].values() if is_link(value)]


def source_of(graph: Graph, node_id: str, name: str) -> str | None:
    """The id of the node that is wired to that input."""
    link = graph[node_id]["inputs"].get(name)
    return link[0] if is_link(link) else None


def loader_of(graph: Graph, node_id: str, name: str) -> str | None:
    """The id of the picture loader that is wired straight to that input."""
    source = source_of(graph, node_id, name)
    return source if source and graph[source]["class_type"] in LOADERS else None


def is_link(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str)


def upstream(graph: Graph, ids: Iterable[str]) -> list[str]:
    """The nodes and all that feed them."""
    found = list(dict.fromkeys(ids))
    for node_id in found:
        if node_id not in graph:
            raise SaberError(f"The workflow links to node {node_id}, which it lacks. Export it again.")
        found += [source for source in dict.fromkeys(sources(graph[node_id])) if source not in found]
    return found


def downstream(graph: Graph, ids: Iterable[str], stop: Collection[str] = ()) -> list[str]:
    """The nodes and all that they feed, short of those in `stop`."""
    found = list(ids)
    for node_id in found:
        found += [
            key for key, node in graph.items() if key not in found and key not in stop and node_id in sources(node)
        ]
    return found


def first_only(graph: Graph) -> dict[str, str]:
    """The nodes whose batch goes to a stock node that uses only its first picture, each with that node."""
    found = {}
    for key in (key for key, node in graph.items() if node["class_type"] in (H3, VACE)):
        for socket in SOCKETS[graph[key]["class_type"]]:
            source = source_of(graph, key, socket)
            while source:
                found[source] = key
                source = source_of(graph, source, "image") if graph[source]["class_type"] == PAD else None
    return found


def starved(graph: Graph) -> list[str]:
    """The nodes all of whose references are switched off."""
    off = [key for key, node in graph.items() if node["class_type"] in (SEGMENT, PAD) and "image" not in node["inputs"]]
    takers = [key for key, node in graph.items() if node["class_type"] in SOCKETS]
    # What a shot makes is not missing because one of its references is.
    fed_nothing = downstream(graph, off, stop=takers)
    found = []
    for key in takers:
        inputs = graph[key]["inputs"]
        links = [inputs[socket] for socket in SOCKETS[graph[key]["class_type"]] if is_link(inputs.get(socket))]
        if links and all(link[0] in fed_nothing for link in links) and inputs.keys().isdisjoint(VIDEO_INPUTS):
            found.append(key)
    return found
