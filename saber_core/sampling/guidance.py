"""Guidance for every family: `none + reference_cfg * (negative - none) + cfg * (positive - negative)`."""

import math


def pass_weights(cfg: float, reference_cfg: float) -> dict[str, float]:
    """The formula as a weighted sum of model passes, without those that cancel. The weights add up to 1."""
    weights = {"positive": cfg, "negative": reference_cfg - cfg, "none": 1 - reference_cfg}
    return {name: weight for name, weight in weights.items() if not math.isclose(weight, 0, abs_tol=1e-9)}
