"""The demo's text encoder. It has no weights: it gives one token for each statement of a prompt."""

import torch
from torch import Tensor

from .assets import TEXT_ENCODER
from .grammar import Prompt
from .stage import MAX_SUBJECTS

FEATURES = TEXT_ENCODER.read_text(encoding="utf-8").splitlines()
TOKENS = MAX_SUBJECTS + 3
DIM = 32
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
