"""Where the demo's weights are, and the video they were trained for."""

from pathlib import Path

WEIGHTS = Path(__file__).parent / "weights"
MODEL = WEIGHTS / "model.safetensors"
CODEC = WEIGHTS / "codec.safetensors"
SIDE = 192
FRAMES = 17
TEXT_ENCODER = Path(__file__).with_name("text.py")
"""It has no weights, so its source is what identifies it."""

FILES = {"base": MODEL, "vae": CODEC, "text_encoder": TEXT_ENCODER}
"""What `demo` stands for in each training setting."""
TRAINING_DEFAULTS = {
    "vae": "demo",
    "text_encoder": "demo",
    "width": SIDE,
    "height": SIDE,
    "frames": FRAMES,
    "min_frames": 5,
    "shift": 3.0,
    "micro_batch": 4,
    "gradient_checkpointing": False,
}
"""What `--base demo` changes."""
