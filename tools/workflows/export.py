"""A template as the UI's graph and as its API twin."""

from typing import Any

from .graph import NOTE, Download, Node, Output, Template
from .layout import Box, arrange
from .schema import Shape, Socket

Json = dict[str, Any]
OPENING_VIEW = {"scale": 0.75, "offset": [100, 125]}
"""Large enough for the UI to draw text, with the note clear of its menus. web/saber.js applies it."""


def api_graph(template: Template, shapes: dict[Node, Shape]) -> Json:
    ids = template.ids
    return {
        str(number): {
            "class_type": node.kind,
            "_meta": {"title": shapes[node].title},
            "inputs": shapes[node].values
            | {
                name: [str(ids[wire.node]), wire.slot] for name, wire in node.inputs.items() if isinstance(wire, Output)
            },
        }
        for node, number in ids.items()
        if node.kind != NOTE
    }


def ui_graph(template: Template, shapes: dict[Node, Shape]) -> Json:
    ids = template.ids
    boxes, group_boxes = arrange(template, shapes)
    nodes = {node: _ui_node(number, node, shapes[node], boxes[node]) for node, number in ids.items()}
    links: list[list[Any]] = []
    for node in ids:
        for slot, socket in enumerate(shapes[node].sockets):
            if wire := node.inputs.get(socket.name):
                number = len(links) + 1
                links.append([number, ids[wire.node], wire.slot, ids[node], slot, socket.type])
                nodes[node]["inputs"][slot]["link"] = number
                nodes[wire.node]["outputs"][wire.slot]["links"].append(number)
    groups = [
        {"id": number, "title": group.title, "bounding": list(box), "color": group.colour, "font_size": 22}
        for number, (group, box) in enumerate(zip(template.groups, group_boxes, strict=True), 1)
    ]
    return {
        "version": 0.4,
        "last_node_id": len(ids),
        "last_link_id": len(links),
        "nodes": list(nodes.values()),
        "links": links,
        "groups": groups,
        "config": {},
        "extra": {"ds": OPENING_VIEW, "saber_opening_view": OPENING_VIEW},
    }


def _ui_node(number: int, node: Node, shape: Shape, box: Box) -> Json:
    downloads = [value for value in node.inputs.values() if isinstance(value, Download)]
    models = [{"name": file.name, "url": file.url, "directory": file.directory} for file in downloads]
    return {
        "id": number,
        "type": node.kind,
        **({"title": node.title} if node.title else {}),
        "pos": [box.x, box.y],
        "size": [box.width, box.height],
        "flags": {},
        "order": number - 1,
        "mode": 0,
        "inputs": [_ui_socket(socket) for socket in shape.sockets],
        "outputs": [{"name": name, "type": kind, "links": []} for name, kind in shape.outputs],
        "properties": {"models": models} if models else {},
        "widgets_values": shape.widgets,
    }


def _ui_socket(socket: Socket) -> Json:
    entry: Json = {"name": socket.name, "type": socket.type, "link": None}
    if "." in socket.name:
        entry["label"] = socket.name.partition(".")[2]
    if socket.optional:
        entry["shape"] = 7  # a hollow circle
    if socket.is_widget:
        entry["widget"] = {"name": socket.name}
    return entry
