"""Place a template's nodes and groups so that nothing overlaps, before or after previews appear."""

from typing import NamedTuple

from .graph import NOTE, Group, Node, Template
from .schema import Shape

# The UI's own measures. It draws a node's title above the node's position.
TITLE, SLOT, WIDGET = 30, 20, 24
GAP, GROUP_TITLE = 24, 44

WIDTH = 290
WIDTHS = {
    NOTE: 520,
    "SaberSegmentReference": 320,
    "CLIPTextEncode": 320,
    "SaberEncodeReferences": 400,
    "SaveVideo": 320,
    "VAEDecode": 220,
    "CreateVideo": 220,
}
LOADER_WIDTH = 400  # room for a file's name
# Room under the widgets for text, a picture or a player.
ROOM = {
    NOTE: 250,
    "CLIPTextEncode": 90,
    "SaberEncodeReferences": 500,
    "SaberSaveCharacter": 150,
    "StringConcatenate": 120,
    "PrimitiveStringMultiline": 90,
    "GetImageSize": 80,
    "SaberSampler": 300,
    "SaberLoadModel": 70,
    "MiniMaxH3ReferenceToVideo": 120,
    "SamplerCustomAdvanced": 220,
    "KSampler": 220,
    "SaveVideo": 310,
}
# The nodes that prepare one reference stand in a row, so they share a height.
REFERENCE_HEIGHT = 660
REFERENCE_KINDS = {"SaberLoadReference", "SaberSegmentReference", "SaberPadReference"}


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int


def arrange(template: Template, shapes: dict[Node, Shape]) -> tuple[dict[Node, Box], list[Box]]:
    """The box of each node, and those of the groups in the order of `template.groups`."""
    nodes: dict[Node, Box] = {}
    groups: list[Box] = []
    left = 0
    for pane in template.panes:
        top = 0
        for row in pane:
            x = left
            for group in row:
                placed, box = _place(group, shapes, x, top)
                nodes |= placed
                groups.append(box)
                x += box.width + GAP
            top += max(box.height for box in groups[-len(row) :]) + GAP
        left = max(box.x + box.width for box in groups) + GAP
    return nodes, groups


def _place(group: Group, shapes: dict[Node, Shape], left: int, top: int) -> tuple[dict[Node, Box], Box]:
    placed = {}
    x, bottom = left + GAP, top
    for column in group.columns:
        width = max(_width(node, shapes[node]) for node in column)
        y = top + GROUP_TITLE
        for node in column:
            placed[node] = Box(x, y + TITLE, width, _height(node, shapes[node]))
            y += TITLE + placed[node].height + GAP
        x, bottom = x + width + GAP, max(bottom, y)
    return placed, Box(left, top, x - left, bottom - top)


def _width(node: Node, shape: Shape) -> int:
    names_a_long_file = any(str(value).endswith(".safetensors") and len(value) > 24 for value in shape.values.values())
    return WIDTHS.get(node.kind, LOADER_WIDTH if names_a_long_file else WIDTH)


def _height(node: Node, shape: Shape) -> int:
    if node.kind in REFERENCE_KINDS:
        return REFERENCE_HEIGHT
    slots = max(sum(not socket.is_widget for socket in shape.sockets), len(shape.outputs))
    return SLOT * slots + WIDGET * len(shape.widgets) + 14 + ROOM.get(node.kind, 0)
