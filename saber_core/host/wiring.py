"""What a node can learn from the graph that it runs in."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import folder_paths
from comfy_execution.utils import get_executing_context

from ..errors import SaberError
from ..graph import STOCK_LOADERS, Graph, first_only, is_link, loader_of, starved, title


@dataclass(frozen=True)
class Origin:
    """The loader that an input is wired straight to."""

    node: str
    name: str
    path: Path
    is_stock: bool


def graph_of(hidden: Any) -> Graph:
    """Empty for a node that is called from Python."""
    return (hidden and hidden.prompt) or {}


def origin_of(graph: Graph, name: str) -> Origin | None:
    """For the running node's input of that name."""
    context = get_executing_context()
    # A node that another has expanded into is not in the graph.
    if context is None or context.node_id not in graph:
        return None
    loader = loader_of(graph, context.node_id, name)
    if loader is None or is_link(file := graph[loader]["inputs"]["image"]):
        return None
    is_stock = graph[loader]["class_type"] in STOCK_LOADERS
    return Origin(loader, file, Path(folder_paths.get_annotated_filepath(file)), is_stock)


def tell(lines: Sequence[str]) -> dict[str, list[str]]:
    """Shows the lines on the running node, and returns them as the node's `ui`, which API clients get."""
    if context := get_executing_context():
        _server().send_progress_text("\n".join(lines), context.node_id, _server().client_id)
    return {"text": list(lines)}


def show_now(output: dict[str, Any]) -> None:
    """Puts `output` on the running node, which is about to fail and so will have no result to show."""
    if (context := get_executing_context()) and _server():
        message = {"node": context.node_id, "display_node": context.node_id, "prompt_id": context.prompt_id}
        _server().send_sync("executed", message | {"output": output}, _server().client_id)


def running_graph() -> Graph:
    """For a fingerprint. The host gives that no graph, and would let its cache hide a refusal."""
    running, _ = _server().prompt_queue.get_current_queue_volatile()
    return next((graph for _, _, graph, *_ in running), {})


def check_none_lost(graph: Graph, count: int) -> None:
    """For the running node's batch of `count` references."""
    context = get_executing_context()
    if count > 1 and context and (taker := first_only(graph).get(context.node_id)):
        raise SaberError(
            f"this gives {count} references, and {title(graph, taker)} would use only the first. Give each one a "
            "socket of its own, with Image From Batch, or make it one reference by turning split off."
        )


def check_not_starved(graph: Graph) -> None:
    """A stock node takes a missing reference in silence, and makes a video without the subject."""
    if nodes := starved(graph):
        name = title(graph, nodes[0])
        raise SaberError(f"every reference of {name} is muted. Unmute one of their pictures (Ctrl+M).")


def _server() -> Any:
    """None where a node is called from Python. Importing the server would start much of ComfyUI."""
    module = sys.modules.get("server")
    return module and getattr(module.PromptServer, "instance", None)
