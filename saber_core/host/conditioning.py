"""References on their way from Encode References to the sampler, inside ordinary CONDITIONING."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import comfy.model_management
import comfy.utils
import torch
from torch import Tensor

from ..errors import SaberError
from ..model.family import Family
from ..model.geometry import LATENT_CHANNELS, LatentShape
from ..model.inputs import EncodedReferences, latent_mask, needs_grey_video
from ..references.fit import subject_of
from .latents import encode_stills, grey_video

KEY = "saber_references"
UNPATCHED = (
    "model is not set up for references, and would ignore them. Load it with Load Saber Model, or pass it through "
    "Use Model as Saber, and connect that model to both Encode References and the sampler."
)

Conditioning = list[list[Any]]


@dataclass(frozen=True)
class Parcel:
    """Sits in `model_conds`. A patched model unpacks it; any other calls `process_cond`, and so cannot ignore it."""

    references: EncodedReferences

    def process_cond(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise SaberError(UNPATCHED)


def encode(vae: Any, family: Family, fitted: Tensor, shape: LatentShape) -> EncodedReferences:
    """`fitted` is `[K, H, W, 4]`, at the video's size and with the family's fill."""
    progress = comfy.utils.ProgressBar(2)
    z_ref = encode_stills(vae, fitted[..., :3])
    progress.update(1)
    z_zero = grey_video(vae, shape) if needs_grey_video(family) else None
    progress.update(1)
    cells = latent_mask(torch.stack([subject_of(picture) for picture in fitted]))
    return EncodedReferences.build(family, shape, z_ref, cells, z_zero)


def empty_latent(shape: LatentShape, batch_size: int) -> dict[str, Tensor]:
    device = comfy.model_management.intermediate_device()
    return {"samples": torch.zeros((batch_size, LATENT_CHANNELS, *shape), device=device)}


def attach(conditioning: Conditioning, references: EncodedReferences) -> Conditioning:
    """A copy that carries `references`. The original may be in the host's cache, and is left as it is."""
    parcel = Parcel(references)
    return [
        [text, {**extras, "model_conds": {**extras.get("model_conds", {}), KEY: parcel}}]
        for text, extras in conditioning
    ]


def carried_by(entry: Mapping[str, Any]) -> EncodedReferences | None:
    parcel = entry.get("model_conds", {}).get(KEY)
    return parcel and parcel.references


def first_carried(entries: Iterable[Mapping[str, Any]]) -> EncodedReferences | None:
    return next(filter(None, map(carried_by, entries)), None)
