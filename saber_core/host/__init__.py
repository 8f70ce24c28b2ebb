"""The pack's use of ComfyUI's modules."""
