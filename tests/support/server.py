"""The session's real ComfyUI: on the CPU, with the pack, SAM and small random weights in place."""

import pytest

from saber_r2v.saber_core.launch import comfyui
from saber_r2v.saber_core.launch import server as launch


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    from support.weights import write_models

    base = tmp_path_factory.mktemp("comfyui")
    write_models(base / "models")
    launch.add_sam(base)
    # The default cache holds the last graph only. This one lets all the graphs share a picture's segmentation.
    with launch.running(
        comfyui.find() or comfyui.fetch(), base, [*launch.CPU_OPTIONS, "--cache-lru", "500"]
    ) as running:
        yield running
