"""Nodes that turn references and prompts into a video latent."""

from collections.abc import Mapping
from typing import Any

import comfy.samplers
from comfy_api.latest import io
from torch import Tensor

from ..saber_core.demo import loader as demo
from ..saber_core.errors import SaberError
from ..saber_core.host import conditioning, latents, patch, pictures, sampler
from ..saber_core.host.conditioning import Conditioning
from ..saber_core.model.family import MAX_REFERENCES
from ..saber_core.model.geometry import STRIDE, latent_shape
from ..saber_core.sampling.schedule import STEP_SHARES, steps_to_take
from .common import CATEGORY, canvas_inputs, shown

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
            inputs=[
                io.Model.Input("model", tooltip="From Load Saber Model, Use Model as Saber or Load Saber Demo."),
                io.Conditioning.Input("positive", tooltip="A prompt that describes every reference."),
                io.Conditioning.Input("negative", tooltip="What to avoid. It sees the same references."),
                io.Vae.Input("vae", tooltip="The Wan 2.1 VAE, or the demo's own for the demo."),
                *canvas_inputs(),
                io.Int.Input("length", default=81, min=1, max=4097, step=STRIDE, tooltip="Frames: 1+4n, such as 81."),
                io.Int.Input("batch_size", default=1, min=1, max=64, tooltip="Videos to make from these references."),
                io.Autogrow.Input(
                    "references",
                    template=io.Autogrow.TemplatePrefix(socket, prefix="reference", min=0, max=MAX_REFERENCES),
                    optional=True,
                    tooltip="Up to 16, or 4 for Phantom. Quality falls near 12.",
                ),
            ],
            outputs=[
                io.Conditioning.Output(display_name="positive", tooltip="The prompt with the references."),
                io.Conditioning.Output(display_name="negative", tooltip="The negative prompt with the references."),
                io.Latent.Output(display_name="latent", tooltip="The empty video. It holds no reference frame."),
                io.Image.Output(display_name="sheet", tooltip="What the model sees, numbered. Dark is masked out."),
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
        **strays: Any,
    ) -> io.NodeOutput:
        if isinstance(references, Tensor):
            raise SaberError(f"references is a group of sockets. Connect the picture to references.{SOCKETS[0]}.")
        if strays:
            raise SaberError(
                f"there is no input named {', '.join(strays)}. The sockets are references.{SOCKETS[0]} to "
                f"references.{SOCKETS[-1]}: the limit is {MAX_REFERENCES} references, and quality falls near 12, "
                "and above 4 for Phantom."
            )
        family, shape = patch.family_of(model), latent_shape(width, height, length)
        latents.check_vae(vae)
        demo.check_pairing(model, vae)
        connected = {name: batch for name in SOCKETS if (batch := (references or {}).get(name)) is not None}
        fitted, captions = pictures.fit_sockets(connected, family, width, height)
        encoded = conditioning.encode(vae, family, fitted, shape)
        seen = pictures.as_the_model_sees(fitted, family, captions)
        return io.NodeOutput(
            conditioning.attach(positive, encoded),
            conditioning.attach(negative, encoded),
            conditioning.empty_latent(shape, batch_size),
            seen[None],
            ui=shown(seen, captions),
        )


def scale_input(name: str, default: float, tooltip: str, least: float = 0.0) -> io.Input:
    return io.Float.Input(name, default=default, min=least, max=100.0, step=0.1, round=0.01, tooltip=tooltip)


class SaberSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SaberSampler",
            display_name="Saber R2V Sampler",
            category=CATEGORY,
            description="Samples a video of the references, with separate guidance for the prompt and for them.",
            inputs=[
                io.Model.Input("model", tooltip="The model that Encode References was given. LoRAs may be added."),
                io.Conditioning.Input("positive", tooltip="From Encode References."),
                io.Conditioning.Input("negative", tooltip="From Encode References."),
                io.Latent.Input("latent_image", tooltip="From Encode References, or an encoded video of that size."),
                io.Int.Input(
                    "seed",
                    default=0,
                    min=0,
                    max=2**64 - 1,
                    control_after_generate=True,
                    tooltip="The same seed and inputs give the same video.",
                ),
                io.Int.Input("steps", default=50, min=1, max=1000, tooltip="The paper uses 50."),
                scale_input("cfg", 5.0, "How hard to follow the prompt: 5 for Saber, 7.5 for Phantom."),
                scale_input(
                    "reference_cfg",
                    1.0,
                    "How hard to follow the references: 1 for Saber, 5 for Phantom. "
                    "Any value but 1 or cfg's own costs a third model pass each step.",
                ),
                scale_input("shift", 5.0, "Higher spends more steps on layout and motion. Wan uses 5.", least=0.1),
                io.Combo.Input(
                    "sampler_name", options=comfy.samplers.SAMPLER_NAMES, default="uni_pc", tooltip="Wan uses uni_pc."
                ),
                io.Combo.Input(
                    "scheduler", options=comfy.samplers.SCHEDULER_NAMES, default="simple", tooltip="Wan uses simple."
                ),
                io.Float.Input(
                    "denoise", default=1.0, min=0.0, max=1.0, step=0.01, tooltip="Below 1 keeps part of latent_image."
                ),
                io.Combo.Input(
                    "speed",
                    options=list(STEP_SHARES),
                    tooltip="fast takes 2.5x fewer steps, but at least 12. Its quality is measured on the demo only.",
                ),
            ],
            outputs=[io.Latent.Output(tooltip="Video frames only, ready for VAE Decode.")],
        )

    @classmethod
    def execute(
        cls,
        model: Any,
        positive: Conditioning,
        negative: Conditioning,
        latent_image: dict[str, Any],
        speed: str,
        steps: int,
        **settings: Any,
    ) -> io.NodeOutput:
        steps = steps_to_take(steps, speed)
        return io.NodeOutput(sampler.sample(model, positive, negative, latent_image, steps=steps, **settings))
