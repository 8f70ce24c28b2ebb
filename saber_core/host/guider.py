"""Reference guidance through the host's CFG function, so that nodes which hook into that act on all of it."""

from functools import partial
from typing import Any

import comfy.samplers
from torch import Tensor

from ..sampling.guidance import Guidance

BATCHER = "sampler_calc_cond_batch_function"


class ReferenceGuider(comfy.samplers.CFGGuider):
    """Runs only the passes that count. Its conds are named positive, negative and none."""

    def __init__(self, model: Any, guidance: Guidance, factor: float = 1.0) -> None:
        """`factor` multiplies both scales."""
        super().__init__(model)
        self.set_guidance(guidance)
        self.factor = factor
        self.cfgs_used: set[float] = set()

    def set_guidance(self, guidance: Guidance) -> None:
        self.guidance = guidance
        self.set_cfg(guidance.cfg)

    def predict_noise(self, x: Tensor, timestep: Tensor, model_options: Any = None, seed: int | None = None) -> Tensor:
        options = dict(model_options or {})
        guidance = self.guidance.with_cfg(self.cfg).scaled(self.factor)  # CFG Override sets `cfg` for some steps.
        self.cfgs_used.add(self.cfg)
        if plain := guidance.as_plain_cfg():
            cond, uncond, scale = plain
        else:
            cond, uncond, scale = "positive", "negative", guidance.folded_scale
            options[BATCHER] = partial(self._three_passes_as_two, guidance, options.get(BATCHER))
        return comfy.samplers.sampling_function(
            self.inner_model, x, timestep, self.conds[uncond], self.conds[cond], scale, options, seed
        )

    def _three_passes_as_two(self, guidance: Guidance, batcher: Any, args: dict[str, Any]) -> list[Tensor]:
        """`batcher` is another node's, such as Skip Layer Guidance's. To it, both negative prompts are unconds."""
        positive, negative, none = (self.conds[name] for name in ("positive", "negative", "none"))
        if batcher:
            passes = [*batcher({**args, "conds": [positive, negative]}), batcher({**args, "conds": [None, none]})[1]]
        else:
            passes = comfy.samplers.calc_cond_batch(
                self.inner_model, [positive, negative, none], args["input"], args["sigma"], args["model_options"]
            )
        return [passes[0], guidance.folded_uncond(*passes)]
