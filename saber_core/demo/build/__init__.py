"""Procedural clips, and the training that makes the demo's weights from them."""
