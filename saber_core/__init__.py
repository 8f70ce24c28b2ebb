"""Saber reference-to-video: everything but the node schemas."""
