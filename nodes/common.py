"""What several nodes share."""

from collections.abc import Mapping, Sequence
from typing import Any

from comfy_api.latest import io, ui
from torch import Tensor

from ..saber_core.errors import SaberError
from ..saber_core.model.family import MAX_REFERENCES
from ..saber_core.model.geometry import TOKEN

CATEGORY = "Saber"
MAX_SIDE = 4096
Segmenter = io.Custom("SABER_SEGMENTER")
Remover = io.Custom("BACKGROUND_REMOVAL")
PictureGroup = Mapping[str, Tensor | None] | None
MODEL_ALIASES = ["reference to video", "subject to video", "r2v", "phantom", "bernini", "skyreels", "refalign"]


def side_input(name: str, default: int, tooltip: str) -> io.Input:
    return io.Int.Input(name, default=default, min=min(default, TOKEN), max=MAX_SIDE, step=TOKEN, tooltip=tooltip)


def model_output() -> io.Output:
    return io.Model.Output(tooltip="Connect it to both Encode References and the sampler.")


def picture_group(group: str, prefix: str, socket_tooltip: str, tooltip: str) -> io.Input:
    """Sockets that appear as they are filled."""
    socket = io.Image.Input(prefix, tooltip=socket_tooltip)
    template = io.Autogrow.TemplatePrefix(socket, prefix=prefix, min=0, max=MAX_REFERENCES)
    return io.Autogrow.Input(group, template=template, optional=True, tooltip=tooltip)


def read_group(group: str, prefix: str, wired: PictureGroup, strays: Mapping[str, Any]) -> list[Tensor | None]:
    """What arrives at every socket of a `picture_group`. The host lets a misspelt socket through as a stray input."""
    if isinstance(wired, Tensor):
        raise SaberError(f"{group} is a group of sockets. Connect the picture to {group}.{prefix}0.")
    if strays:
        raise SaberError(
            f"there is no input named {', '.join(strays)}. The sockets are {group}.{prefix}0 to "
            f"{group}.{prefix}{MAX_REFERENCES - 1}: the limit is {MAX_REFERENCES} references."
        )
    return [(wired or {}).get(f"{prefix}{index}") for index in range(MAX_REFERENCES)]


def shown(picture: Tensor, text: Sequence[str]) -> dict[str, Any]:
    """A node's preview. The text also reaches API clients, in the run's history."""
    return {**ui.PreviewImage(picture[None]).as_dict(), "text": list(text)}
