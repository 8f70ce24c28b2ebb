"""The node that puts references into the prompts."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..saber_core.errors import SaberError
from ..saber_core.host import latents, patch, pictures
from ..saber_core.host.conditioning import Conditioning, ReferenceCond, attach
from ..saber_core.host.encoding import ReferenceEncoder
from ..saber_core.host.wiring import tell
from ..saber_core.model.family import MAX_REFERENCES
from ..saber_core.model.geometry import STRIDE, latent_shape
from .common import CATEGORY, MODEL_ALIASES, shown, side_input

SOCKETS = [f"reference{index}" for index in range(MAX_REFERENCES)]


class SaberEncodeReferences(io.ComfyNode):
    # Shows the sheet also when the node is cached. The schema argument for this is missing from older hosts.
    HAS_INTERMEDIATE_OUTPUT = True

    @classmethod
    def define_schema(cls) -> io.Schema:
        socket = io.Image.Input("reference", tooltip="Any size. RGBA is a subject, RGB a scene, a batch several.")
        return io.Schema(
            node_id="SaberEncodeReferences",
            display_name="Encode References",
            category=CATEGORY,
            description="Fits and encodes the references, adds them to both prompts, and makes the empty video.",
            search_aliases=MODEL_ALIASES,
            inputs=[
                io.Model.Input("model", tooltip="From Load Saber Model, Use Model as Saber or Load Saber Demo."),
                io.Conditioning.Input("positive", tooltip="A prompt that describes every reference."),
                io.Conditioning.Input("negative", tooltip="What to avoid. It sees the same references."),
                io.Vae.Input("vae", tooltip="The Wan 2.1 VAE, or the demo's own for the demo."),
                side_input("width", 0, "A multiple of 16. 0 is the model's own."),
                side_input("height", 0, "A multiple of 16. 0 is the model's own."),
                # The UI steps from the minimum, which must therefore be 1+4n too.
                io.Int.Input(
                    "length",
                    default=0,
                    min=1 - STRIDE,
                    max=4097,
                    step=STRIDE,
                    tooltip="Frames: 1+4n, such as 81. 0 or less is the model's own.",
                ),
                io.Int.Input("batch_size", default=1, min=1, max=64, tooltip="Videos to make, each saved by itself."),
                io.Autogrow.Input(
                    "references",
                    template=io.Autogrow.TemplatePrefix(socket, prefix="reference", min=0, max=MAX_REFERENCES),
                    optional=True,
                    tooltip="Up to 16; 8 for Bernini; 4 for Phantom and SkyReels. Quality falls near 12.",
                ),
                io.Image.Input(
                    "start_frames",
                    optional=True,
                    tooltip="1+4n frames that the video begins with: 1 starts a shot, and 5 continue one.",
                ),
                io.String.Input(
                    "strengths",
                    default="",
                    optional=True,
                    tooltip='How much each socket matters, from reference0 on, such as "1, 2, 0.5". '
                    "Try 0.25 to 4. Empty is all 1.",
                ),
            ],
            outputs=[
                io.Conditioning.Output(display_name="positive", tooltip="The prompt with the references."),
                io.Conditioning.Output(display_name="negative", tooltip="The negative prompt with the references."),
                io.Latent.Output(display_name="latent", tooltip="The empty video, or several.", is_output_list=True),
                io.Image.Output(display_name="sheet", tooltip="What the model sees, numbered. Dark is masked out."),
                io.Float.Output(display_name="fps", tooltip="The model's frame rate, for Create Video."),
            ],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        positive: Conditioning,
        negative: Conditioning,
        vae: Any,
        width: int,
        height: int,
        length: int,
        batch_size: int,
        references: Mapping[str, Tensor | None] | None = None,
        start_frames: Tensor | None = None,
        strengths: str = "",
        **strays: Any,
    ) -> io.NodeOutput:
        family = patch.family_of(model)
        own = family.settings
        width, height, length = width or own.width, height or own.height, length if length > 0 else own.length
        shape = latent_shape(width, height, length, batch_size)
        latents.check_vae(vae, allow_codec=not patch.reads_umt5(model))
        gathered = pictures.gather(_sockets(references, strays), strengths, family)
        notes: list[str] = []
        if prepare := model.get_attachment(patch.PREPARE):
            gathered, notes = prepare(gathered, positive, negative, vae, shape)

        encoder = ReferenceEncoder(vae, family, gathered, start_frames)
        encoder.check_start_frames(shape, patch.file_of(model))
        encoded, seen = encoder.encode(shape)
        cond = ReferenceCond(encoded, partial(encoder.at_size, full=shape))
        notes = [f"{width}x{height}, {length} frames at {own.fps} fps.", *notes]
        tell(notes)
        return io.NodeOutput(
            attach(positive, cond),
            attach(negative, cond),
            encoder.latents(shape, batch_size),
            seen[None],
            float(own.fps),
            ui=shown(seen, [*encoder.captions, *notes]),
        )


def _sockets(references: Mapping[str, Tensor | None] | None, strays: Mapping[str, Any]) -> dict[str, Tensor | None]:
    """Every socket, with None where nothing arrives."""
    if isinstance(references, Tensor):
        raise SaberError(f"references is a group of sockets. Connect the picture to references.{SOCKETS[0]}.")
    if strays:
        raise SaberError(
            f"there is no input named {', '.join(strays)}. The sockets are references.{SOCKETS[0]} to "
            f"references.{SOCKETS[-1]}: the limit is {MAX_REFERENCES} references."
        )
    wired = references or {}
    return {name: wired.get(name) for name in SOCKETS}
