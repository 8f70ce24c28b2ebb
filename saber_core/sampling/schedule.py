"""Where a run spends its model passes."""

from dataclasses import dataclass

FEWEST_STEPS = 12
"""A run is never thinned below this: few-step LoRAs have no step to spare."""


@dataclass(frozen=True)
class Schedule:
    step_share: float = 1.0
    """The share of the asked-for steps that is taken."""
    guided_share: float = 1.0
    """The share of those steps, from the noisiest on, that is guided. The rest run the positive pass alone."""

    def steps(self, asked: int) -> int:
        return min(asked, max(FEWEST_STEPS, round(asked * self.step_share)))

    def guided_steps(self, steps: int) -> int:
        return max(1, int(steps * self.guided_share))


SPEEDS = {"exact": Schedule(), "fast": Schedule(step_share=0.5, guided_share=0.6)}
