"""Save Character's work, and the graphs in which saving would go wrong."""

from collections.abc import Sequence

from comfy_execution.utils import get_executing_context
from torch import Tensor

from ..errors import SaberError
from ..files import folded
from ..graph import ENCODE, LOADERS, SAVE, Graph, title, upstream
from ..references.cast import FOLDER, checked_name
from ..references.mentions import characters_in
from . import pictures
from .prompting import input_cast


def save(graph: Graph, name: str, description: str, views: Sequence[Tensor]) -> str:
    """Returns what was done, in words."""
    _check_graph(graph, name)
    done, replaced = input_cast().save(name, description, [pictures.to_png(view) for view in pictures.watched(views)])
    for key, prompt in _texts(graph, [ENCODE], "prompt").items():
        if replaced and folded(name) in map(folded, characters_in(prompt)):
            raise SaberError(
                f"@{name} has changed, and {title(graph, key)} does not wait for that. {done} Press Run again. To do "
                "both in one run, make the prompt from this node's mention output."
            )
    return done


def _check_graph(graph: Graph, name: str) -> None:
    """Either of these would change the character at every run."""
    if [folded(checked_name(other)) for other in _texts(graph, [SAVE], "name").values()].count(folded(name)) > 1:
        raise SaberError(f"two Save Character nodes are named {name}. Connect all its views to one of them.")
    context = get_executing_context()
    feeding = upstream(graph, [context.node_id]) if context and context.node_id in graph else []
    for key, file in _texts(graph, LOADERS, "image").items():
        if key in feeding and folded(file).rpartition("/")[0] == folded(f"{FOLDER}/{name}"):
            raise SaberError(f"saving @{name} would replace {file}, which is one of its views. Upload a copy of it.")


def _texts(graph: Graph, kinds: Sequence[str], name: str) -> dict[str, str]:
    """What is typed in that input of the nodes of those kinds, by node id."""
    values = {key: node["inputs"].get(name) for key, node in graph.items() if node["class_type"] in kinds}
    return {key: value for key, value in values.items() if isinstance(value, str)}
