"""Nodes that prepare one reference picture. None needs a diffusion model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import folder_paths
import numpy as np
import torch
from comfy_api.latest import io
from torch import Tensor

from ..saber_core.errors import SaberError
from ..saber_core.files import content_hash
from ..saber_core.graph import first_only, starved
from ..saber_core.host import cutting, pictures, wiring
from ..saber_core.host.inputs import picture_names
from ..saber_core.model.family import GREY, WHITE
from ..saber_core.references.fit import Placement, check_picture, size_of
from ..saber_core.references.sheet import sheet, thumbnail
from .common import CATEGORY, Remover, Segmenter, shown, side_input

FILLS = {"grey": GREY, "white": WHITE, "black": 0.0}
PICKER_SIDE = 768
OFF = "switched off: no image is connected"


def image_input(tooltip: str) -> io.Input:
    # Optional, so that muting the loader before it switches the reference off and leaves the graph valid.
    return io.Image.Input("image", optional=True, tooltip=f"{tooltip} Mute its source to switch this reference off.")


def reference_outputs() -> list[io.Output]:
    return [
        io.Image.Output(display_name="reference", tooltip="RGBA, whose alpha is the subject."),
        io.Mask.Output(display_name="mask", tooltip="The reference's alpha: 1 on the subject, 0 elsewhere."),
    ]


class SaberLoadReference(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SaberLoadReference",
            display_name="Load Reference",
            category=CATEGORY,
            description="Loads a photo or a cut-out, upright and in its true colours, with its transparency.",
            search_aliases=["load image", "photo", "heic", "avif"],
            inputs=[
                io.Combo.Input(
                    "image",
                    options=picture_names(),
                    upload=io.UploadType.image,
                    tooltip="JPEG, PNG, HEIC, AVIF, WebP and more. Paint in the mask editor to keep only that part.",
                )
            ],
            outputs=[io.Image.Output(tooltip="At most 2.5 megapixels. RGBA if the file has transparency.")],
        )

    @classmethod
    def validate_inputs(cls, image: str | None) -> bool | str:
        return image is None or folder_paths.exists_annotated_filepath(image) or f"There is no {image}. Upload it."

    @classmethod
    def fingerprint_inputs(cls, image: str | None) -> Any:
        return image and content_hash(pictures.with_original_kept(Path(folder_paths.get_annotated_filepath(image))))

    @classmethod
    def execute(cls, image: str) -> io.NodeOutput:
        return io.NodeOutput(
            pictures.load(Path(folder_paths.get_annotated_filepath(image)), pictures.MAX_LOADED_PIXELS)
        )


class ReferenceNode(io.ComfyNode):
    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> Any:
        """What in the graph could make the node refuse."""
        graph = wiring.running_graph()
        if "image" not in inputs:
            return starved(graph)
        return sorted(first_only(graph))

    @classmethod
    def switched_off(cls) -> io.NodeOutput:
        """Encode References skips this result."""
        wiring.check_not_starved(wiring.graph_of(cls.hidden))
        return io.NodeOutput(None, None, ui=shown(sheet([torch.zeros(1, 4, 4)], [OFF]), [OFF]))

    @classmethod
    def result(cls, references: Tensor, captions: Sequence[str], **more: Any) -> io.NodeOutput:
        """For `[B, H, W, 4]` references."""
        wiring.check_none_lost(wiring.graph_of(cls.hidden), len(references))
        preview = shown(sheet(list(references), captions), captions)
        return io.NodeOutput(references, references[..., 3], ui=preview | more)


class SaberSegmentReference(ReferenceNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SaberSegmentReference",
            display_name="Segment Reference",
            category=CATEGORY,
            description="Cuts the subject out of a picture, by your clicks, its transparency, a mask or a segmenter.",
            search_aliases=["cut out", "cutout", "remove background", "sam", "character sheet"],
            is_output_node=True,
            inputs=[
                image_input("Any size. Each image of a batch is one reference."),
                io.Combo.Input(
                    "mode",
                    options=["subject", "scene", "box"],
                    tooltip="subject cuts out a person or thing. scene keeps the whole picture, as a setting. "
                    "box keeps the rectangle round the subject, with its real background.",
                ),
                io.Mask.Input(
                    "mask",
                    optional=True,
                    tooltip="A mask from another node. Several for one picture give a reference each.",
                ),
                io.Combo.Input(
                    "mask_marks",
                    options=["auto", "subject", "background"],
                    tooltip="What the mask's 1 means. auto goes by the node that it comes from.",
                ),
                io.MultiType.Input(
                    "segmenter",
                    types=[Segmenter, Remover],
                    optional=True,
                    tooltip="Load SAM or Load Background Removal Model. Used when no mask or alpha marks the subject.",
                ),
                io.String.Input(
                    "points",
                    default="",
                    optional=True,
                    tooltip='"x,y; +x,y; !x,y" in pixels. ! leaves a thing out, and + edits what SAM chose.',
                ),
                io.String.Input(
                    "box",
                    default="",
                    optional=True,
                    tooltip='"x0,y0,x1,y1" round a subject, in pixels. Put ; between several.',
                ),
                io.Boolean.Input(
                    "split",
                    default=False,
                    optional=True,
                    tooltip="Makes each marked thing, or each figure of a character sheet, its own reference.",
                ),
            ],
            outputs=reference_outputs(),
        )

    @classmethod
    def execute(
        cls,
        mode: str,
        mask_marks: str,
        image: Tensor | None = None,
        mask: Tensor | None = None,
        segmenter: Any = None,
        points: str = "",
        box: str = "",
        split: bool = False,
    ) -> io.NodeOutput:
        if image is None:
            return cls.switched_off()
        graph = wiring.graph_of(cls.hidden)
        picture = cutting.WiredInput(image, wiring.origin_of(graph, "image"))
        wired_mask = None if mask is None else cutting.WiredInput(mask, wiring.origin_of(graph, "mask"))
        source = {"saber_source": [_to_click_on(picture)]}
        try:
            references, captions = cutting.segment(picture, wired_mask, mask_marks, mode, segmenter, points, box, split)
            # What follows a semicolon in a caption is a warning.
            return cls.result(references, captions, saber_notes=[one for one in captions if ";" in one], **source)
        except SaberError:
            wiring.show_now(source)  # The remedy is often a click.
            raise


def _to_click_on(picture: cutting.WiredInput) -> dict[str, Any]:
    """The picture for the web UI, which cannot tell what arrives from another node."""
    if picture.origin:
        return {"name": picture.origin.name}
    check_picture(picture.value[0])
    (copy,) = shown(torch.from_numpy(np.array(thumbnail(picture.value[0], PICKER_SIDE))) / 255, [])["images"]
    size, picture_id = cutting.marked_size(picture), cutting.picture_id(picture)
    return {"name": f"{copy['filename']} [temp]", "size": size, "id": picture_id}


class SaberPadReference(ReferenceNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SaberPadReference",
            display_name="Pad/Resize Reference",
            category=CATEGORY,
            description="Fits a whole picture into the video's frame at its own aspect ratio, and pads the rest.",
            is_output_node=True,
            inputs=[
                image_input("RGBA from Segment Reference, or RGB for a scene."),
                side_input("width", 832, "The frame's width, a multiple of 16."),
                side_input("height", 480, "The frame's height, a multiple of 16."),
                io.Boolean.Input(
                    "crop_to_subject",
                    default=False,
                    tooltip="Trims the empty margin first, so that a small subject fills the frame.",
                ),
                io.Float.Input(
                    "scale",
                    default=1.0,
                    min=0.1,
                    max=1.0,
                    step=0.05,
                    tooltip="1 is the largest size that fits. A smaller subject has fewer tokens and less detail.",
                ),
                io.Combo.Input(
                    "fill",
                    options=list(FILLS),
                    tooltip="The background that nodes which ignore alpha see. Encode References applies its own.",
                ),
                io.Float.Input(
                    "position",
                    default=0.0,
                    min=-1.0,
                    max=1.0,
                    step=0.1,
                    optional=True,
                    tooltip="Where it stands in the padding: -1 is left, 0 the centre and 1 right.",
                ),
                io.Boolean.Input(
                    "pad",
                    default=True,
                    optional=True,
                    tooltip="Off, the picture keeps its own shape, and width and height only bound its size.",
                ),
            ],
            outputs=reference_outputs(),
        )

    @classmethod
    def execute(
        cls,
        width: int,
        height: int,
        crop_to_subject: bool,
        scale: float,
        fill: str,
        image: Tensor | None = None,
        position: float = 0.0,
        pad: bool = True,
    ) -> io.NodeOutput:
        if image is None:
            return cls.switched_off()
        fitted = pictures.pad(image, width, height, FILLS[fill], Placement(crop_to_subject, scale, position), pad)
        return cls.result(fitted, ["{}x{}".format(*size_of(picture)) for picture in fitted])
