"""Masked training from video-text pairs."""
