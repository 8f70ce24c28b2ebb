"""What a node can learn from the graph that it runs in."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import folder_paths
from comfy_execution.utils import get_executing_context

from ..errors import SaberError
from ..graph import LOAD, Graph, is_link, starved, title

LOAD_IMAGE = ("LoadImage", "LoadImageOutput")


@dataclass(frozen=True)
class Origin:
    """The loader that an input is wired straight to."""

    node: str
    path: Path
    is_stock: bool


def graph_of(hidden: Any) -> Graph:
    """Empty for a node that is called from Python."""
    return (hidden and hidden.prompt) or {}


def origin_of(graph: Graph, name: str) -> Origin | None:
    """For the running node's input of that name."""
    context = get_executing_context()
    link = graph.get(context.node_id if context else "", {}).get("inputs", {}).get(name)
    source = graph.get(link[0], {}) if is_link(link) else {}
    file = source.get("inputs", {}).get("image")
    if source.get("class_type") not in (*LOAD_IMAGE, LOAD) or not isinstance(file, str):
        return None
    return Origin(link[0], Path(folder_paths.get_annotated_filepath(file)), source["class_type"] != LOAD)


def tell(lines: Sequence[str]) -> dict[str, list[str]]:
    """Shows the lines on the running node, and returns them as the node's `ui`, which API clients get."""
    if context := get_executing_context():
        _server().send_progress_text("\n".join(lines), context.node_id, _server().client_id)
    return {"text": list(lines)}


def starved_now() -> list[str]:
    """For a switched-off node's fingerprint. The host gives that no graph, and would let its cache hide a refusal."""
    running, _ = _server().prompt_queue.get_current_queue_volatile()
    return [key for _, _, graph, *_ in running for key in starved(graph)]


def check_not_starved(graph: Graph) -> None:
    """A stock node takes a missing reference in silence, and makes a video without the subject."""
    for key in starved(graph):
        raise SaberError(f"every reference of {title(graph, key)} is muted. Unmute one of their pictures (Ctrl+M).")


def _server() -> Any:
    from server import PromptServer  # Importing it starts much of ComfyUI, which a command has no use for.

    return PromptServer.instance
