"""Starts the real ComfyUI's modules in this process, and makes the pack importable as `saber_r2v`."""

import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings

sys.path.append(str(Path(__file__).parents[1]))
import run

run.load("saber_core.host.startup").start(run.load("saber_core.launch.comfyui").require())
from support.server import server  # noqa: E402, F401

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """A models folder of small random weights, which the host's loaders in this process look in."""
    import folder_paths

    from support.weights import write_models

    base = tmp_path_factory.mktemp("host")
    write_models(base / "models")
    for kind in (base / "models").iterdir():
        folder_paths.add_model_folder_path(kind.name, str(kind))
    folder_paths.set_temp_directory(str(base / "temp"))
    folder_paths.set_user_directory(str(base / "user"))
    return base / "models"


@pytest.fixture
def as_a_node(models):
    """The host runs nodes in inference mode."""
    with torch.inference_mode():
        yield


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
