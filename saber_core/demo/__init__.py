"""The demo: a small codec, a small text encoder, procedural clips and the weights trained on them."""
