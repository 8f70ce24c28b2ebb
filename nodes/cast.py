"""The node that saves a character."""

from typing import Any

from comfy_api.latest import io

from ..saber_core.errors import SaberError
from ..saber_core.files import digest
from ..saber_core.host import saving
from ..saber_core.host.prompting import input_cast
from ..saber_core.host.wiring import graph_of, tell
from ..saber_core.model.family import check_limit
from ..saber_core.references.cast import checked_name
from .common import CATEGORY, PictureGroup, picture_group, read_group


class SaberSaveCharacter(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SaberSaveCharacter",
            display_name="Save Character",
            category=CATEGORY,
            description="Keeps a character, prop or place in input/cast, so that any prompt can mention it as @name.",
            search_aliases=["cast", "actor", "prop", "mention"],
            is_output_node=True,
            inputs=[
                io.String.Input("name", default="", tooltip="What follows the @: letters, digits, - and _."),
                io.String.Input(
                    "description",
                    default="",
                    multiline=True,
                    placeholder="a blue toy robot",
                    tooltip="The words that take the mention's place in a prompt. Empty is the name.",
                ),
                picture_group(
                    "views", "view", "From Segment Reference. A batch is several views.", "Its pictures, in order."
                ),
            ],
            outputs=[
                io.String.Output(display_name="mention", tooltip="@name. A prompt made from it waits for the saving.")
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, name: str | None, **others: Any) -> Any:
        """A character whose files have gone is saved again."""
        stamp = input_cast().stamp(None if name is None else [checked_name(name)])
        # A new NaN equals no earlier fingerprint. math.nan is one object, which the host's cache would know again.
        return digest(stamp) if stamp else float("nan")

    @classmethod
    def execute(cls, name: str, description: str, views: PictureGroup = None, **strays: Any) -> io.NodeOutput:
        name = checked_name(name)
        batches = [batch for batch in read_group("views", "view", views, strays) if batch is not None]
        images = [image for batch in batches for image in batch]
        if not images:
            raise SaberError("views: none is connected, or all are muted. Connect a picture to view0.")
        check_limit(len(images))
        done = saving.save(graph_of(cls.hidden), name, description, images)
        return io.NodeOutput(f"@{name}", ui=tell([f"@{name} has {len(images)} view(s).", done]))
