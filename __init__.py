"""Saber for ComfyUI: the entry point that the host looks for."""

from typing import Any

WEB_DIRECTORY = "web"


async def comfy_entrypoint() -> Any:
    # Imported here so that the command line and the tests can use the package without a running host.
    from .nodes import SaberExtension

    return SaberExtension()
