"""SAM ViT-B from the Hugging Face hub."""

from pathlib import Path

from ..errors import SaberError

REPOSITORY = "facebook/sam-vit-base"
# The name that the demo workflows expect in models/sams.
FILE_NAME = "sam_vit_b.safetensors"
URL = f"https://huggingface.co/{REPOSITORY}/resolve/main/model.safetensors"


def download_sam() -> Path:
    """The weights in the hub's own cache, downloaded (375 MB) if they are not there yet."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(REPOSITORY, "model.safetensors")
    if isinstance(cached, str):
        return Path(cached)
    try:
        return Path(hf_hub_download(REPOSITORY, "model.safetensors"))
    except OSError as error:
        raise SaberError(f"Could not download SAM from {URL}. Check the connection and try again. {error}") from error
