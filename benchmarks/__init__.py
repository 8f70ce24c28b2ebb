"""Measurements behind the figures in docs/. `run.py benchmark NAME` starts the host, and calls `main`."""
