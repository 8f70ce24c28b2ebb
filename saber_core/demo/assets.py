"""Where the demo's files are."""

from pathlib import Path

WEIGHTS = Path(__file__).parent / "weights"
MODEL = WEIGHTS / "model.safetensors"
CODEC = WEIGHTS / "codec.safetensors"
TEXT_ENCODER = Path(__file__).with_name("text_features.txt")
"""What each place in a text token means: all that the weightless encoder and the trained model must agree on."""
