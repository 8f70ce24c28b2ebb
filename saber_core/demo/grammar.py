"""Reads a prompt as far as the demo can draw it: subjects with a colour and a place, a motion and a background.

Other words are ignored, and listed. A sentence that could be misread is a problem, which stops a positive prompt.
"""

import re
from dataclasses import dataclass, field

from ..errors import SaberError
from .stage import MAX_SUBJECTS, PALETTE

MOTIONS = ("left", "right", "up", "down", "still", "turning", "closer")
BACKGROUNDS = ("grass", "sand", "snow", "water", "night", "studio", "scene")
EXAMPLE = "a red cup on the left and a cat on the right, moving up, on snow"

SYNONYMS = {
    **dict.fromkeys(("centre", "center"), "middle"),
    **dict.fromkeys(("turns", "spinning", "spins", "rotating"), "turning"),
    **{f"{way}ward{s}": way for way in ("left", "right", "up", "down") for s in ("", "s")},
    "beach": "sand",
}
ARTICLE = r"(?:a|an|the|my|our|his|her|their|this|that|one|another)"
COLOUR = f"(?:{'|'.join(PALETTE)})"
PREPOSITION = r"(?:in|on|at|of|with|without|wearing|holding|carrying|under|over|by|for|from|near|behind|against|to)"
VERB = (
    r"(?:(?!(?:thing|ring|king|wing|building|painting)\b)\w+ing"
    r"|moves|walks|runs|flies|slides|goes|stands|comes|is|are)"
)
UNSAID = re.compile(
    r"\b(?:(?:not|no|never)\b.*|(?:facing|looking|pointing)(?: to| towards?)?(?: the)? \w+"
    r"|(?:his|her|its) (?:left|right) \w+"
    r"|(?:sitting|sits|lying|lies|standing|stands|close|upside|picking|picks)[ -](?:up|down))"
)
MOTION = re.compile(
    rf"\b(?:(?!standing|sitting|is|are){VERB} (?:\w+ly )?(?:to|towards?) the (left|right)"
    rf"|(?:{VERB} )?(?<!the )(?<!on )(?<!at )(?<!to )(?<!top )(?<!bottom )"
    rf"({'|'.join(MOTIONS)})(?: a?round)?)\b"
)
SIDE_TO_SIDE = r"(?:from )?(?:the )?\b(?:left|right)[ -]to[ -](?:the )?(left|right)\b"
PLACE = re.compile(
    r"\b(?:(?:standing|sitting) )?(?:on|in|at|to) (?:the )?(left|middle|right)(?: side)?\b|\bthe (left|middle|right)\b"
)
BACKGROUND = re.compile(
    rf"(?:^|\b(?:on|in|at|over|across|through|against) )(?:{ARTICLE} )?(?:{COLOUR} )?({'|'.join(BACKGROUNDS)})"
    rf"(?: background)?(?= *$| {PREPOSITION}\b| {ARTICLE}\b| {VERB}\b|  )"
)
SEVERAL = re.compile(r"^(?:two|three|four|five|several|many|both|[2-9]) ")
FILLERS = re.compile(rf"\b(?:{ARTICLE}|is|are|standing|stands|moving|moves)\b")


@dataclass
class Mention:
    colour: str | None = None
    place: str | None = None


@dataclass
class Prompt:
    subjects: list[Mention]
    motion: str | None = None
    background: str | None = None
    ignored: list[str] = field(default_factory=list, compare=False)
    problems: list[str] = field(default_factory=list)

    def check(self) -> None:
        if self.problems:
            raise SaberError(f'the demo cannot read the prompt: {self.problems[0]}. Write it like "{EXAMPLE}".')


def parse(text: str) -> Prompt:
    words = " ".join(SYNONYMS.get(word, word) for word in re.findall(r"[\w'-]+|[,.;:]", text.lower()))
    words = re.sub(rf"\b({COLOUR})(?: and| ,)? {COLOUR}\b", r"\1", words)
    words = re.sub(rf"\b(?!standing|sitting|is|are)({VERB}) {SIDE_TO_SIDE}", r"\1 \2", words)
    reader = _Reader()
    parts = re.split(r" ?((?:[,.;:] ?)?\band\b|[,.;:]) ?", words)
    for place in range(0, len(parts), 2):
        reader.read(parts[place], _is_listed(parts, place))
    return reader.finished()


