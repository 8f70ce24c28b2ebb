"""The demo model's sizes, and how it is sampled."""

from typing import Any

from ..model.family import Settings

SIDE = 192
WIDE = (256, 160)
FRAMES = 17
SAMPLING = Settings(
    16, 3.0, 3.0, sampler_name="euler", width=SIDE, height=SIDE, length=FRAMES, fps=8, negative_prompt=""
)
TRAINING_DEFAULTS: dict[str, Any] = {
    "width": SIDE,
    "height": SIDE,
    "frames": FRAMES,
    "min_frames": 5,
    "shift": 3.0,
    "micro_batch": 4,
    "gradient_checkpointing": False,
}
"""What `--base demo` changes."""
PROMPTS = {
    1: "a subject moving right, on water",
    2: "a subject on the left and a subject on the right, moving up, on snow",
    3: "a subject on the left and a subject in the middle and a subject on the right, moving up, on snow",
}
"""For photos that come without a prompt, by the number of subjects."""
