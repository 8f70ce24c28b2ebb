"""The points and the box that a user types to tell SAM where the subject is."""

import json
import re
from dataclasses import dataclass, field

from ...errors import SaberError

MAX_POINTS = 64
POINTS_FORM = 'Write "x,y; x,y; !x,y" in pixels from the top left, where ! marks what is not the subject.'
BOX_FORM = 'Write "x0,y0,x1,y1" in pixels: the top left corner, then the bottom right.'


@dataclass(frozen=True)
class Hints:
    """Coordinates are the picture's pixels. A point's label is 1 on the subject and 0 off it."""

    points: tuple[tuple[float, float], ...] = ()
    labels: tuple[int, ...] = ()
    box: tuple[float, float, float, float] | None = None
    size: tuple[int, int] = field(default=(1, 1), compare=False)
    """The width and height in which they are given."""

    def __bool__(self) -> bool:
        return bool(self.points) or self.box is not None


def parse_hints(points: str, box: str, width: int, height: int) -> Hints:
    """Read the node's `points` and `box` texts, either of which may be blank, for a picture of this size."""
    parts = _from_json(points) if points.lstrip().startswith("[") else re.split(r"[;\n]", points)
    entries = [entry.strip() for entry in parts if entry.strip()]
    if len(entries) > MAX_POINTS:
        raise SaberError(f"points: {len(entries)} points were given and the limit is {MAX_POINTS}. A few are enough.")
    return Hints(
        points=tuple(_point(entry, width, height) for entry in entries),
        labels=tuple(int(not entry.startswith("!")) for entry in entries),
        box=_box(box.strip(), width, height) if box.strip() else None,
        size=(width, height),
    )


def _from_json(text: str) -> list[str]:
    """The form that the stock SAM 3 node reads."""
    try:
        return [f"{point['x']},{point['y']}" for point in json.loads(text)]
    except (ValueError, KeyError, TypeError):
        raise SaberError(f'points: {text!r:.80} is not like [{{"x": 10, "y": 20}}]. {POINTS_FORM}') from None


def _point(text: str, width: int, height: int) -> tuple[float, float]:
    x, y = _coordinates("points", text.removeprefix("!"), (width, height), POINTS_FORM)
    return x, y


def _box(text: str, width: int, height: int) -> tuple[float, float, float, float]:
    x0, y0, x1, y1 = _coordinates("box", text, (width, height, width, height), BOX_FORM)
    if x1 <= x0 or y1 <= y0:
        raise SaberError(f"box: {text!r:.80} encloses nothing, since x1 must exceed x0 and y1 exceed y0. {BOX_FORM}")
    return x0, y0, x1, y1


def _coordinates(name: str, text: str, limits: tuple[int, ...], form: str) -> list[float]:
    """One number from 0 to each of `limits`."""
    try:
        pairs = [(float(number), limit) for number, limit in zip(text.split(","), limits, strict=True)]
    except ValueError:
        raise SaberError(f"{name}: {text!r:.80} is not {len(limits)} numbers with commas between. {form}") from None
    if not all(0 <= value <= limit for value, limit in pairs):  # NaN fails this too
        raise SaberError(f"{name}: {text!r:.80} is not inside the {limits[0]}x{limits[1]} picture. {form}")
    return [value for value, _ in pairs]
