"""The node that puts references into the prompts."""

from functools import partial
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..saber_core.files import digest
from ..saber_core.host import latents, patch, prompting
from ..saber_core.host.conditioning import Conditioning, ReferenceCond, attach
from ..saber_core.host.encoding import ReferenceEncoder
from ..saber_core.host.wiring import tell
from ..saber_core.model.geometry import STRIDE, latent_shape
from ..saber_core.references.mentions import Prompts, characters_in
from .common import CATEGORY, MODEL_ALIASES, PictureGroup, picture_group, read_group, shown, side_input

PROMPT_HINT = "Type @ for a saved character, or @0 after the words for reference0."
"""web/mentions.js knows the prompt's box by this."""


def prompt_input(name: str, placeholder: str, tooltip: str) -> io.Input:
    return io.String.Input(
        name, default="", optional=True, multiline=True, dynamic_prompts=True, placeholder=placeholder, tooltip=tooltip
    )


class SaberEncodeReferences(io.ComfyNode):
    # Shows the sheet also when the node is cached. The schema argument for this is missing from older hosts.
    HAS_INTERMEDIATE_OUTPUT = True

    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SaberEncodeReferences",
            display_name="Encode References",
            category=CATEGORY,
            description="Encodes the prompt with the references and the characters that it mentions, and makes the "
            "empty video.",
            search_aliases=MODEL_ALIASES,
            inputs=[
                io.Model.Input("model", tooltip="From Load Saber Model, Use Model as Saber or Load Saber Demo."),
                io.Conditioning.Input(
                    "positive", optional=True, tooltip="A prompt encoded elsewhere, in place of clip."
                ),
                io.Conditioning.Input("negative", optional=True, tooltip="What to avoid, to go with positive."),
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
                picture_group(
                    "references",
                    "reference",
                    "Any size. RGBA is a subject, RGB a scene, a batch several.",
                    "Up to 16; 8 for Bernini; 4 for Phantom and SkyReels. Quality falls near 12.",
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
                io.Clip.Input("clip", optional=True, tooltip="The text encoder for prompt and negative_prompt."),
                prompt_input("prompt", PROMPT_HINT, 'Such as "@robot drinks from a red cup @0". It needs clip.'),
                prompt_input("negative_prompt", "negative prompt", "What to avoid. Empty is the model's own."),
            ],
            outputs=[
                # One of each for every latent, so that the host pairs them rightly when this node runs over a list.
                io.Conditioning.Output(
                    display_name="positive", tooltip="The prompt with the references.", is_output_list=True
                ),
                io.Conditioning.Output(
                    display_name="negative", tooltip="The negative prompt with the references.", is_output_list=True
                ),
                io.Latent.Output(display_name="latent", tooltip="The empty video, or several.", is_output_list=True),
                io.Image.Output(display_name="sheet", tooltip="What the model sees. Dark is masked out."),
                io.Float.Output(display_name="fps", tooltip="The model's frame rate, for Create Video."),
                io.String.Output(display_name="prompt", tooltip="The text that was encoded, if clip is connected."),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, prompt: str | None = "", negative_prompt: str | None = "", **others: Any) -> Any:
        """A text from another node is None here, and may mention anyone."""
        if prompt is None or negative_prompt is None:
            return digest(prompting.input_cast().stamp())
        return digest(prompting.input_cast().stamp(characters_in(f"{prompt} {negative_prompt}")))

    @classmethod
    def execute(
        cls,
        model: Any,
        vae: Any,
        width: int,
        height: int,
        length: int,
        batch_size: int,
        positive: Conditioning | None = None,
        negative: Conditioning | None = None,
        references: PictureGroup = None,
        start_frames: Tensor | None = None,
        strengths: str = "",
        clip: Any = None,
        prompt: str = "",
        negative_prompt: str = "",
        **strays: Any,
    ) -> io.NodeOutput:
        family = patch.family_of(model)
        own = family.settings
        width, height, length = width or own.width, height or own.height, length if length > 0 else own.length
        shape = latent_shape(width, height, length, batch_size)
        latents.check_vae(vae, allow_codec=not patch.reads_umt5(model))
        sockets = read_group("references", "reference", references, strays)
        typed = Prompts(prompt, negative_prompt)
        prompted = prompting.prompted(clip, typed, (positive, negative), sockets, strengths, family)

        gathered, notes = prompted.references, prompted.notes
        if prepare := model.get_attachment(patch.PREPARE):
            gathered, more = prepare(gathered, prompted.positive, prompted.negative, vae, shape)
            notes = [*notes, *more]
        encoder = ReferenceEncoder(vae, family, gathered, start_frames)
        encoder.check_start_frames(shape, patch.file_of(model))
        encoded, seen, places = encoder.encode(shape)
        cond = ReferenceCond(encoded, partial(encoder.at_size, full=shape))
        told = [f"{width}x{height}, {length} frames at {own.fps} fps."]
        told += [f"Prompt: {prompted.text}", *notes] if prompted.text else notes
        tell(told)
        return io.NodeOutput(
            [attach(prompted.positive, cond)] * batch_size,
            [attach(prompted.negative, cond)] * batch_size,
            encoder.latents(shape, batch_size),
            seen[None],
            float(own.fps),
            prompted.text,
            ui=shown(seen, [*encoder.captions, *told]) | {"saber_notes": notes, "saber_places": places},
        )
