"""The marks on a picture: Segment Reference's `points` and `box` texts."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..errors import SaberError

MAX_MARKS = 64
POINTS_FORM = 'Write "x,y; x,y; !x,y" in pixels from the top left, where ! leaves a thing out.'
BOX_FORM = 'Write "x0,y0,x1,y1" in pixels: the top left corner, then the bottom right. Put ; between boxes.'
FRACTIONS = re.compile(r"[+!]?(?:(?:0?\.\d+|[01](?:\.0+)?)(?:, *|$)){2,4}")


class Point(NamedTuple):
    """In shares of the picture's width and height."""

    x: float
    y: float
    wanted: bool = True


Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in shares of the picture's width and height."""


@dataclass(frozen=True)
class Hints:
    points: tuple[Point, ...] = ()
    boxes: tuple[Box, ...] = ()
    name_the_subject: bool = False
    """Whether they say what the subject is, so that SAM need not guess. A first point with + or ! does not."""

    def __bool__(self) -> bool:
        return bool(self.points or self.boxes)


def made_on(points: str, box: str) -> set[str]:
    """The web UI ends a text with # and its picture's id, where it cannot see the picture change."""
    return {text.partition("#")[2].strip() for text in (points, box) if "#" in text}


def parse_hints(points: str, box: str, width: int, height: int) -> Hints:
    """Either text may be blank. They are in the pixels of a picture of this size."""
    entries = _entries("points", points, _points_from_json, POINTS_FORM)
    boxes = tuple(_box(entry, width, height) for entry in _entries("box", box, _boxes_from_json, BOX_FORM))
    begins_plainly = bool(entries) and not entries[0].startswith(("+", "!"))
    return Hints(tuple(_point(entry, width, height) for entry in entries), boxes, bool(boxes) or begins_plainly)


def _entries(name: str, text: str, from_json: Callable[[Any], list[str]], form: str) -> list[str]:
    text = text.partition("#")[0].strip()
    try:
        parts = from_json(json.loads(text)) if text.startswith(("[", "{")) else re.split(r"[;\n]", text)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise SaberError(f"{name}: {text!r:.80} is not the JSON that a points editor writes. {form}") from None
    entries = [part.strip() for part in parts if part.strip()]
    if len(entries) > MAX_MARKS:
        raise SaberError(f"{name}: {len(entries)} were given, and the limit is {MAX_MARKS}. A few are enough.")
    if any("." in entry and FRACTIONS.fullmatch(entry) for entry in entries):
        raise SaberError(f"{name}: {text!r:.80} is in fractions of the picture. Turn off normalize. {form}")
    return entries


def _points_from_json(value: Any) -> list[str]:
    """A list as the stock SAM 3 node reads it, or both lists as KJNodes' Points Editor stores them."""
    wanted, unwanted = (value["positive"], value.get("negative", [])) if isinstance(value, dict) else (value, [])
    points = [*wanted, *(point | {"label": 0} for point in unwanted)]
    return [f"{'' if point.get('label', 1) else '!'}{point['x']},{point['y']}" for point in points]


def _boxes_from_json(value: Any) -> list[str]:
    """KJNodes' Points Editor keeps an empty object in the place of a box that has not been drawn."""
    return [",".join(map(str, _corners(box))) for box in (value if isinstance(value, list) else [value]) if box]


def _corners(box: dict[str, float]) -> list[float]:
    if "width" in box:  # ComfyUI's own bounding box
        return [box["x"], box["y"], box["x"] + box["width"], box["y"] + box["height"]]
    names = ("startX", "startY", "endX", "endY") if "startX" in box else ("x1", "y1", "x2", "y2")
    x0, y0, x1, y1 = (box[name] for name in names)
    return [min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)]


def _point(text: str, width: int, height: int) -> Point:
    x, y = _shares("points", re.sub(r"^[+!]", "", text), (width, height), POINTS_FORM)
    return Point(x, y, not text.startswith("!"))


def _box(text: str, width: int, height: int) -> Box:
    x0, y0, x1, y1 = _shares("box", text, (width, height, width, height), BOX_FORM)
    if x1 <= x0 or y1 <= y0:
        raise SaberError(f"box: {text!r:.80} encloses nothing, since x1 must exceed x0 and y1 exceed y0. {BOX_FORM}")
    return x0, y0, x1, y1


def _shares(name: str, text: str, limits: tuple[int, ...], form: str) -> list[float]:
    """Of each of `limits`, from a number up to it."""
    try:
        shares = [float(number) / limit for number, limit in zip(text.split(","), limits, strict=True)]
    except ValueError:
        raise SaberError(f"{name}: {text!r:.80} is not {len(limits)} numbers with commas between. {form}") from None
    if not all(0 <= share <= 1 for share in shares):  # NaN fails this too
        raise SaberError(f"{name}: {text!r:.80} is not inside the {limits[0]}x{limits[1]} picture. {form}")
    return shares
