"""What a node can learn from the graph that it runs in."""

from typing import Any

from ..errors import SaberError
from ..graph import Graph, starved, title


def starved_now() -> list[str]:
    """For a switched-off node's fingerprint. The host gives that no graph, and would let its cache hide a refusal."""
    from server import PromptServer

    running, _ = PromptServer.instance.prompt_queue.get_current_queue_volatile()
    return [key for _, _, graph, *_ in running for key in starved(graph)]


def check_not_starved(hidden: Any) -> None:
    """A stock node takes a missing reference in silence, and makes a video without the subject."""
    graph: Graph = hidden.prompt if hidden else {}
    for key in starved(graph):
        raise SaberError(f"every reference of {title(graph, key)} is muted. Unmute one of their pictures (Ctrl+M).")
