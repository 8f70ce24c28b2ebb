"""How the demo model is sampled. After a change here, `run.py workflows` rewrites the demo templates."""

from ..demo.files import FRAMES, SIDE

SIZE = {"width": SIDE, "height": SIDE}
LENGTH = FRAMES
FPS = 8
SAMPLER = {"seed": 0, "steps": 20, "cfg": 2.0, "reference_cfg": 2.0, "shift": 5.0, "sampler_name": "euler"}
# The share of the frame that each subject takes, by the number of subjects.
SCALES = {1: 0.75, 2: 0.55, 3: 0.45}
# For photos that come without a prompt, by the number of subjects.
PROMPTS = {
    1: "a subject moving right, on grass",
    2: "a subject on the left and a subject on the right, moving up, on grass",
    3: "a subject on the left and a subject in the middle and a subject on the right, moving up, on grass",
}
