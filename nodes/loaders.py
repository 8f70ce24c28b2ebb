"""Nodes that load or adapt weights."""

from pathlib import Path
from typing import Any

import folder_paths
from comfy_api.latest import io

from ..saber_core.host import loading, segmenter
from ..saber_core.host.wiring import tell
from ..saber_core.model.family import FAMILIES
from .common import CATEGORY, MODEL_ALIASES, Remover, Segmenter, model_output

NO_ADAPTER = "none"


def family_input() -> io.Input:
    return io.Combo.Input(
        "family",
        options=["auto", *FAMILIES],
        tooltip="auto reads the metadata that `saber train` writes, or else the file's name, and says what it chose.",
    )


def ignore_name_input() -> io.Input:
    return io.Boolean.Input(
        "ignore_name", default=False, optional=True, tooltip="Insists on family, whatever the file is called."
    )


class SaberLoadModel(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SaberLoadModel",
            display_name="Load Saber Model",
            category=CATEGORY,
            description="Loads reference-to-video weights: Bernini-R, RefAlign, SkyReels-V3, Phantom, or your own "
            "from `saber train`.",
            search_aliases=MODEL_ALIASES,
            inputs=[
                io.Combo.Input(
                    "model_name",
                    options=folder_paths.get_filename_list("diffusion_models"),
                    tooltip="A file in models/diffusion_models.",
                ),
                family_input(),
                io.Combo.Input(
                    "adapter_name",
                    options=[NO_ADAPTER, *folder_paths.get_filename_list("loras")],
                    tooltip="An adapter from `saber train`, in models/loras. It needs the base it was trained on.",
                ),
                io.Combo.Input(
                    "weight_dtype",
                    options=["default", "fp8_e4m3fn", "fp8_e4m3fn_fast", "fp8_e5m2"],
                    tooltip="As in Load Diffusion Model: fp8 halves the weights' memory.",
                ),
                ignore_name_input(),
            ],
            outputs=[model_output()],
        )

    @classmethod
    def fingerprint_inputs(cls, model_name: str | None, adapter_name: str | None, **others: Any) -> Any:
        """A checkpoint that is replaced under its name is loaded again."""
        named = (loading.FOLDER, model_name), ("loras", adapter_name)
        paths = [folder_paths.get_full_path(folder, name) for folder, name in named if name]
        return [Path(path).stat().st_mtime_ns for path in paths if path]

    @classmethod
    def execute(
        cls, model_name: str, family: str, adapter_name: str, weight_dtype: str, ignore_name: bool = False
    ) -> io.NodeOutput:
        adapter = None if adapter_name == NO_ADAPTER else adapter_name
        model, said = loading.load_model(model_name, family, adapter, weight_dtype, ignore_name)
        return io.NodeOutput(model, ui=tell([said]))


class SaberPatchModel(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SaberPatchModel",
            display_name="Use Model as Saber",
            category=CATEGORY,
            description="Makes a MODEL from any loader, GGUF included, read the references from Encode References.",
            search_aliases=MODEL_ALIASES,
            inputs=[
                io.Model.Input("model", tooltip="Reference weights, from any loader."),
                family_input(),
                ignore_name_input(),
            ],
            outputs=[model_output()],
        )

    @classmethod
    def execute(cls, model: Any, family: str, ignore_name: bool = False) -> io.NodeOutput:
        model, said = loading.patch_loaded_model(model, family, ignore_name)
        return io.NodeOutput(model, ui=tell([said]))


class SaberLoadSAM(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="SaberLoadSAM",
            display_name="Load SAM",
            category=CATEGORY,
            description="Loads Segment Anything (ViT-B, L or H) for Segment Reference.",
            search_aliases=["segment anything", "cut out"],
            inputs=[
                io.Combo.Input(
                    "sam_name",
                    options=folder_paths.get_filename_list(segmenter.FOLDER),
                    tooltip="A file in models/sams: the original .pth, or the hub's safetensors.",
                ),
                Remover.Input(
                    "first_try",
                    optional=True,
                    tooltip="Load Background Removal Model. It finds the subject, and SAM follows your clicks.",
                ),
            ],
            outputs=[Segmenter.Output(display_name="segmenter", tooltip="For Segment Reference.")],
        )

    @classmethod
    def execute(cls, sam_name: str, first_try: Any = None) -> io.NodeOutput:
        sam = segmenter.load_sam(folder_paths.get_full_path_or_raise(segmenter.FOLDER, sam_name))
        return io.NodeOutput(segmenter.segmenter_of(sam, first_try))
