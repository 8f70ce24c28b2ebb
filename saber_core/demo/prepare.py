"""The demo model's hook in Encode References: it needs a prompt that it can read, a size that it can draw, and its
subjects standing where they are to appear."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any

import torch
from torch import Tensor

from ..errors import SaberError
from ..host.conditioning import Conditioning
from ..host.latents import is_wan_vae
from ..host.pictures import Reference
from ..model.geometry import LatentShape, video_size
from ..references.fit import Placement, cropped, fit, on_canvas, subject_of
from .grammar import Mention, Prompt
from .settings import FRAMES, SIDE, WIDE
from .stage import MAX_SUBJECTS, PALETTE, PLACES, Spot, spots
from .text import PROMPT

SIZES = ((SIDE, SIDE), WIDE, (SIDE // 2, SIDE // 2), (WIDE[0] // 2, WIDE[1] // 2))
LONGEST_SIDE, MOST_FRAMES = 320, 33
CLEARLY_BETTER = 0.15
"""References go with the prompt's subjects in order, unless another order suits the named colours by this much."""


def prepare(
    references: list[Reference], positive: Conditioning, negative: Conditioning, vae: Any, shape: LatentShape
) -> tuple[list[Reference], list[str]]:
    """The references as the demo should see them, and what the artist should know."""
    if is_wan_vae(vae):
        raise SaberError(
            "vae is not the demo's own, which the demo model needs. "
            "Connect Load Saber Demo's VAE to both Encode References and VAE Decode."
        )
    prompt: Prompt | None = positive[0][1].get(PROMPT)
    if prompt is None:
        return references, []
    prompt.check()
    width, height, length = video_size(shape)
    notes = _check_size(width, height, length)
    for name, read in (("the prompt", prompt), ("the negative prompt", negative[0][1].get(PROMPT))):
        if read and read.ignored:
            notes.append(f"Ignored in {name}: {'; '.join(read.ignored)}.")

    whole = [reference for reference in references if subject_of(reference.image).all()]
    subjects = [reference for reference in references if reference not in whole]
    _check_pictures(prompt, subjects, has_scene=bool(whole))
    if whole and prompt.background is None:
        notes.append('To use a whole picture as the setting, say "in the scene".')
    pointed_at = _pointed_at(subjects)
    mentions = _matched(prompt.subjects, subjects, pointed_at)
    if len(prompt.subjects) == 1 < len(subjects) and set(pointed_at) != {0}:
        notes.append(f"The prompt names one subject, so {len(subjects)} references are taken as views of it.")
    places = _places(mentions)
    distinct = list(dict.fromkeys(places))
    _check_places(distinct, is_wide=width > height)
    standing = dict(zip(distinct, spots(distinct, scene=bool(whole)), strict=True))
    staged = {
        subject: replace(subject, image=_standing(subject.image, standing[place], width, height))
        for subject, place in zip(subjects, places, strict=True)
        if not subject.placed
    }
    return [staged.get(reference, reference) for reference in references], notes


def _check_size(width: int, height: int, length: int) -> list[str]:
    known = f"The demo was trained at {', '.join(f'{w}x{h}' for w, h in SIZES)}, with {FRAMES} frames."
    if max(width, height) > LONGEST_SIDE or length > MOST_FRAMES:
        raise SaberError(
            f"the demo cannot draw {width}x{height} with {length} frames. {known} "
            "Set width, height and length to 0 on Encode References."
        )
    return [] if (width, height) in SIZES and length == FRAMES else [f"{known} Expect less here."]


