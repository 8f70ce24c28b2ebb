"""`speed=draft`, start frames, a second pass, and what is not encoded twice."""

from collections import Counter

import comfy.sample
import pytest
import torch
from comfy_extras.nodes_context_windows import WanContextWindowsManualNode
from comfy_extras.nodes_easycache import EasyCacheNode
from scipy.fft import dctn, idctn

from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.host.latents import WAN
from saber_r2v.saber_core.model.family import FAMILIES
from saber_r2v.saber_core.sampling import draft
from support import graph
from support.graph import encode, gap, load, load_family, picture, run_sampler, sample, watched

pytestmark = [pytest.mark.host, pytest.mark.usefixtures("as_a_node")]
SIZE = {"width": 160, "height": 144, "length": 5}
DRAFT = {"speed": "draft", "steps": 12, "shift": 8.0, "cfg": 1.0}


def test_the_switch_point_and_the_enlarging_follow_the_formula():
    assert draft.switch_level((21, 60, 104)) == pytest.approx(0.74, abs=0.005)
    small, noise, s = torch.randn(1, 2, 1, 6, 8), torch.randn(1, 2, 1, 12, 16), 0.7
    spectrum = s * noise.numpy()
    spectrum[..., :6, :8] = dctn(small.numpy(), axes=(3, 4), norm="ortho")
    large, level = draft.enlarge(small, s, noise)
    assert gap(large, torch.from_numpy(idctn(spectrum, axes=(3, 4), norm="ortho")) * 2 / (1 + s)) < 1e-5
    assert level == pytest.approx(2 * s / (1 + s))


def test_an_enlarged_latent_has_the_signal_and_noise_of_its_level_at_any_ratio():
    generator = torch.Generator().manual_seed(0)
    small, noise = (torch.randn(200, *size, generator=generator) for size in ((10, 10), (18, 20)))
    large, level = draft.enlarge(0.4 * 3 + 0.6 * small, 0.6, noise)
    assert (float(large.mean()), float(large.std())) == pytest.approx(((1 - level) * 3, level), abs=0.01)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_steps_asked_for_are_taken_and_the_noisiest_at_half_size(family):
    model, passes = watched(load_family(family))
    result = run_sampler(model, encode(model, **SIZE), **DRAFT)
    sizes = [tuple(x.shape[3:]) for x, _ in passes]
    small = sizes.count((10, 10))
    assert sizes == [(10, 10)] * small + [(18, 20)] * (12 - small) and 2 <= small <= 10
    assert passes[small - 1][1] > draft.switch_level((2, 18, 20))
    assert f"the first {small} were at half size" in result.ui["text"][-1] and result[0]["samples"].isfinite().all()


@pytest.mark.parametrize("sampler_name", ["euler", "uni_pc", "auto"])
def test_the_full_stage_starts_from_the_small_stages_own_latent(sampler_name):
    """A model that always predicts a level of 2 makes every latent known in advance."""
    model, passes = load(), []

    def constant(_, args):
        passes.append((args["input"].clone(), float(args["timestep"][0])))
        return torch.full_like(args["input"], 2.0)

    model.set_model_unet_function_wrapper(constant)
    sample(model, encode(model, **SIZE), **DRAFT | {"sampler_name": sampler_name})
    first, level = next((x, level) for x, level in passes if x.shape[3] == 18)
    assert float(first.mean()) == pytest.approx(2 * (1 - level), abs=0.03)
    assert float(first.std()) == pytest.approx(level, abs=0.03)


@pytest.mark.parametrize("changes", [{"denoise": 0.3}, {"steps": 3}])
def test_where_it_cannot_apply_it_runs_exact_and_says_so(changes):
    model = load()
    encoded = encode(model, **SIZE)
    result = run_sampler(model, encoded, **DRAFT | changes)
    assert "It ran exact" in result.ui["text"][-1]
    assert torch.equal(result[0]["samples"], sample(model, encoded, **DRAFT | changes | {"speed": "exact"}))


def test_easycache_skips_passes_at_both_sizes_and_stays_near_the_plain_draft():
    model, widths, settings = load(), [], DRAFT | {"steps": 30}
    encoded = encode(model, **SIZE)
    model.model.diffusion_model.patch_embedding.register_forward_pre_hook(lambda _, x: widths.append(x[0].shape[-1]))
    plain, computed = sample(model, encoded, **settings), Counter(widths)
    widths.clear()
    cached = sample(EasyCacheNode.execute(model, 1.0, 0.0, 0.95, False)[0], encoded, **settings)
    assert 0 < widths.count(10) < computed[10] and 0 < widths.count(20) < computed[20]
    assert (cached - plain).norm() < 0.2 * plain.norm()


