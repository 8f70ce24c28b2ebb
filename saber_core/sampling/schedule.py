"""How many steps a run takes at each `speed`.

At equal cost, guiding only some steps or reusing the guidance difference strayed further from the exact video than
taking fewer steps (benchmarks/shortcuts.py), so that is all that `fast` does.
"""

STEP_SHARES = {"exact": 1.0, "fast": 0.4, "draft": 1.0}
FEWEST_STEPS = 12
"""A run is never thinned below this: few-step LoRAs have no step to spare."""


def steps_to_take(asked: int, speed: str) -> int:
    return min(asked, max(FEWEST_STEPS, int(asked * STEP_SHARES[speed])))
