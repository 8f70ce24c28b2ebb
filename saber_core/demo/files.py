"""Where the demo's weights are, and the video they were trained for."""

from pathlib import Path
from typing import Any

WEIGHTS = Path(__file__).parent / "weights"
MODEL = WEIGHTS / "model.safetensors"
CODEC = WEIGHTS / "codec.safetensors"
TEXT_ENCODER = Path(__file__).with_name("text_features.txt")
"""What each place in a text token means: all that the weightless encoder and the trained model must agree on."""
SIDE = 192
FRAMES = 17

FILES = {"base": MODEL, "vae": CODEC, "text_encoder": TEXT_ENCODER}
"""What `demo` stands for in each training setting."""
TRAINING_DEFAULTS: dict[str, Any] = {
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