@pytest.mark.parametrize("sampler_name", ["euler", "auto"])
def test_with_context_windows_and_two_experts(sampler_name):
    settings = DRAFT | {"sampler_name": sampler_name}
    windows = {"context_overlap": 4, "context_schedule": "standard_static", "context_stride": 1, "closed_loop": False}
    windows |= {"fuse_method": "pyramid", "freenoise": False, "context_length": 9}
    encoded = encode(load(), **SIZE | {"length": 9})
    plain = sample(load(), encoded, **settings)
    windowed = WanContextWindowsManualNode.execute(model=load(), **windows)[0]
    assert gap(sample(windowed, encoded, **settings), plain) < 1e-4
    assert sample(windowed, encode(load(), **SIZE | {"length": 17}), **settings).isfinite().all()
    model = load_family("bernini")
    encoded = encode(model, **SIZE)
    assert (
        gap(
            sample(model, encoded, low_noise_model=load_family("bernini"), **settings),
            sample(model, encoded, **settings),
        )
        < 1e-4
    )


@pytest.mark.parametrize("sampler_name", ["euler", "auto"])
@pytest.mark.parametrize("speed", ["exact", "draft"])
def test_start_frames_are_kept_and_are_shown_to_the_model(speed, sampler_name):
    frames, vae = torch.cat([picture(seed, None, 160, 144) for seed in range(5)]), graph.shared_vae()
    encoded = encode(load(), vae=vae, start_frames=frames, **SIZE | {"length": 13})
    video = sample(load(), encoded, **DRAFT | {"speed": speed, "sampler_name": sampler_name})
    assert gap(video[:, :, :2], vae.encode(frames)) < 1e-4
    beside = encoded.positive[0][1]["model_conds"]["saber_references"].references.video_channels
    assert beside[0, :4].mean((0, 2, 3)).tolist() == [1, 1, 0, 0]
    assert gap(beside[:, 4:, :2], WAN.process_in(vae.encode(frames))) < 1e-5


@pytest.mark.parametrize(
    ("family", "shape", "cause"),
    [
        ("phantom", (1, 48, 64), r"tiny_wan\.safetensors was not trained"),
        ("saber", (3, 48, 64), r"start_frames is 3.*Use 1 or 5"),
        ("saber", (9, 48, 64), "raise length"),
        ("saber", (1, 64, 64), "another shape"),
    ],
)
def test_start_frames_that_cannot_be_used(family, shape, cause):
    with pytest.raises(SaberError, match=cause):
        encode(load_family(family), start_frames=torch.rand(*shape, 3))


@pytest.mark.parametrize("family", ["saber", "phantom"])
def test_a_second_pass_refits_the_references_to_a_larger_video(family):
    model, larger = load_family(family), {"samples": torch.randn(1, 16, 3, 12, 16)}
    first, direct = encode(model), encode(model, width=128, height=96)
    first.latent = direct.latent = larger
    assert torch.equal(sample(model, first, denoise=0.4), sample(model, direct, denoise=0.4))


def test_a_new_prompt_or_seed_or_a_restart_encodes_nothing_again():
    def counted_vae():
        vae = graph.load_vae()
        vae.first_stage_model.encoder.register_forward_pre_hook(lambda _, args: widths.append(args[0].shape[-1]))
        return vae

    model, widths, size = load(), [], SIZE | {"width": 176}
    vae = counted_vae()
    first = sample(model, encode(model, vae=vae, **size), **DRAFT)
    widths.clear()
    sample(model, encode(model, vae=vae, positive=graph.prompt("a cat"), **size), **DRAFT, seed=1)
    assert widths == []
    assert torch.equal(sample(model, encode(model, vae=counted_vae(), **size), **DRAFT), first)
    assert widths.count(176) == 3, "the three references, and no grey video"


def test_each_video_of_a_batch_has_a_latent_of_its_own_and_the_limit_counts_them():
    latents = encode(load(), batch_size=3).latents
    noises = [comfy.sample.prepare_noise(latent["samples"], 7, latent["batch_index"]) for latent in latents]
    assert torch.equal(torch.cat(noises), comfy.sample.prepare_noise(torch.zeros(3, 16, 3, 6, 8), 7))
    with pytest.raises(SaberError, match="batch_size"):
        encode(load(), [picture(1)], width=832, height=480, length=81, batch_size=64)
