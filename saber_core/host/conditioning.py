"""References on their way from Encode References to the sampler, inside ordinary CONDITIONING."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from ..errors import SaberError
from ..model.geometry import LatentShape
from ..model.inputs import EncodedReferences

KEY = "saber_references"
UNPATCHED = (
    "model is not set up for references, and would ignore them. Load it with Load Saber Model, or pass it through "
    "Use Model as Saber, and connect that model to both Encode References and the sampler."
)

Conditioning = list[list[Any]]


@dataclass(frozen=True)
class ReferenceCond:
    """Sits in `model_conds`. A patched model unpacks it; any other calls `process_cond`, and so cannot ignore it."""

    references: EncodedReferences
    at_size: Callable[[LatentShape], EncodedReferences] | None = None
    """The same references for a video of another size."""

    def process_cond(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise SaberError(UNPATCHED)


def attach(conditioning: Conditioning, cond: ReferenceCond) -> Conditioning:
    """A copy that carries `cond`. The original may be in the host's cache, and is left as it is."""
    return [
        [text, {**extras, "model_conds": {**extras.get("model_conds", {}), KEY: cond}}] for text, extras in conditioning
    ]


def resized(conditioning: Conditioning, shape: LatentShape) -> Conditioning:
    """A copy whose references suit a video of that shape."""
    entries = []
    for entry in conditioning:
        cond = entry[1].get("model_conds", {}).get(KEY)
        entries += attach([entry], replace(cond, references=cond.at_size(shape))) if cond else [entry]
    return entries


def carried_by(entry: Mapping[str, Any]) -> EncodedReferences | None:
    cond = entry.get("model_conds", {}).get(KEY)
    return cond and cond.references


def first_carried(entries: Iterable[Mapping[str, Any]]) -> EncodedReferences | None:
    return next(filter(None, map(carried_by, entries)), None)
