"""How the demo model is sampled. After a change here, `run.py workflows` rewrites the demo templates."""

from typing import Any

SIDE = 192
WIDE = (256, 160)
FRAMES = 17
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

SIZE = {"width": SIDE, "height": SIDE}
LENGTH = FRAMES
FPS = 8
SAMPLER = {"seed": 0, "steps": 16, "cfg": 3.0, "reference_cfg": 3.0, "shift": 5.0, "sampler_name": "euler"}
# The share of the frame that each subject takes, by the number of subjects.
SCALES = {1: 0.75, 2: 0.45, 3: 0.32}
SCALE_IN_A_SCENE = 0.55
# The miniature keeps more of a subject whose reference already stands where the subject is to appear.
POSITIONS = {"left": -0.9, "middle": 0.0, "right": 0.9}
PLACES = {1: ["middle"], 2: ["left", "right"], 3: ["left", "middle", "right"]}
# For photos that come without a prompt, by the number of subjects.
PROMPTS = {
    1: "a subject coming closer, on water",
    2: "a subject on the left and a subject on the right, moving up, on snow",
    3: "a subject on the left and a subject in the middle and a subject on the right, moving up, on snow",
}
