"""The demo: its codec, text encoder and weights, and how they are loaded and sampled."""
