"""The demo's parts, and that its weights really learned to use references."""

import numpy as np
import pytest
import torch

from saber_r2v.benchmarks import demo_runner, trials
from saber_r2v.saber_core.commands.cli import main
from saber_r2v.saber_core.demo import loader as demo
from saber_r2v.saber_core.demo.assets import WEIGHTS
from saber_r2v.saber_core.demo.build import recipe
from saber_r2v.saber_core.demo.build.clips import UNSEEN, draw_animation
from saber_r2v.saber_core.demo.grammar import parse
from saber_r2v.saber_core.demo.settings import FRAMES, SIDE
from saber_r2v.saber_core.demo.text import embed

pytestmark = pytest.mark.slow


def test_unseen_subjects_are_kept_and_shuffled_references_score_at_chance():
    """A short form of benchmarks/claims.py: videos of four steps. Each has another subject's prompt and seed."""
    shown, other = np.arange(12), np.arange(7, 19)
    jobs = [trials.single(n + 7, references=[trials.reference(n)], settings={"steps": 4}) for n in range(12)]
    gallery = trials.gallery(trials.peers(0))
    nearest = np.array([gallery.nearest(video.middle) for video in demo_runner.DemoRunner().make(jobs)])
    assert np.mean(nearest == shown) >= 0.75
    assert np.mean(nearest == other) <= 1 / 12


def test_a_colour_is_bound_to_its_place():
    first, second = (
        embed(parse(f"a red cup on the {a} and a blue cat on the {b}"))
        for a, b in (("left", "right"), ("right", "left"))
    )
    assert torch.equal(first.sum(0), second.sum(0)) and not torch.equal(first, second)


def test_the_codec_keeps_a_moving_clip_also_between_its_keyframes(as_a_node):
    animations = [draw_animation(np.random.default_rng([UNSEEN, seed]), SIDE) for seed in range(6)]
    vae = demo.load_vae()
    for animation in animations:
        video = torch.tensor(np.stack([animation.render(time) for time in np.linspace(0, 1, FRAMES)])) / 255
        latent = vae.encode(video)
        assert latent.shape == (1, 16, 5, SIDE // 8, SIDE // 8)
        psnr = -10 * (vae.decode(latent)[0] - video).square().mean().log10()
        assert psnr > (22 if animation.motion == "turning" else 27)


def test_the_weights_fit_in_12_mb():
    assert 0 < sum(path.stat().st_size for path in WEIGHTS.iterdir()) <= 12_000_000


def test_one_command_builds_weights_that_load_and_leaves_the_shipped_ones(tmp_path, as_a_node, monkeypatch):
    # The optimiser works in bf16, which takes most of a minute at the demo's size on a CPU without it.
    monkeypatch.setattr(recipe, "SIZES", recipe.SIZES | {"dim": 128, "num_heads": 2, "ffn_dim": 128, "num_layers": 1})
    shipped = {path: path.read_bytes() for path in WEIGHTS.iterdir()}
    with torch.inference_mode(False):
        assert main(["build-demo", "--out", str(tmp_path), "--codec-steps=1", "--steps=1", "--batch-size=1"]) == 0
    assert demo.load_model(tmp_path / "weights/model.safetensors").get_attachment("saber").name == "saber"
    assert demo.load_vae(tmp_path / "weights/codec.safetensors").encode(torch.rand(5, 16, 16, 3)).isfinite().all()
    assert shipped == {path: path.read_bytes() for path in WEIGHTS.iterdir()}
