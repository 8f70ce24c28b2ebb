"""A workflow as its author thinks of it: nodes, what feeds them, and how they are grouped."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

NOTE = "MarkdownNote"


@dataclass(frozen=True)
class Download:
    """A model file as a widget's value, with the link that the UI offers when the file is missing."""

    directory: str
    url: str
    saved_as: str = ""

    @property
    def name(self) -> str:
        return self.saved_as or self.url.rpartition("/")[2]


class NewEachRun(int):
    """A seed that the UI replaces after every run."""


class Node:
    """A node of the class `kind`. An input is a value, a Download or another node's output, as in `loader[0]`."""

    def __init__(self, kind: str, title: str | None = None, /, **inputs: Any) -> None:
        self.kind, self.title, self.inputs = kind, title, inputs

    def __getitem__(self, slot: int) -> "Output":
        return Output(self, slot)


class Output(NamedTuple):
    node: Node
    slot: int


@dataclass(frozen=True)
class Group:
    title: str
    colour: str
    columns: list[list[Node]]

    @property
    def nodes(self) -> list[Node]:
        return [node for column in self.columns for node in column]


@dataclass(frozen=True)
class Template:
    name: str
    title: str
    panes: list[list[list[Group]]] = field(repr=False)
    """Panes stand side by side. Each is a stack of rows of groups."""

    @property
    def groups(self) -> list[Group]:
        return [group for pane in self.panes for row in pane for group in row]

    @property
    def ids(self) -> dict[Node, int]:
        nodes = [node for group in self.groups for node in group.nodes]
        return {node: number for number, node in enumerate(nodes, 1)}

    @property
    def pictures(self) -> list[str]:
        return [node.inputs["image"] for node in self.ids if node.kind == "SaberLoadReference"]

    @property
    def is_demo(self) -> bool:
        return any(node.kind == "SaberLoadDemo" for node in self.ids)
