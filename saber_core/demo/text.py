"""The demo's text encoder. It has no weights: it gives one token for each statement of a prompt."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .assets import TEXT_ENCODER
from .grammar import Prompt, parse
from .stage import MAX_SUBJECTS

FEATURES = TEXT_ENCODER.read_text(encoding="utf-8").splitlines()
TOKENS = MAX_SUBJECTS + 3
DIM = 32
PROMPT = "saber_demo_prompt"
"""Where a conditioning holds the prompt as it was read."""
GAIN = 4.0
"""Gives a token of one or two features about the length that a dense unit-variance one would have."""


def embed(prompt: Prompt) -> Tensor:
    """`[TOKENS, DIM]`. A subject's colour and place share its token, which is what binds them."""
    statements = [("subject", mention.colour, f"at {mention.place}") for mention in prompt.subjects]
    rest = [(prompt.motion,), (prompt.background,), (f"{len(prompt.subjects)} in all",)]
    tokens = [[0.0] * DIM for _ in range(TOKENS)]
    for token, statement in zip(tokens, [*rest, *statements], strict=False):
        for feature in statement:
            if feature in FEATURES:
                token[FEATURES.index(feature)] = GAIN
    return torch.tensor(tokens)


class TextEncoder:
    """As much of the host's CLIP as CLIP Text Encode calls."""

    def __init__(self, show: Callable[[str], None] | None = None) -> None:
        """`show` is told what could not be used. In a graph, Encode References says that."""
        self.show = show

    def tokenize(self, prompt: str, **options: Any) -> Prompt:
        read = parse(prompt)
        if self.show and (unused := read.ignored + read.problems):
            self.show(f"Ignored in the caption {prompt!r:.60}: {'; '.join(unused)}.")
        return read

    def encode_from_tokens_scheduled(self, prompt: Prompt, **options: Any) -> list[list[Any]]:
        return [[embed(prompt)[None], {"pooled_output": None, PROMPT: prompt}]]
