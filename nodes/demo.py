"""The one node that knows the demo."""

from comfy_api.latest import io

from ..saber_core.demo import assets, loader
from .common import CATEGORY, model_output

BUNDLED_WEIGHTS = {"SaberLoadDemo": assets.MODEL}


class SaberLoadDemo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SaberLoadDemo",
            display_name="Load Saber Demo",
            category=CATEGORY,
            description="A miniature trained by this pack on procedural clips, for 192x192 and 17 frames. "
            "It shows the method at work, and is not the paper's model.",
            outputs=[
                model_output(),
                io.Clip.Output(tooltip="Reads subjects, colours, places, a motion and a background."),
                io.Vae.Output(tooltip="The demo's own codec. It does not fit other Wan models."),
            ],
        )

    @classmethod
    def execute(cls) -> io.NodeOutput:
        return io.NodeOutput(loader.load_model(), loader.load_text_encoder(), loader.load_vae())
