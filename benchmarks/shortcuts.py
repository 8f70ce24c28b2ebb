"""Ways to spend 2.5x fewer model passes than a 50-step run, compared on the demo model. This decides `speed=fast`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from comfy.patcher_extension import WrappersMP
from comfy_extras.nodes_easycache import EasyCacheNode
from torch import Tensor

from ..saber_core.sampling.guidance import Guidance
from .demo_runner import DemoRunner, options
from .trials import row, score, single

GUIDANCE = {"two passes, as Saber": (3.0, 1.0), "three passes, as Phantom": (3.0, 2.0)}


def partly_guided(model: Any, is_guided: Callable[[int], bool], reuse: bool) -> Any:
    """On other steps only the positive pass runs. With `reuse`, the last guidance difference is added to it."""
    calls: list[Tensor] = []
    kept: dict[str, Any] = {}

    def keep_positive(args: dict[str, Any]) -> Tensor:
        kept["positive"] = args["cond_denoised"]
        return args["denoised"]

    def predict(executor: Any, x: Tensor, sigma: Tensor, *args: Any) -> Tensor:
        guider, guided = executor.class_obj, is_guided(len(calls))
        calls.append(sigma)
        guidance = kept.setdefault("guidance", guider.guidance)
        guider.set_guidance(guidance if guided else Guidance(1, 1))
        result = executor(x, sigma, *args)
        if guided:
            kept["difference"] = result - kept["positive"]
        return result + kept["difference"] if reuse and not guided else result

    model = model.clone()
    model.set_model_sampler_post_cfg_function(keep_positive)
    model.add_wrapper(WrappersMP.PREDICT_NOISE, predict)
    return model


def early_guidance(model: Any, steps: int) -> Any:
    return partly_guided(model, lambda step: step < steps, reuse=False)


def reused_guidance(model: Any) -> Any:
    return partly_guided(model, lambda step: step % 2 == 0, reuse=True)


def easycache(model: Any, threshold: float) -> Any:
    return EasyCacheNode.execute(model, threshold, 0.15, 0.95, False)[0]


def candidates(passes: int) -> dict[str, tuple[dict[str, Any], Any]]:
    """Sampler settings and a model patch for each, at or just under the cost of 20 fully guided steps."""
    alternating = 20 * passes // (passes + 1) * 2
    early = (20 * passes - 28) // (passes - 1)
    return {
        "exact, 50 steps": ({"steps": 50}, None),
        "20 steps": ({"steps": 20}, None),
        f"28 steps, the first {early} guided": ({"steps": 28}, partial(early_guidance, steps=early)),
        f"{alternating} steps, guidance reused on every other": ({"steps": alternating}, reused_guidance),
        "50 steps, EasyCache 0.2": ({"steps": 50}, partial(easycache, threshold=0.2)),
    }


def report(runner: DemoRunner, most: int) -> None:
    row(
        "guidance",
        "videos",
        "run",
        "passes",
        "nearest by colour",
        "nearest by pattern",
        "prompt followed",
        "PSNR to exact",
    )
    for passes, (guidance, (cfg, reference_cfg)) in enumerate(GUIDANCE.items(), start=2):
        exact, count = None, most // (passes - 1)
        for name, (changes, patch) in candidates(passes).items():
            settings = {"cfg": cfg, "reference_cfg": reference_cfg, "sampler_name": "uni_pc", **changes}
            videos = runner.make([single(number, settings=settings, patch=patch) for number in range(count)])
            frames = np.stack([video.frames for video in videos]).astype(np.float32)
            exact = frames if exact is None else exact
            errors = np.square(frames - exact).reshape(count, -1).mean(axis=1)
            psnr = f"{np.median(10 * np.log10(255**2 / errors)):.1f} dB" if errors.all() else ""
            scores, spent = score(videos), np.mean([video.passes for video in videos])
            row(guidance, count, name, f"{spent:.0f}", scores.identity, scores.pattern, scores.prompt, psnr)


def main(words: list[str]) -> None:
    args = options(__doc__, count=32).parse_args(words)
    report(DemoRunner(args.workers, args.bf16), args.count)
