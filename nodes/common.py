"""What several nodes share."""

from collections.abc import Sequence
from typing import Any

import torch
from comfy_api.latest import io, ui
from torch import Tensor

from ..saber_core.model.geometry import TOKEN
from ..saber_core.references.sheet import sheet

CATEGORY = "Saber"
MAX_SIDE = 4096
OFF = "switched off: no image is connected"
Segmenter = io.Custom("SABER_SEGMENTER")


def canvas_inputs() -> list[io.Input]:
    return [
        io.Int.Input(
            name, default=default, min=TOKEN, max=MAX_SIDE, step=TOKEN, tooltip=f"The video's {name}, a multiple of 16."
        )
        for name, default in (("width", 832), ("height", 480))
    ]


def shown(picture: Tensor, text: Sequence[str]) -> dict[str, Any]:
    """A node's preview. The text also reaches API clients, in the run's history."""
    return {**ui.PreviewImage(picture[None]).as_dict(), "text": list(text)}


def reference_outputs() -> list[io.Output]:
    return [
        io.Image.Output(display_name="reference", tooltip="RGBA, whose alpha is the subject."),
        io.Mask.Output(display_name="mask", tooltip="1 on the subject, 0 elsewhere."),
    ]


def reference_result(references: Tensor, captions: Sequence[str]) -> io.NodeOutput:
    """For `[B, H, W, 4]` references."""
    return io.NodeOutput(references, references[..., 3], ui=shown(sheet(list(references), captions), captions))


def switched_off() -> io.NodeOutput:
    """The result of a node whose picture is muted. Encode References skips it."""
    return io.NodeOutput(None, None, ui=shown(sheet([torch.zeros(1, 4, 4)], [OFF]), [OFF]))
