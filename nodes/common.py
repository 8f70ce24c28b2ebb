"""What several nodes share."""

from collections.abc import Sequence
from typing import Any

from comfy_api.latest import io, ui
from torch import Tensor

from ..saber_core.model.geometry import TOKEN

CATEGORY = "Saber"
MAX_SIDE = 4096
Segmenter = io.Custom("SABER_SEGMENTER")
MODEL_ALIASES = ["reference to video", "subject to video", "r2v", "phantom", "bernini", "skyreels", "refalign"]


def side_input(name: str, default: int, tooltip: str) -> io.Input:
    return io.Int.Input(name, default=default, min=min(default, TOKEN), max=MAX_SIDE, step=TOKEN, tooltip=tooltip)


def model_output() -> io.Output:
    return io.Model.Output(tooltip="Connect it to both Encode References and the sampler.")


def shown(picture: Tensor, text: Sequence[str]) -> dict[str, Any]:
    """A node's preview. The text also reaches API clients, in the run's history."""
    return {**ui.PreviewImage(picture[None]).as_dict(), "text": list(text)}
