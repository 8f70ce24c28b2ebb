"""Measurements behind the figures in docs/. Run each as `python -m benchmarks.NAME` from the pack's folder."""

from . import pack

pack.load()
