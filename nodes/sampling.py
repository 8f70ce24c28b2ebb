"""The sampler."""

from dataclasses import replace
from typing import Any

import comfy.samplers
from comfy_api.latest import io

from ..saber_core.host import patch, sampler
from ..saber_core.host.conditioning import Conditioning
from ..saber_core.host.wiring import tell
from ..saber_core.sampling.schedule import STEP_SHARES
from .common import CATEGORY, MODEL_ALIASES


def scale_input(name: str, own: float, tooltip: str) -> io.Input:
    tooltip = f"{tooltip} {own:g} is the model's own."
    return io.Float.Input(name, default=own, min=own, max=100.0, step=0.1, round=0.01, tooltip=tooltip)


class SaberSampler(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SaberSampler",
            display_name="Saber R2V Sampler",
            category=CATEGORY,
            description="Samples a video of the references, with separate guidance for the prompt and for them.",
            search_aliases=MODEL_ALIASES,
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
                io.Int.Input("steps", default=0, min=0, max=1000, tooltip="0 is the model's own."),
                scale_input("cfg", -1.0, "How hard to follow the prompt."),
                scale_input("reference_cfg", -1.0, "How hard to follow the references. Left at -1, it is 1 if cfg is."),
                scale_input("shift", 0.0, "Higher spends more steps on layout and motion."),
                io.Combo.Input(
                    "sampler_name", options=["auto", *comfy.samplers.SAMPLER_NAMES], tooltip="auto is the model's own."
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
                    tooltip="fast takes 2.5x fewer steps, but at least 12. draft takes the noisiest steps at half "
                    "size. Their quality is measured on the demo only.",
                ),
                io.Model.Input("low_noise_model", optional=True, tooltip="Bernini 14B's second expert."),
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
        seed: int,
        steps: int,
        cfg: float,
        reference_cfg: float,
        shift: float,
        sampler_name: str,
        scheduler: str,
        denoise: float,
        speed: str,
        low_noise_model: Any = None,
    ) -> io.NodeOutput:
        own = patch.family_of(model).settings
        settings = replace(
            own,
            steps=steps or own.steps,
            cfg=cfg if cfg >= 0 else own.cfg,
            reference_cfg=reference_cfg if reference_cfg >= 0 else own.reference_cfg,
            shift=shift or own.shift,
            sampler_name=own.sampler_name if sampler_name == "auto" else sampler_name,
        )
        run = sampler.Run(settings, seed, scheduler, denoise, speed, reference_cfg_is_default=reference_cfg < 0)
        latent, notes = sampler.sample(model, low_noise_model, positive, negative, latent_image, run)
        return io.NodeOutput(
            latent, ui=tell(notes) | {"saber_notes": [sampler.RAN_EXACT] if sampler.RAN_EXACT in notes else []}
        )
