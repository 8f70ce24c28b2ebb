"""The groups of nodes that the templates are put together from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .graph import NOTE, Group, Node, Output, Template

GREY, RED, BLUE, GREEN, PURPLE, AMBER = "#999999", "#c06a6a", "#3f789e", "#4f8a5b", "#8a63a8", "#b58b2a"


@dataclass(frozen=True)
class SamplePicture:
    file: str
    is_scene: bool = False


@dataclass(frozen=True)
class Models:
    nodes: list[Node]
    model: Output
    clip: Output
    vae: Output
    segmenter: Output | None

    @classmethod
    def of(cls, loaders: list[Node], model: Output, clip: Output, vae: Output, segmenters: list[Node]) -> "Models":
        """The last of the `segmenters` feeds Segment Reference."""
        return cls([*loaders, *segmenters], model, clip, vae, segmenters[-1][0] if segmenters else None)


def text_nodes(models: Models, positive: str, negative: str) -> dict[str, Node]:
    """For a stock node, by the inputs that they feed."""
    return {
        "positive": Node("CLIPTextEncode", "Positive Prompt", clip=models.clip, text=positive),
        "negative": Node("CLIPTextEncode", "Negative Prompt", clip=models.clip, text=negative),
    }


def reference_rows(
    pictures: Sequence[SamplePicture], models: Models, mode: str = "subject", pad: dict[str, Any] | None = None
) -> list[list[Node]]:
    """For each picture: Load Reference, Segment Reference in `mode` and, where `pad` is given, Pad/Resize."""
    rows = []
    for number, picture in enumerate(pictures):
        load = Node("SaberLoadReference", f"Reference {number}", image=picture.file)
        how: dict[str, Any] = {"mode": "scene" if picture.is_scene else mode}
        if models.segmenter and not picture.is_scene:
            how["segmenter"] = models.segmenter
        row = [load, Node("SaberSegmentReference", image=load[0], **how)]
        if pad:
            row.append(Node("SaberPadReference", image=row[-1][0], **pad))
        rows.append(row)
    return rows


def sockets(prefix: str, rows: list[list[Node]]) -> dict[str, Output]:
    """Each row's result in a socket of its own, on a growing input."""
    return {f"{prefix}{number}": row[-1][0] for number, row in enumerate(rows)}


def conditioned(node: Node) -> dict[str, Output]:
    """A sampler's inputs from a node that gives positive, negative and a latent."""
    return {"positive": node[0], "negative": node[1], "latent_image": node[2]}


def saber_sampling(
    models: Models, prompt: str | Output, rows: list[list[Node]], seed: int, length: int = 0, **changes: Any
) -> list[Node]:
    """Encode References and the sampler, at the model's own settings. `changes` are for the sampler."""
    loaded = {"model": models.model, "clip": models.clip, "vae": models.vae}
    references = sockets("references.reference", rows)
    encode = Node("SaberEncodeReferences", **loaded, **references, prompt=prompt, length=length)
    return [encode, Node("SaberSampler", model=models.model, **conditioned(encode), seed=seed, **changes)]


@dataclass(frozen=True)
class Page:
    name: str
    title: str
    note: str
    models: Models
    rows: list[list[Node]]
    texts: Sequence[Node] = ()
    """The nodes that hold the prompt, if the first step does not."""

    def decoding(self, steps: list[Node], fps: int | None = None) -> Template:
        """`steps` runs from the conditioning node, which knows the frame rate if it is ours, to the last latent."""
        decode = Node("VAEDecode", samples=steps[-1][0], vae=self.models.vae)
        return self.assemble(steps, [decode, Node("CreateVideo", images=decode[0], fps=fps or steps[0][4])])

    def assemble(self, steps: list[Node], finish: list[Node]) -> Template:
        """The whole page. `finish` ends in Create Video."""
        save = Node("SaveVideo", video=finish[-1][0], filename_prefix=f"video/{self.name}")
        about = Group("About", GREY, [[Node(NOTE, "Read Me", text=f"### {self.title}\n\n{self.note}")]])
        result = Group("Video", RED, [[save]])
        writing, sampling = (list(self.texts), steps) if self.texts else (steps[:1], steps[1:])
        prompt = Group("Prompt", GREEN, [writing])
        references = Group("References", AMBER, [[node] for row in self.rows for node in row])
        loaders = Group("Models", BLUE, _columns(self.models.nodes))
        generate = Group("Generate", PURPLE, [*_columns(sampling), finish])
        # A template opens at its top left, where the note, the video, the prompt and the first picture are.
        return Template(self.name, self.title, [[[about], [result]], [[prompt]], [[references], [loaders, generate]]])


def _columns(nodes: list[Node]) -> list[list[Node]]:
    return [nodes[first : first + 3] for first in range(0, len(nodes), 3)]
