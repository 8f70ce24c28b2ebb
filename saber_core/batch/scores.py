"""A video's scores as `evaluate` leaves them in its folder, so that they are measured once and stay on its page."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..files import atomic, read_text

METRICS = ("identity", "consistency", "flicker", "motion", "copy_paste")
CLEAR_LEAD = 0.02
"""By less than this, one take is no better than another."""


@dataclass
class ReferenceScore:
    picture: Path
    cutout: Path
    scene: bool
    identity: float | None = None
    copy_paste: float | None = None


@dataclass
class VideoScore:
    video: Path | None
    scores: dict[str, float] = field(default_factory=dict)  # a metric that could not be measured is absent
    references: list[ReferenceScore] = field(default_factory=list)
    problem: str | None = None
    frozen: bool = False
    best: bool = False


@dataclass(frozen=True)
class Measured:
    model: str
    scores: dict[str, float]
    references: list[list[float | None]]
    """The identity and copy_paste of each."""
    frozen: bool

    @classmethod
    def read(cls, path: Path) -> "Measured | None":
        try:
            return cls(**json.loads(read_text(path)))
        except (OSError, ValueError, TypeError):
            return None

    def write(self, path: Path) -> None:
        with suppress(OSError):  # A folder that may not be written to is scored each time.
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic(path) as draft:
                draft.write_text(json.dumps(asdict(self)), encoding="utf-8")

    def put_on(self, result: VideoScore) -> None:
        result.scores, result.frozen = self.scores, self.frozen
        for reference, (identity, copy_paste) in zip(result.references, self.references, strict=True):
            reference.identity, reference.copy_paste = identity, copy_paste


def mark_best(takes: Sequence[VideoScore]) -> None:
    """Of several, the one clearly most like its subjects. A frozen copy is more like them than any video."""

    def merit(take: VideoScore) -> float:
        return take.scores.get("identity", take.scores["consistency"])

    scored = [take for take in takes if take.scores and not take.problem]
    moving = sorted((take for take in scored if not take.frozen), key=merit, reverse=True)
    if len(scored) > 1 and moving and all(merit(moving[0]) - merit(other) >= CLEAR_LEAD for other in moving[1:]):
        moving[0].best = True
