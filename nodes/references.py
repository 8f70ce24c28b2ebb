"""Nodes that prepare one reference picture. Neither needs a diffusion model."""

from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..saber_core.host import pictures, wiring
from ..saber_core.model.family import GREY, WHITE
from .common import CATEGORY, Segmenter, canvas_inputs, reference_outputs, reference_result, switched_off

FILLS = {"grey": GREY, "white": WHITE, "black": 0.0}


def image_input(tooltip: str) -> io.Input:
    # Optional, so that muting the Load Image before it switches the reference off and leaves the graph valid.
    return io.Image.Input("image", optional=True, tooltip=f"{tooltip} Mute its source to switch this reference off.")


class ReferenceNode(io.ComfyNode):
    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> Any:
        return "image" not in inputs and wiring.starved_now()

    @classmethod
    def switched_off(cls) -> io.NodeOutput:
        wiring.check_not_starved(cls.hidden)
        return switched_off()


class SaberSegmentReference(ReferenceNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SaberSegmentReference",
            display_name="Segment Reference",
            category=CATEGORY,
            description="Cuts the subject out of a picture, by its transparency, a mask or a segmenter.",
            is_output_node=True,
            inputs=[
                image_input("Any size. Each image of a batch is one reference."),
                io.Combo.Input(
                    "mode",
                    options=["subject", "scene"],
                    tooltip="subject cuts out a person or thing. scene keeps the whole picture, as a setting.",
                ),
                io.Mask.Input(
                    "mask",
                    optional=True,
                    tooltip="Connect Load Image's MASK: it holds a cut-out's transparency, and what you paint.",
                ),
                io.Combo.Input(
                    "mask_marks",
                    options=["auto", "subject", "background"],
                    tooltip="What the mask's 1 means. auto says in the preview which it chose, and asks if unsure.",
                ),
                io.MultiType.Input(
                    "segmenter",
                    types=[Segmenter, io.Custom("BACKGROUND_REMOVAL")],
                    optional=True,
                    tooltip="Load SAM or Load Background Removal Model. Used when no mask or alpha marks the subject.",
                ),
                io.String.Input(
                    "points",
                    default="",
                    optional=True,
                    tooltip='For SAM: "x,y; x,y; !x,y" in the picture\'s pixels. ! marks what is not the subject.',
                ),
                io.String.Input(
                    "box", default="", optional=True, tooltip='For SAM: "x0,y0,x1,y1" round the subject, in pixels.'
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
    ) -> io.NodeOutput:
        if image is None:
            return cls.switched_off()
        return reference_result(*pictures.segment(image, mode == "scene", mask, mask_marks, segmenter, points, box))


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
                *canvas_inputs(),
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
            ],
            outputs=reference_outputs(),
        )

    @classmethod
    def execute(
        cls, width: int, height: int, fill: str, image: Tensor | None = None, **placement: Any
    ) -> io.NodeOutput:
        if image is None:
            return cls.switched_off()
        fitted = pictures.pad(image, width, height, FILLS[fill], **placement)
        return reference_result(fitted, [f"{width}x{height}"] * len(fitted))
