"""Encode References' prompts: typed with mentions and encoded by the host, or wired as conditioning."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import folder_paths
import nodes
from torch import Tensor

from ..errors import SaberError
from ..model.family import Family
from ..references import mentions
from ..references.cast import Cast
from ..references.mentions import Prompts
from .conditioning import Conditioning
from .pictures import Reference, gather


@dataclass(frozen=True)
class Prompted:
    positive: Conditioning
    negative: Conditioning
    references: list[Reference]
    text: str
    """The positive prompt as it was encoded, if that happened here."""
    notes: list[str]


def input_cast() -> Cast:
    return Cast(Path(folder_paths.get_input_directory()))


def prompted(
    clip: Any,
    typed: Prompts,
    wired: tuple[Conditioning | None, Conditioning | None],
    sockets: Sequence[Tensor | None],
    strengths: str,
    family: Family,
) -> Prompted:
    """From the one kind of prompt that is given. With both, one would be ignored in silence."""
    positive, negative = wired
    is_wired = positive is not None or negative is not None
    if is_wired and (clip is not None or typed.positive.strip() or typed.negative.strip()):
        raise SaberError(
            "there are two kinds of prompt. Either connect clip and type prompt, or connect positive and negative "
            "and leave clip, prompt and negative_prompt empty."
        )
    if clip is not None:
        return from_text(clip, typed, sockets, strengths, family)
    if positive is None or negative is None:
        raise SaberError("there is no prompt. Connect clip and type prompt, or connect both positive and negative.")
    notes = [f'The positive prompt must begin with "{family.prompt_prefix}"'] if family.prompt_prefix else []
    return Prompted(positive, negative, gather(sockets, [], strengths, family), "", notes)


def from_text(clip: Any, typed: Prompts, sockets: Sequence[Tensor | None], strengths: str, family: Family) -> Prompted:
    prompts, characters = mentions.with_characters(typed, input_cast(), len(sockets))
    references = gather(sockets, characters, strengths, family)
    picture_sockets = [reference.socket for reference in references]
    texts = mentions.for_model(prompts, picture_sockets, family)
    positive, negative = (nodes.CLIPTextEncode().encode(clip, text)[0] for text in (texts.positive, texts.negative))

    order = mentions.mention_numbers(prompts.positive)
    references = [replace(reference, mention=order.get(reference.socket)) for reference in references]
    notes = []
    for socket in mentions.unmentioned(prompts.positive, picture_sockets, family):
        notes.append(f"The prompt never mentions reference{socket}. Describe it, and put @{socket} after that.")
    return Prompted(positive, negative, references, texts.positive, notes)
