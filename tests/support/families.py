"""The oracle for the public families, written from their descriptions. It shares no code with the pack."""

from dataclasses import dataclass

import torch

from . import dense


@dataclass(frozen=True)
class Rules:
    slots: int = 0
    text_for_references: bool = True
    own_sizes: bool = False
    spread_ids: bool = False
    projected: bool = False
    second_scale: float = 0.8


RULES = {
    "phantom": Rules(),
    "skyreels": Rules(slots=4),
    "refalign": Rules(text_for_references=False),
    "bernini": Rules(own_sizes=True, spread_ids=True, projected=True),
}


def project(difference, basis):
    frames = []
    for d, b in zip(difference.unbind(1), basis.unbind(1), strict=True):
        d = d * min(1, 50 / d.norm())
        along = b * (d * b).sum() / (b * b).sum()
        frames.append(d - along + 0.5 * along)
    return torch.stack(frames, 1)


def velocity(rules, weights, z, time, text, z_refs, present, strengths):
    video = z[0].numel() // 4
    if rules.own_sizes:
        z_refs = z_refs if present else []
        ids = torch.linspace(1, 5, len(z_refs)) if rules.spread_ids and len(z_refs) > 5 else range(1, len(z_refs) + 1)
        x, sources = z, list(zip(z_refs, map(float, ids), strict=True))
    else:
        z_refs = [z_ref * present for z_ref in z_refs] + [0 * z_refs[0]] * (rules.slots - len(z_refs))
        x, sources = torch.cat([z, *z_refs], 1), []
    factors = [*(strengths if present else []), *[1] * len(z_refs)]
    weight = torch.cat(
        [torch.ones(video), *(torch.full([r[0].numel() // 4], s) for r, s in zip(z_refs, factors, strict=False))]
    )
    deaf_from = None if rules.text_for_references else video
    return dense.velocity(weights, x, weight > 0, time, text, z.shape[1], sources, deaf_from, weight.log())


def guided(rules, weights, z, sigma, time, z_refs, positive, negative, cfg, reference_cfg, low=None, strengths=()):
    """The velocity at noise level `sigma`, which the model is told is `time`. All three passes are always run."""
    expert, scale = (low, rules.second_scale) if low and time < 0.875 else (weights, 1)
    none, against, towards = (
        z - sigma * velocity(rules, expert, z, time, text, z_refs, present, strengths)
        for text, present in ((negative, False), (negative, True), (positive, True))
    )
    first, second = against - none, towards - against
    if rules.projected:
        first, second = project(first, against), project(second, towards)
    return (z - none - scale * (reference_cfg * first + cfg * second)) / sigma


def sample(rules, weights, noise, sigmas, *args, **kwargs):
    """Euler steps."""
    z = noise.double() * float(sigmas[0])
    for sigma, following in zip(sigmas[:-1].tolist(), sigmas[1:].tolist(), strict=True):
        z = z + (following - sigma) * guided(rules, weights, z, sigma, sigma, *args, **kwargs)
    return z.float()
