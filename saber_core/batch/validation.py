"""What a server would refuse in a graph, found from its node descriptions without queuing anything."""

from collections.abc import Mapping
from typing import Any

from ..errors import SaberError
from ..graph import Graph, is_link, title


def check_inputs(graph: Graph, descriptions: Mapping[str, Any]) -> None:
    """`descriptions` is the server's /object_info. Pictures are left out, since they are uploaded later."""
    for key, node in graph.items():
        if (described := descriptions.get(node["class_type"])) is None:
            raise SaberError(
                f"the server has no {node['class_type']} node. Update ComfyUI, or install the pack that has it."
            )
        inputs = {**described["input"].get("required", {}), **described["input"].get("optional", {})}
        for name, value in node["inputs"].items():
            if name in inputs and not is_link(value) and (wanted := _wanted(value, *inputs[name])):
                raise SaberError(f"{title(graph, key)}: {name} is {value!r}, and the server takes {wanted}.")


def _wanted(value: Any, kind: Any, options: Mapping[str, Any] | None = None) -> str:
    """What the input takes, if `value` is not such."""
    options = options or {}
    choices = kind if isinstance(kind, list) else options.get("options") if kind == "COMBO" else None
    if choices is not None and value not in choices and not options.get("image_upload"):
        return f"one of: {', '.join(map(str, choices[:20])) or 'nothing, since its folder is empty'}"
    if isinstance(value, int | float) and not options.get("min", value) <= value <= options.get("max", value):
        return f"{options.get('min')} to {options.get('max')}"
    return ""
