"""A row's seeds, and the `{red|blue}` choices that a seed makes."""

import re
from collections.abc import Sequence

from ..tables import Row

MAX_TAKES = 1000
CHOICE = re.compile(r"(?<!\\)\{([^{}|]*\|[^{}]*)\}")
DEEPEST = 10


def seeds_of(row: Row) -> Sequence[int | None]:
    """Seeds that are typed win over a count of takes, so that choosing a take is typing its seed."""
    text = ",".join(row.values("seed"))
    if not text:
        return _counted(row)
    seeds: list[int] = []
    for part in filter(None, re.split(r"\s*[,;]\s*", text)):
        span = re.fullmatch(r"(\d{1,20})(?:\.00?|\s*[-\u2013]\s*(\d{1,20}))?", part)
        # These may be one number, with a thousands separator or a decimal comma.
        if not span or re.fullmatch(r"\d{1,3},\d{3}|\d+,00", text) or int(span[1]) > int(span[2] or span[1]):
            raise row.error(f"seed is {text!r}. Write plain digits: 7, or 1, 2, 3 or 4-8 for several takes.")
        if len(seeds) + int(span[2] or span[1]) - int(span[1]) >= MAX_TAKES:
            raise row.error(f"seed is {text!r:.80}, which is over the limit of {MAX_TAKES} takes.")
        seeds += range(int(span[1]), int(span[2] or span[1]) + 1)
    return list(dict.fromkeys(seeds)) or _counted(row)


def chosen(text: str, seed: int | None) -> str:
    """Seeds in a row go through every combination, as an odometer does. Seed 1, or none, takes each first option."""
    turns = 0 if seed is None else seed - 1

    def choose(choice: re.Match[str]) -> str:
        nonlocal turns
        options = choice[1].split("|")
        turns, index = divmod(turns, len(options))
        return options[index]

    for _ in range(DEEPEST):
        text = CHOICE.sub(choose, text)
    return re.sub(r"\\([{}])", r"\1", text)


def _counted(row: Row) -> Sequence[int | None]:
    if (takes := row.integer("takes")) is None:
        return [None]
    if not 1 <= takes <= MAX_TAKES:
        raise row.error(f"takes is {takes}. Write a count from 1 to {MAX_TAKES}, or hide the row to skip it.")
    return range(1, takes + 1)
