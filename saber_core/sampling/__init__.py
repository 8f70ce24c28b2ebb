"""Guidance and its schedule."""
