"""Read a node's sockets and widgets from a server's /object_info, so that none is typed out twice."""

from dataclasses import dataclass
from typing import Any

from .graph import NOTE, Download, NewEachRun, Node, Output

WIDGET_TYPES = {"INT", "FLOAT", "STRING", "BOOLEAN", "COMBO", "COMFY_DYNAMICCOMBO_V3"}
GROWING = "COMFY_AUTOGROW_V3"


@dataclass(frozen=True)
class Socket:
    name: str
    type: str
    optional: bool
    is_widget: bool = False


@dataclass(frozen=True)
class Shape:
    """One node as the UI builds it."""

    title: str
    sockets: list[Socket]
    outputs: list[tuple[str, str]]
    """Name and type."""
    values: dict[str, Any]
    """The widgets that the server reads, by name."""
    widgets: list[Any]
    """Every widget's value in the UI's order, those that only the UI has included."""


def shape(node: Node, object_info: dict[str, Any]) -> Shape:
    if node.kind == NOTE:
        return Shape(node.title or "", [], [], {}, [node.inputs["text"]])
    info = object_info[node.kind]
    sockets: list[Socket] = []
    values: dict[str, Any] = {}
    widgets: list[Any] = []
    for section in ("required", "optional"):
        for name in info["input_order"].get(section, []):
            kind, options = _type_and_options(info["input"][section][name])
            given = node.inputs.get(name)
            if kind == GROWING:
                sockets += _grown(name, options["template"], node)
            elif kind not in WIDGET_TYPES:
                sockets.append(Socket(name, kind, section == "optional"))
            else:
                if isinstance(given, Output):
                    sockets.append(Socket(name, kind, False, is_widget=True))
                values[name] = _value(given, options)
                widgets += [values[name], *_companions(given, options)]
    if unknown := set(node.inputs) - set(values) - {socket.name for socket in sockets}:
        raise ValueError(f"{node.kind} has no input called {sorted(unknown)}")
    outputs = list(zip(info["output_name"], info["output"], strict=True))
    return Shape(node.title or info["display_name"] or node.kind, sockets, outputs, values, widgets)


def _type_and_options(entry: list[Any]) -> tuple[str, dict[str, Any]]:
    kind, options = entry[0], entry[1] if len(entry) > 1 else {}
    return ("COMBO", {**options, "options": kind}) if isinstance(kind, list) else (kind, options)


def _grown(group: str, template: dict[str, Any], node: Node) -> list[Socket]:
    """The sockets in use, and the spare one that the UI keeps after them."""
    (entry,) = (entry for section in template["input"].values() for entry in section.values())
    used = sum(name.startswith(f"{group}.") for name in node.inputs)
    return [Socket(f"{group}.{template['prefix']}{i}", entry[0], i >= template["min"]) for i in range(used + 1)]


def _value(given: Any, options: dict[str, Any]) -> Any:
    if isinstance(given, Download):
        return given.name
    if given is not None and not isinstance(given, Output):
        return given
    if "default" in options:
        return options["default"]
    first = options.get("options", [""])[0]
    return first["key"] if isinstance(first, dict) else first


def _companions(given: Any, options: dict[str, Any]) -> list[str]:
    """The values of the widgets that the UI adds after a seed and after an upload."""
    if options.get("control_after_generate"):
        return ["randomize" if isinstance(given, NewEachRun) else "fixed"]
    return ["image"] if options.get("image_upload") else []