def _is_listed(parts: list[str], place: int) -> bool:
    """Whether a clause is an item of a list such as "a cup, robot and dog". `parts` are clauses and joints in turn."""
    if place and parts[place - 1].endswith("and"):
        return True
    for joint in range(place + 1, len(parts), 2):
        if parts[joint].endswith("and"):
            is_next = joint == place + 1 and parts[joint] == "and"
            # In "cinematic, a cup and a robot", the items have articles.
            return is_next or not re.match(rf"{ARTICLE} ", parts[joint + 1])
        if parts[joint] != ",":
            break
    return False


class _Reader:
    def __init__(self) -> None:
        self.prompt = Prompt([])
        self.next_place: str | None = None
        self.describing = False
        """Whether the last subject ended in something that "and" might go on with, as in "a robot in a hat"."""

    def read(self, clause: str, listed: bool) -> None:
        prompt = self.prompt
        prompt.ignored += UNSAID.findall(clause)
        whole = UNSAID.sub(" ", clause).strip()
        is_relative = re.search(r"\b(?:from|between|next to|beside)\b", whole) and PLACE.search(whole)
        if is_relative or re.search(SIDE_TO_SIDE, whole):
            prompt.problems.append(f'"{clause}" could be a place or a motion')
        motions, rest = _take(MOTION, whole)
        backgrounds, rest = _take(BACKGROUND, rest)
        places, rest = _take(PLACE, rest)
        prompt.motion = self._only("motions", prompt.motion, motions)
        prompt.background = self._only("backgrounds", prompt.background, backgrounds)
        place = self._only("places for one subject", None, places)

        begins_well = bool(rest.strip()) and not re.match(rf" *(?:{PREPOSITION}|{VERB}|\w+ly)\b", rest)
        # A bare word is a subject only in company: "blurry" and "high quality" are none.
        is_named = re.match(rf" *{ARTICLE} ", rest) or SEVERAL.match(rest) or listed or motions or backgrounds or place
        if begins_well and is_named:
            self._add_subject(rest.strip(), place, listed)
            return
        self._ignore(rest)
        self.describing = self.describing and not (motions or backgrounds or place)
        if place and prompt.subjects and prompt.subjects[-1].place is None:
            prompt.subjects[-1].place = place
        elif place:
            self.next_place = place

    def finished(self) -> Prompt:
        prompt = self.prompt
        places = [mention.place for mention in prompt.subjects if mention.place]
        if len(set(places)) < len(places):
            prompt.problems.append("two subjects have the same place")
        if self.next_place:
            prompt.problems.append(f'no subject goes with "{self.next_place}"')
        if len(prompt.subjects) > MAX_SUBJECTS:
            prompt.problems.append(
                f"it names {len(prompt.subjects)} subjects, and the demo draws at most {MAX_SUBJECTS}"
            )
            del prompt.subjects[MAX_SUBJECTS:]
        return prompt

    def _add_subject(self, phrase: str, place: str | None, listed: bool) -> None:
        prompt = self.prompt
        name, *more = re.split(
            rf"(?<!\ba)(?<!\ban)(?<!\bthe) (?= |{PREPOSITION}\b|{VERB}\b|{ARTICLE}\b)", phrase, maxsplit=1
        )
        rest = "".join(more)
        if SEVERAL.match(phrase):
            prompt.problems.append(f'"{name}" is several subjects, which need a clause each')
        elif "next to" in phrase or re.search(rf"\b{ARTICLE}\b", re.sub(rf"\b{PREPOSITION} {ARTICLE}\b", "", rest)):
            prompt.problems.append(f'"{" ".join(phrase.split())}" could be one subject or two')
        elif listed and self.describing and not place:
            prompt.problems.append(f'"{name}" could be a subject or part of the one before; a place would tell')
        colour = re.search(rf"\b{COLOUR}(?= )", name)
        prompt.subjects.append(Mention(colour[0] if colour else None, place or self.next_place))
        self._ignore(rest)
        self.next_place, self.describing = None, not place and bool(re.search(r"\b(?:in|with|\w+ing) \w", rest))

    def _only(self, what: str, earlier: str | None, found: list[str]) -> str | None:
        named = list(dict.fromkeys(filter(None, [earlier, *found])))
        if len(named) > 1:
            self.prompt.problems.append(f"it has two {what}, {named[0]} and {named[1]}")
        return named[0] if named else None

    def _ignore(self, words: str) -> None:
        if FILLERS.sub("", words).strip():
            self.prompt.ignored.append(" ".join(words.split()))


def _take(pattern: re.Pattern[str], text: str) -> tuple[list[str], str]:
    """What the pattern's groups find, and the text with a gap in each match's place."""
    return ["".join(match.groups("")) for match in pattern.finditer(text)], pattern.sub(" ", text)
