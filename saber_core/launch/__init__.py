"""Get and start a ComfyUI. Importable with the standard library alone."""
