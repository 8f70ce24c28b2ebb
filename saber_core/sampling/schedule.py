"""How many steps a run takes at each `speed`, and at which noise levels.

At equal cost, guiding only some steps or reusing the guidance difference strayed further from the exact video than
taking fewer steps (benchmarks/shortcuts.py), so that is all that `fast` does.
"""

import torch
from torch import Tensor

STEP_SHARES = {"exact": 1.0, "fast": 0.4, "draft": 1.0}
FEWEST_STEPS = 12
"""A run is never thinned below this: few-step LoRAs have no step to spare."""


def steps_to_take(asked: int, speed: str) -> int:
    return min(asked, max(FEWEST_STEPS, int(asked * STEP_SHARES[speed])))


def shifted(time: float, shift: float) -> float:
    """Wan's time shift. 1 is pure noise."""
    return shift * time / (1 + (shift - 1) * time)


def wan_noise_levels(steps: int, shift: float, denoise: float) -> Tensor:
    """Wan's authors space them evenly from 0.999 to 0, and then shift them. `denoise` is as in KSampler."""
    if denoise <= 0:
        return torch.empty(0)
    whole = int(steps / denoise)
    return torch.tensor([shifted(0.999 * left / whole, shift) for left in range(steps, -1, -1)])
