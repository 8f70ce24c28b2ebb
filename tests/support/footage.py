"""Small video files for the trainer's tests."""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np

from saber_r2v.saber_core.commands import train as train_command
from saber_r2v.saber_core.commands.training_flags import config_from
from saber_r2v.saber_core.demo.build.clips import UNSEEN, draw_animation
from saber_r2v.saber_core.launch.paths import PACK
from saber_r2v.saber_core.training import shots
from saber_r2v.saber_core.training.cache import Cache
from saber_r2v.saber_core.training.index import Entry, read_index

CAPTION_MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
DARKEST = 32
"""Above what counts as black."""


def write_video(path, frames, fps=16, codec="libx264", rotation=0, times=None):
    """`frames` is `[T, H, W, 3]` uint8; `times` are in milliseconds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=fps)
        stream.height, stream.width = frames.shape[1:3]
        stream.bit_rate = 2_000_000
        if rotation:
            stream.set_display_rotation(rotation)
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame.pts = times[index] if times else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def clock(count, width=64, height=48, step=4):
    """Frames whose grey level tells their number."""
    return np.broadcast_to(
        ((DARKEST + np.arange(count) * step) % 256).astype(np.uint8)[:, None, None, None], (count, height, width, 3)
    )


def write_clips(folder, count, side=64, frames=9, tint=(1, 1, 1)):
    for number in range(count):
        animation = draw_animation(np.random.default_rng([UNSEEN, number, 99]), side)
        video = np.stack([animation.render(time) for time in np.linspace(0, 1, frames)]) * np.array(tint)
        write_video(folder / f"{number}.mp4", video.astype(np.uint8))
        (folder / f"{number}.txt").write_text(f"a {animation.actors[0].subject.colour} subject {animation.motion}")
    return folder


def write_edit(path, count):
    """Shots of nine frames, each in another colour."""
    colours = np.array([(200, 40, 40), (40, 60, 220), (60, 200, 60)][:count], np.uint8)
    write_video(path, np.broadcast_to(colours.repeat(9, axis=0)[:, None, None], (9 * count, 48, 64, 3)))


def launched(words, count, **options):
    """A command in one or two processes, as a launcher starts it."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        world = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "WORLD_SIZE": "2"}
    world |= {"LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    ranks = [world | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01"] if count == 2 else [{}]
    options |= {"cwd": PACK, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return [
        subprocess.Popen([sys.executable, "-m", "saber_core", *words], env=os.environ | own, **options) for own in ranks
    ]


def flags(**settings):
    words = []
    for name, value in settings.items():
        name = name.replace("_", "-")
        words += [f"--{'' if value else 'no-'}{name}"] if isinstance(value, bool) else [f"--{name}", str(value)]
    return words


def tiny(models, data, out, **changes):
    """Settings that train the small random Wan and VAE for a few steps."""
    files = {"base": models / "diffusion_models/tiny_t2v.safetensors", "vae": models / "vae/tiny_vae.safetensors"}
    sizes = {"width": 48, "height": 48, "frames": 5, "min_frames": 5, "rank": 4, "batch_size": 2, "workers": 0}
    rest = {"text_encoder": "demo", "steps": 2, "learning_rate": 1e-2, "sample_every": 0}
    return {**files, **sizes, **rest, "data": data, "out": out, **changes}


def parse(settings):
    parser = argparse.ArgumentParser()
    train_command.add_arguments(parser)
    return parser.parse_args(flags(**settings))


def train(settings):
    """Runs the command in this process, and returns the result's path."""
    train_command.run(parse(settings))
    return settings["out"] / "saber.safetensors"


def config(settings):
    return config_from(parse(settings))


def shots_in(data, config, root=None):
    """As the commands find them."""
    with tempfile.TemporaryDirectory() as cache:
        found = [Entry(data.name, data, "a clip")] if is_footage(data) else read_index(data, root=root)
        return shots.plan(
            found,
            shots.scan(shots.videos_in(found), Cache(replace(config, cache=cache)), config),
            config,
        )


def is_footage(path):
    return path.is_file() and path.suffix != ".csv"


def read_clip(path, config):
    """The first."""
    shot = shots_in(path, config).shots[0]
    return next(shots.read_frames(path, [(shot.clips[0], shot.framing)], config.fps))[1]
