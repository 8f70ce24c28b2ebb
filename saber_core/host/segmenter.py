"""Run SAM, or the host's background-removal model, under ComfyUI's memory management."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import comfy.model_management
import comfy.model_patcher
import comfy.utils
import folder_paths
import torch
from comfy.model_management import throw_exception_if_processing_interrupted as check_cancel
from torch import Tensor

from ..errors import SaberError
from ..files import digest
from ..model.family import MAX_REFERENCES
from ..recent import Recent
from ..references.cutout import Segmenter
from ..references.edits import Outliner
from ..requirements import importing

# segment_anything and SciPy are imported where they are used, to keep them out of ComfyUI's start.
if TYPE_CHECKING:
    from segment_anything.modeling import Sam

FOLDER = "sams"
WORKING_MEMORY = 2**30  # float32 activations of ViT-H, with room to spare


class BackgroundRemover(Protocol):
    """What the host's Load Background Removal Model outputs."""

    def encode_image(self, image: Tensor) -> Tensor:
        """`[B, H, W, 3]` to `[B, H, W]` in 0..1, where 1 is the subject."""


class SamSegmenter:
    """A loaded SAM. It remembers its latest embeddings, so that new hints on the same picture need only the decoder."""

    def __init__(self, sam: "Sam") -> None:
        self.sam = sam
        self.patcher = comfy.model_patcher.ModelPatcher(
            torch.nn.ModuleList([sam]),  # the patcher assigns to `device`, which is read-only on Sam itself
            load_device=comfy.model_management.get_torch_device(),
            offload_device=comfy.model_management.unet_offload_device(),
        )
        for block in sam.image_encoder.blocks:  # an embedding is too long a wait on a CPU
            block.register_forward_pre_hook(lambda *_: check_cancel())
        self.embeddings: Recent[Tensor] = Recent(MAX_REFERENCES)  # 4 MB each

    def outliner(self, image: Tensor) -> Outliner:
        """For `[H, W, 3]`."""
        from ..references.sam.embedded import EmbeddedPicture, embed, to_sam_size
        from ..references.sam.outliner import SamOutliner

        pixels = to_sam_size(image).cpu()
        # SAM's plain torch layers cannot fetch offloaded weights, so it is loaded whole.
        comfy.model_management.load_models_gpu([self.patcher], memory_required=WORKING_MEMORY, force_full_load=True)
        key = pixels.shape, digest(pixels.numpy().tobytes())
        embedding = self.embeddings.get(key, lambda: embed(self.sam, pixels).cpu())
        return SamOutliner(EmbeddedPicture(self.sam, pixels, embedding, check_cancel), *image.shape[:2])


def segmenter_of(sam: SamSegmenter | None, remover: BackgroundRemover | None) -> Segmenter:
    return Segmenter(None if remover is None else partial(_matte, remover), None if sam is None else sam.outliner)


def _matte(remover: BackgroundRemover, image: Tensor) -> Tensor:
    return remover.encode_image(image[None])[0].cpu().float()


def register_folder() -> None:
    """Make models/sams a model folder, keeping what other packs and extra_model_paths.yaml put under that name."""
    ours = folder_paths.supported_pt_extensions
    paths, extensions = folder_paths.folder_names_and_paths.get(FOLDER, ([], ours))
    # No extensions at all means that every file is listed.
    folder_paths.folder_names_and_paths[FOLDER] = paths, {*extensions, *ours} if extensions else set()
    folder_paths.add_model_folder_path(FOLDER, str(Path(folder_paths.models_dir) / FOLDER))


def load_sam(path: str | Path) -> SamSegmenter:
    """Load SAM ViT-B, L or H from its original .pth or from the hub's safetensors."""
    with importing("segment-anything"):
        from ..references.sam.weights import build_sam

    name = Path(path).name
    try:
        weights = comfy.utils.load_torch_file(str(path), safe_load=True)
    except Exception as error:  # torch, pickle, zipfile and safetensors each have their own
        raise SaberError(f"sam_name: {name} is incomplete or is not a weights file. Download it again.") from error
    try:
        return SamSegmenter(build_sam(weights))
    except SaberError as error:
        raise SaberError(
            f"sam_name: {name} is not SAM ViT-B, ViT-L or ViT-H: {error}. Choose one of those, such as "
            "model.safetensors from facebook/sam-vit-base. SAM 2, SAM 3, SAM-HQ and MobileSAM are other models."
        ) from None
