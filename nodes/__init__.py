"""Node schemas. Ids, input names and output order are public: saved workflows and API clients hold them."""

from comfy_api.latest import ComfyExtension, io

from ..saber_core.errors import SaberError
from ..saber_core.host.routes import add_routes
from ..saber_core.host.samples import install_samples
from ..saber_core.host.segmenter import register_folder
from .cast import SaberSaveCharacter
from .demo import BUNDLED_WEIGHTS, SaberLoadDemo
from .encoding import SaberEncodeReferences
from .loaders import SaberLoadModel, SaberLoadSAM, SaberPatchModel
from .references import SaberLoadReference, SaberPadReference, SaberSegmentReference
from .sampling import SaberSampler


class SaberExtension(ComfyExtension):
    async def on_load(self) -> None:
        # The UI shows an error's module before its message, and a pack's module is its whole install path.
        SaberError.__module__ = "builtins"
        register_folder()
        install_samples()
        add_routes(BUNDLED_WEIGHTS)

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [
            SaberLoadModel,
            SaberPatchModel,
            SaberLoadDemo,
            SaberLoadSAM,
            SaberLoadReference,
            SaberSegmentReference,
            SaberPadReference,
            SaberSaveCharacter,
            SaberEncodeReferences,
            SaberSampler,
        ]
