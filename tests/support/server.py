"""The session's real ComfyUI: on the CPU, with the pack, SAM and small random weights in place."""

import av
import numpy as np
import pytest

from saber_r2v.saber_core.batch.graphs import video_entries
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
        comfyui.find() or comfyui.fetch(), base, [*launch.CPU_OPTIONS, "--cache-lru", "500", "--preview-method", "auto"]
    ) as running:
        yield running


def frames_of(path):
    """A video's frames as bytes `[T, H, W, 3]`."""
    with av.open(str(path)) as video:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)])


def saved_video(server, outputs):
    """The frames of the video among a run's outputs."""
    (entry,) = video_entries(outputs)
    return frames_of(server.base / "output" / entry["subfolder"] / entry["filename"])
