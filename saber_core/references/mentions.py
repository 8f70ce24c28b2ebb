"""`@robot` and `@0` in a prompt, in two steps that a job file takes on different machines.

1. `with_characters` gives each character's views the next free sockets: `@robot` becomes `a blue robot @2 @3`.
2. `for_model` turns sockets into what the family calls their pictures: `a blue robot from image1 and image2`.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ..errors import SaberError
from ..files import one_line
from ..model.family import Family
from .cast import NAME, Cast, Character

# An @ inside a word is text. Chinese and Japanese put no space between words, so their letters do not count,
# and their keyboards type a wide @.
_START = r"(?<![^\W\u2e80-\u9fff])[@\uff20]"
MENTION = re.compile(rf"{_START}({NAME})")
SOCKET_RUN = re.compile(rf" ?{_START}\d+(?: @\d+)*")
MAX_PROMPT_LENGTH = 100_000


@dataclass(frozen=True)
class Prompts:
    positive: str
    negative: str


def characters_in(text: str) -> list[str]:
    return [name for name in MENTION.findall(one_line(text)) if not name.isdecimal()]


def sockets_in(text: str) -> list[int]:
    """Each once, in the order in which they are first mentioned."""
    return list(dict.fromkeys(int(name[:9]) for name in MENTION.findall(text) if name.isdecimal()))


def mention_numbers(text: str) -> dict[int, int]:
    """For each socket, which mention is the first to point at it. `a dog @0 @1` is one mention."""
    numbers: dict[int, int] = {}
    for number, run in enumerate(SOCKET_RUN.findall(text)):
        numbers = dict.fromkeys(sockets_in(run), number) | numbers
    return numbers


def without_sockets(text: str) -> str:
    return SOCKET_RUN.sub("", text).strip()


def with_characters(prompts: Prompts, cast: Cast, first_free: int) -> tuple[Prompts, list[Character]]:
    """Also returns the characters whose views go in the sockets from `first_free` on: those of the positive prompt."""
    if max(len(prompts.positive), len(prompts.negative)) > MAX_PROMPT_LENGTH:
        raise SaberError(f"the prompt is over the limit of {MAX_PROMPT_LENGTH:,} characters. Shorten it.")
    positive, negative = one_line(prompts.positive), one_line(prompts.negative)
    _check_sockets([positive, negative], range(first_free))
    for first, second in re.findall(rf"{_START}({NAME}) (?=({NAME}))", positive):
        if cast.has(joined := f"{first}_{second}"):
            raise SaberError(f"@{first} {second} may mean @{joined}. Write that, or put another word after @{first}.")
    found = {name: cast.find(name) for name in dict.fromkeys(characters_in(f"{positive} {negative}"))}
    shown = {found[name].name: found[name] for name in characters_in(positive)}
    sockets: dict[str, range] = {}
    for name, character in shown.items():
        sockets[name] = range(first_free, first_free + len(character.views))
        first_free = sockets[name].stop

    def described(mention: re.Match[str]) -> str:
        if (character := found.get(mention[1])) is None:
            return mention[0]
        views = "".join(f" @{socket}" for socket in sockets.get(character.name, ()))
        # The next character's description must not run on from this one's last socket.
        gap = " " if mention.string.startswith(("@", "\uff20", "-@"), mention.end()) else ""
        return character.description + views + gap

    return Prompts(MENTION.sub(described, positive), MENTION.sub(described, negative)), list(shown.values())


def for_model(prompts: Prompts, picture_sockets: Sequence[int], family: Family) -> Prompts:
    """The texts to encode. `picture_sockets` has the socket of each picture that the model gets, in order."""
    _check_sockets([prompts.positive, prompts.negative], picture_sockets)
    for number in _typed_numbers(f"{prompts.positive} {prompts.negative}", family):
        if number >= len(picture_sockets):
            raise SaberError(
                f"the prompt names {family.picture_name(number)}, but the last picture is "
                f"{family.picture_name(len(picture_sockets) - 1)}. Write @0 for whatever reference0 gets, and so on."
            )
    numbers: dict[int, list[int]] = {}
    for number, socket in enumerate(picture_sockets):
        numbers.setdefault(socket, []).append(number)
    positive, negative = (_named(text, numbers, family) for text in (prompts.positive, prompts.negative))
    opening = "" if family.prompt_prefix in positive else family.prompt_prefix
    return Prompts(opening + positive, negative or family.settings.negative_prompt)


def unmentioned(text: str, picture_sockets: Sequence[int], family: Family) -> list[int]:
    """For a prompt that `for_model` has accepted."""
    typed = [picture_sockets[number] for number in _typed_numbers(text, family)]
    return sorted(set(picture_sockets).difference(sockets_in(text), typed))


def _check_sockets(texts: Sequence[str], filled: Iterable[int]) -> None:
    if empty := sorted(set(sockets_in(" ".join(texts))).difference(filled)):
        raise SaberError(
            f"the prompt mentions @{empty[0]}, but no picture arrives at reference{empty[0]}. The first picture is @0. "
            "Add or unmute a picture, or take the mention out."
        )


def _typed_numbers(text: str, family: Family) -> list[int]:
    """Of the pictures that are called by the family's own word, such as image7."""
    if not family.picture_word:
        return []
    return [int(digits) for digits in re.findall(rf"\b{family.picture_word}(\d{{1,9}})\b", text, re.I | re.ASCII)]


def _named(text: str, numbers: Mapping[int, Sequence[int]], family: Family) -> str:
    if not family.picture_word:
        return without_sockets(text)

    def named(run: re.Match[str]) -> str:
        names = [family.picture_name(number) for socket in sockets_in(run[0]) for number in numbers[socket]]
        return f" from {_listed(names)}"

    return SOCKET_RUN.sub(named, text).strip()


def _listed(names: Sequence[str]) -> str:
    """As Bernini's authors write a list."""
    if len(names) <= 2:
        return " and ".join(names)
    return f"{', '.join(names[:-1])}, and {names[-1]}"
