"""Starts the real ComfyUI's modules in this process, and makes the pack importable as `saber_r2v`."""

import gc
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
def cast(tmp_path, monkeypatch):
    """The cast's folder, in an input folder of the test's own."""
    import folder_paths

    monkeypatch.setattr(folder_paths, "input_directory", str(tmp_path / "input"))
    return tmp_path / "input" / "cast"


@pytest.fixture
def as_a_node(models):
    """The host runs nodes in inference mode."""
    with torch.inference_mode():
        yield


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a slow fixture stay in one process: all that use the server, and otherwise those of a file."""
    for item in items:
        uses_server = "server" in item.fixturenames
        item.add_marker(pytest.mark.xdist_group("server" if uses_server else item.path.stem))
        if uses_server:
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """The host often collects garbage, which need not walk all that has been imported."""
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