def _check_pictures(prompt: Prompt, subjects: Sequence[Reference], has_scene: bool) -> None:
    if prompt.subjects and not subjects:
        raise SaberError(
            "the prompt names a subject, and no reference is a cut-out. The demo takes a whole picture for a scene, so "
            "cut the subject out with Segment Reference in subject mode."
        )
    if prompt.background == "scene" and not has_scene:
        raise SaberError(
            'the prompt says "in the scene", and no reference is a whole picture. Add one that has no transparency, '
            'with its Segment Reference in scene mode, or name a background, such as "on grass".'
        )
    if prompt.background not in (None, "scene") and has_scene:
        raise SaberError(
            f"a reference is a whole picture, and the prompt asks for {prompt.background} as the background. "
            'Say "in the scene" instead, or cut a subject out of that picture.'
        )
    pointed = {subject.mention for subject in subjects}
    named, mentioned = len(prompt.subjects), len(pointed - {None})
    if named and mentioned and (mentioned != named or (None in pointed and named > 1)):
        raise SaberError(
            f"the demo reads {named} subject(s) in the prompt, and cannot match them with its {mentioned} different @ "
            'mention(s). Give each subject its own, as in "@cat on the left and a ball @0 on the right".'
        )


def _check_places(places: Sequence[str], is_wide: bool) -> None:
    """It hardly saw these in training, and fills the gap with a blob or a second copy."""
    if len(places) == 2 and "middle" in places:
        raise SaberError(
            "the demo cannot draw two subjects with one in the middle. Put one on the left and the other on the right."
        )
    if is_wide and len(places) == 1 and "middle" not in places:
        raise SaberError("the demo cannot draw a lone subject at one side of a wide video. Leave its place out.")


def _matched(mentions: list[Mention], subjects: Sequence[Reference], pointed_at: Sequence[int]) -> list[Mention]:
    """The mention that each subject's reference stands for."""
    if len(mentions) == 1:
        return mentions * len(subjects)
    if pointed_at and len(set(pointed_at)) == len(mentions):
        return [mentions[index] for index in pointed_at]
    if not mentions:
        return [Mention() for _ in subjects] if len(subjects) <= MAX_SUBJECTS else [Mention()] * len(subjects)
    if len(mentions) != len(subjects):
        raise SaberError(
            f"the prompt names {len(mentions)} subject(s), and {len(subjects)} cut-out reference(s) are switched on. "
            "Name one subject in the prompt for each."
        )
    shares = [_colour_shares(subject.image) for subject in subjects]

    def suits(order: Sequence[Mention]) -> float:
        return sum(share.get(mention.colour or "", 0) for share, mention in zip(shares, order, strict=True))

    best = max(permutations(mentions), key=suits)
    return list(best) if suits(best) > suits(mentions) + CLEARLY_BETTER else mentions


def _pointed_at(subjects: Sequence[Reference]) -> list[int]:
    """If the prompt has an @ for each: which subject each belongs to, in the prompt's order."""
    mentions = [subject.mention for subject in subjects if subject.mention is not None]
    order = sorted(set(mentions))
    return [order.index(mention) for mention in mentions] if len(mentions) == len(subjects) else []


def _places(mentions: Sequence[Mention]) -> list[str]:
    """Those without a place take the free ones, from the left. Views of one subject share a mention."""
    distinct = {id(mention): mention for mention in mentions}
    order = {1: ["middle"], 2: ["left", "right", "middle"]}.get(len(distinct), PLACES)
    free = (place for place in order if place not in {mention.place for mention in mentions})
    places = {key: mention.place or next(free) for key, mention in distinct.items()}
    return [places[id(mention)] for mention in mentions]


def _colour_shares(image: Tensor) -> dict[str, float]:
    small = fit(image, 32, 32, placement=Placement(crop_to_subject=True))
    nearest = torch.cdist(small[subject_of(small)][:, :3], torch.tensor(list(PALETTE.values())) / 255).argmin(1)
    return dict(zip(PALETTE, (nearest.bincount(minlength=len(PALETTE)) / len(nearest)).tolist(), strict=True))


def _standing(image: Tensor, spot: Spot, width: int, height: int) -> Tensor:
    side = round(spot.size * min(width, height))
    position = (2 * spot.x - 1) * width / (width - side)
    return on_canvas(fit(cropped(image), side, side), width, height, position=max(-1, min(1, position)))
