"""Choose the subject among SAM's masks: the largest steady one that keeps off the backdrop."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .hints import Hints
from .masks import SURE, bounds, centrality, is_blank, pieces, stability, surrounds, tidy
from .picture import CELL, Picture

# Boxes, as shares of the frame, where photos have a close-up, a half-length portrait and an object.
FRAMINGS = ((0.02, 0.02, 0.98, 0.98), (0.05, 0.03, 0.95, 1.0), (0.15, 0.08, 0.85, 1.0))
SPREAD_POINTS = 12


@dataclass(frozen=True)
class Marks:
    """The user's points `[N, 2]` at SAM's size, and bool `[N]` for whether each is on the subject. N may be 0."""

    points: Tensor
    wanted: Tensor

    def obeyed(self, logits: Tensor) -> Tensor:
        """Whether masks `[..., h, w]` agree with each point, as bool `[..., N]`."""
        rows, columns = self._cells(logits)
        return (logits[..., rows, columns] > 0) == self.wanted

    def tidied(self, logits: Tensor) -> Tensor:
        """A mask `[h, w]` without specks and pinholes, other than those that the points ask for."""
        rows, columns = self._cells(logits)[:, self.obeyed(logits)]
        return tidy(logits, keep=(rows, columns))

    def choose(self, candidates: Tensor, merit: Tensor) -> Tensor:
        """Of `[M, h, w]`, the mask that obeys most points, tidied. `merit` `[M]`, from 0 to 1, settles ties."""
        scores = self.obeyed(candidates).sum(1) + merit
        return self.tidied(candidates[scores.argmax()]) if scores.any() else torch.full(candidates.shape[1:], -SURE)

    def _cells(self, logits: Tensor) -> Tensor:
        """The points' rows and columns `[2, N]` in masks `[..., h, w]`."""
        return (self.points.flip(1) / CELL).long().minimum(torch.tensor(logits.shape[-2:]) - 1).T


def subject_logits(picture: Picture, hints: Hints, scale: Tensor) -> Tensor:
    """Logits `[h, w]` of the subject, none positive if there is none. `scale` `[2]` takes hints to SAM's size."""
    marks = Marks(torch.tensor(hints.points).view(-1, 2) * scale, torch.tensor(hints.labels, dtype=torch.bool))
    if hints.box:
        subject = _main_subject(picture, torch.tensor(hints.box) * scale.repeat(2), marks)
    elif marks.wanted.any():
        subject = _pointed_at(picture, marks)
    else:
        subject = _main_subject(picture, None, marks)
    return _mended(picture, subject, marks)


def _main_subject(picture: Picture, box: Tensor | None, marks: Marks) -> Tensor:
    """The main thing in a box `[4]`, or in the whole picture."""
    frame = torch.tensor([0.0, 0.0, picture.width, picture.height]) if box is None else box
    # Given a loose box, SAM outlines the backdrop. Given one that the subject fills, it outlines the subject.
    whole = picture.predict(boxes=frame[None])
    rows, columns = _window(frame, whole[0])
    framed = whole[0, rows, columns]
    is_backdrop = surrounds(framed) or (box is None and is_blank(framed, picture.detail()))
    unwanted = torch.ones_like(whole[0], dtype=torch.bool)
    unwanted[rows, columns] = (framed > SURE) & is_backdrop

    def best(candidates: Tensor) -> Tensor:
        net_area = ((candidates > 0) * torch.where(unwanted, -1.0, 1.0)).mean((1, 2)).clamp(min=0)
        inside = candidates[:, rows, columns]
        return marks.choose(candidates, net_area * stability(candidates) ** 2 * centrality(inside) * ~surrounds(inside))

    subject = best(torch.cat([whole, *_proposals(picture, frame, ~unwanted, marks)]))
    if not (subject > 0).any():
        return subject
    # Shown its own answer, SAM mends frayed parts such as hair.
    return best(torch.cat([subject[None], picture.predict(boxes=bounds(subject > 0) * CELL, previous=subject)]))


def _window(box: Tensor, logits: Tensor) -> tuple[slice, slice]:
    """The rows and columns of `logits` `[h, w]` that a box `[4]` covers: at least one of each."""
    left, top, right, bottom = (box / CELL).long().tolist()
    return slice(min(top, logits.shape[0] - 1), bottom + 1), slice(min(left, logits.shape[1] - 1), right + 1)


def _proposals(picture: Picture, frame: Tensor, region: Tensor, marks: Marks) -> list[Tensor]:
    """Masks of the things in `region`, the bool `[h, w]` part of `frame` that is not backdrop."""
    labels, areas = pieces(region)
    framings = frame[:2].repeat(2) + torch.tensor(FRAMINGS) * (frame[2:] - frame[:2]).repeat(2)
    proposals = [
        picture.predict(boxes=torch.cat([framings, bounds(labels == areas.argmax()) * CELL])),
        picture.predict(_spread(region)[:, None]),
    ]
    if len(marks.points):
        proposals.append(picture.predict(marks.points[None], marks.wanted[None], frame[None]))
    return proposals


def _spread(region: Tensor) -> Tensor:
    """Points `[N, 2]`, spread evenly over a bool region `[h, w]`."""
    corners = bounds(region).view(2, 2)
    cells = corners[0].lerp(corners[1], torch.quasirandom.SobolEngine(2).draw(1024)[1:]).long()
    off_region = ~region[cells[:, 1], cells[:, 0]]
    return (cells[off_region.argsort(stable=True)[:SPREAD_POINTS]] + 0.5) * CELL


def _pointed_at(picture: Picture, marks: Marks) -> Tensor:
    """The largest steady thing at the wanted points, so that a point on a sleeve gives the person."""
    candidates = picture.predict(marks.points[None], marks.wanted[None])
    if len(marks.points) > 1:  # several points make SAM favour parts, so each is tried alone too
        candidates = torch.cat([candidates, picture.predict(marks.points[marks.wanted][:SPREAD_POINTS, None])])
    area = (candidates > 0).float().mean((1, 2))
    return marks.choose(candidates, area * stability(candidates) ** 2 * ~surrounds(candidates))


def _mended(picture: Picture, subject: Tensor, marks: Marks) -> Tensor:
    """Add or cut out what each disobeyed point lies on: one SAM mask seldom spans separate things."""
    for index, want in enumerate(marks.wanted):
        if marks.obeyed(subject)[index]:
            continue
        others = marks.points[marks.wanted != want]
        alone = Marks(torch.cat([marks.points[index, None], others]), torch.arange(len(others) + 1) == 0)
        if want:
            subject = subject.maximum(_pointed_at(picture, alone))
        else:
            parts = picture.predict(alone.points[None], alone.wanted[None])
            spared = ((subject > 0) & (parts <= 0)).float().mean((1, 2))
            subject = marks.tidied(subject.minimum(-alone.choose(parts, spared * stability(parts))))
    return subject
