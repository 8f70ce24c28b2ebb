"""The demo's text encoder. It has no weights: it reads a small grammar, and gives one token for each statement."""

import re
from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import SaberError
from .assets import TEXT_ENCODER

COLOURS = ("red", "orange", "yellow", "green", "blue", "purple", "pink", "brown", "white", "black")
PLACES = ("left", "middle", "right")
DIRECTIONS = ("left", "right", "up", "down")
MOTIONS = (*DIRECTIONS, "still", "turning", "closer")
BACKGROUNDS = ("grass", "sand", "snow", "water", "night", "studio", "scene")
MAX_SUBJECTS = 3

NOUNS = (
    *("subject", "object", "thing", "toy", "person", "man", "woman", "child", "face", "astronaut", "robot"),
    *("animal", "cat", "dog", "bird", "fish", "bear", "flower", "fruit"),
    *("cup", "mug", "coffee", "bottle", "can", "bag", "hat", "shoe", "ball", "car"),
)
VERBS = ("moving", "moves", "walking", "walks", "running", "runs", "flying", "flies", "sliding", "floating")
FILLERS = (
    *("a", "an", "the", "my", "this", "and", "on", "in", "at", "to", "of", "is", "are"),
    *("around", "standing", "stands", "coming", "comes", "background"),
)
SYNONYMS = {"centre": "middle", "center": "middle", "turns": "turning", "spinning": "turning", "beach": "sand"}
VOCABULARY = {
    "subjects": NOUNS,
    "colours": COLOURS,
    "places": PLACES,
    "motion": (*VERBS, *MOTIONS),
    "backgrounds": BACKGROUNDS,
    "others": (*FILLERS, *SYNONYMS),
}

FEATURES = TEXT_ENCODER.read_text(encoding="utf-8").splitlines()
TOKENS = MAX_SUBJECTS + 3
DIM = 32
GAIN = 4.0
"""Gives a token of one or two features about the length that a dense unit-variance one would have."""


@dataclass
class Mention:
    colour: str | None = None
    place: str | None = None


@dataclass
class Prompt:
    subjects: list[Mention]
    motion: str | None = None
    background: str | None = None


def parse(text: str) -> Prompt:
    """Reads, for instance, "a red cup on the left and a cat on the right, moving up, on snow"."""
    words = [SYNONYMS.get(word, word) for word in re.findall(r"\w+|,", text.lower())]
    _check_known(words)
    prompt, colour, previous = Prompt([]), None, ""
    for word in words:
        if word in COLOURS:
            colour = word
        elif word in NOUNS:
            if previous not in NOUNS:
                prompt.subjects.append(Mention(colour))
            colour = None
        elif word in PLACES and previous not in VERBS and prompt.subjects:
            prompt.subjects[-1].place = word
        elif word in MOTIONS:
            prompt.motion = word
        elif word in BACKGROUNDS:
            prompt.background = word
        # "moving to the left" is a direction, and "a cup of coffee" is one subject.
        if word not in ("to", "the", "of"):
            previous = word
    if len(prompt.subjects) > MAX_SUBJECTS:
        raise SaberError(f"the prompt names {len(prompt.subjects)} subjects. The demo draws at most {MAX_SUBJECTS}.")
    return prompt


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


def _check_known(words: list[str]) -> None:
    known = {",", *(word for group in VOCABULARY.values() for word in group)}
    unknown = list(dict.fromkeys(word for word in words if word not in known))
    if unknown:
        listing = "\n".join(f"{kind}: {' '.join(group)}" for kind, group in VOCABULARY.items())
        raise SaberError(
            f"the demo's text encoder does not know {', '.join(map(repr, unknown[:20]))}. Write a prompt such as "
            f'"a red cup on the left and a cat on the right, moving up, on snow" from these words.\n{listing}'
        )
