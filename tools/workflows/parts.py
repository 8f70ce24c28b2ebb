"""The groups of nodes that the templates are put together from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .graph import NOTE, Group, Node, Output, Template

GREY, RED, BLUE, GREEN, PURPLE, AMBER = "#999999", "#c06a6a", "#3f789e", "#4f8a5b", "#8a63a8", "#b58b2a"


@dataclass(frozen=True)
class Picture:
    file: str
    mode: str = "subject"
    pad: dict[str, float] = field(default_factory=dict)  # its own settings of Pad/Resize


@dataclass(frozen=True)
class Models:
    nodes: list[Node]
    model: Output
    clip: Output
    vae: Output
    segmenter: Output


@dataclass(frozen=True)
class Prompt:
    positive: Node
    negative: Node

    @classmethod
    def of(cls, models: Models, positive: str, negative: str) -> "Prompt":
        return cls(
            Node("CLIPTextEncode", "Positive Prompt", clip=models.clip, text=positive),
            Node("CLIPTextEncode", "Negative Prompt", clip=models.clip, text=negative),
        )

    @property
    def wires(self) -> dict[str, Output]:
        return {"positive": self.positive[0], "negative": self.negative[0]}


def reference_rows(pictures: Sequence[Picture], models: Models, pad: dict[str, Any] | None = None) -> list[list[Node]]:
    """For each picture: Load Image, Segment Reference and, for a subject where `pad` is given, Pad/Resize."""
    rows = []
    for number, picture in enumerate(pictures, 1):
        load = Node("LoadImage", f"Reference {number}", image=picture.file)
        is_subject = picture.mode == "subject"
        segmenter = {"segmenter": models.segmenter} if is_subject else {}
        row = [load, Node("SaberSegmentReference", image=load[0], mask=load[1], mode=picture.mode, **segmenter)]
        if pad and is_subject:
            row.append(Node("SaberPadReference", image=row[-1][0], **pad | picture.pad))
        rows.append(row)
    return rows


def sockets(prefix: str, rows: list[list[Node]]) -> dict[str, Output]:
    """Each row's result in a socket of its own, on a growing input."""
    return {f"{prefix}{number}": row[-1][0] for number, row in enumerate(rows)}


def conditioned(node: Node) -> dict[str, Output]:
    """A sampler's inputs from a node that gives positive, negative and a latent."""
    return {"positive": node[0], "negative": node[1], "latent_image": node[2]}


def saber_sampling(
    models: Models, prompt: Prompt, rows: list[list[Node]], video: dict[str, int], sampler: dict[str, Any]
) -> list[Node]:
    references = sockets("references.reference", rows)
    encode = Node("SaberEncodeReferences", model=models.model, vae=models.vae, **prompt.wires, **references, **video)
    return [encode, Node("SaberSampler", model=models.model, **conditioned(encode), **sampler)]


def assemble(
    name: str,
    title: str,
    note: str,
    models: Models,
    prompt: Prompt,
    rows: list[list[Node]],
    steps: list[Node],
    fps: int,
) -> Template:
    """The whole page. `steps` runs from the conditioning node to the one that gives the finished latent."""
    decode = Node("VAEDecode", samples=steps[-1][0], vae=models.vae)
    video = Node("CreateVideo", images=decode[0], fps=fps)
    save = Node("SaveVideo", video=video[0], filename_prefix=f"video/{name}")
    columns = [[row[place] for row in rows if place < len(row)] for place in range(max(map(len, rows)))]
    about = Group("About", GREY, [[Node(NOTE, "Read Me", text=f"### {title}\n\n{note}")]])
    loaders = Group("Models", BLUE, [models.nodes])
    texts = Group("Prompt", GREEN, [[prompt.positive, prompt.negative]])
    references = Group("References", AMBER, columns)
    generate = Group("Generate", PURPLE, [steps[:1], steps[1:]])
    result = Group("Video", RED, [[decode, video], [save]])
    return Template(name, title, [[[about, loaders, texts], [references]], [[generate], [result]]])
