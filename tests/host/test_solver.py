"""`sampler_name` auto against diffusers, whose scheduler the families' authors use; and the host's other samplers."""

from dataclasses import replace
from functools import partial

import comfy.sample
import comfy.samplers
import numpy as np
import pytest
import torch
from comfy_extras.nodes_model_advanced import ModelSamplingSD3
from diffusers import UniPCMultistepScheduler, WanTransformer3DModel
from diffusers.loaders.single_file_utils import convert_wan_transformer_to_diffusers
from safetensors.torch import load_file

from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.host.latents import WAN
from support import dense, families, graph
from support.graph import OWN, encode, gap, load, load_family, picture, sample, watched

pytestmark = [pytest.mark.host, pytest.mark.usefixtures("as_a_node")]
TEXTS = "a red cat moving left on grass", "a blue dog"
SIZE = {"width": 32, "height": 32, "length": 5}
NOISE = comfy.sample.prepare_noise(torch.zeros(1, 16, 2, 4, 4), 7)[0]
CFG_PP = [name for name in comfy.samplers.SAMPLER_NAMES if "cfg_pp" in name]


def authors_loop(velocity, steps, start=NOISE, skipped=0):
    """`velocity(z, sigma, time)`. The noise levels are given, since diffusers' own have moved from Wan's by 0.001."""
    scheduler = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=5.0)
    scheduler.set_timesteps(sigmas=np.linspace(0.999, 0, steps + 1)[skipped:-1])
    z = start.double()
    for timestep, sigma in zip(scheduler.timesteps, scheduler.sigmas, strict=False):
        z = scheduler.step(velocity(z, float(sigma), int(timestep) / 1000)[None], timestep, z[None]).prev_sample[0]
    return z


def inputs():
    """Two pictures, their latents, and the two prompts."""
    images = [picture(seed, None, 32, 32) for seed in (1, 2)]
    z_refs = [WAN.process_in(graph.shared_vae().encode(image))[0] for image in images]
    return images, z_refs, [graph.prompt(words)[0][0][0] for words in TEXTS]


def off_by(ours, theirs):
    return float((WAN.process_in(ours)[0] - theirs).norm() / theirs.norm())


@pytest.mark.parametrize(
    ("family", "steps", "cfg", "reference_cfg", "experts"),
    [("phantom", 50, 7.5, 5, 1), ("skyreels", 8, 1, 1, 1), ("bernini", 40, 4, 4.5, 1), ("bernini", 40, 4, 4.5, 2)],
)
def test_a_family_at_its_own_settings_ends_where_its_authors_do(models, family, steps, cfg, reference_cfg, experts):
    model, (images, z_refs, texts) = load_family(family), inputs()
    weights, other = (load_file(models / f"diffusion_models/tiny_{name}.safetensors") for name in ("wan", "other"))
    guided = partial(families.guided, families.RULES[family], weights, low=other if experts == 2 else None)
    theirs = authors_loop(lambda *state: guided(*state, z_refs, *texts, cfg, reference_cfg), steps)
    second = load("tiny_other", family) if experts == 2 else None
    run = partial(sample, model, encode(model, images, **SIZE), low_noise_model=second)
    assert off_by(run(**OWN), theirs) < 1e-4
    assert off_by(run(**OWN | {"sampler_name": "uni_pc"}), theirs) > 2e-3


@pytest.mark.parametrize("denoise", [1.0, 0.5])
def test_saber_at_its_own_settings_ends_where_wans_loop_does(models, denoise):
    images, z_refs, texts = inputs()
    weights, masks = load_file(models / "diffusion_models/tiny_saber.safetensors"), torch.ones(2, 32, 32) > 0
    z_zero = WAN.process_in(graph.shared_vae().encode(torch.full((5, 32, 32, 3), 0.5)))[0]

    def velocity(z, _sigma, time):
        x, valid = dense.model_input(z, z_zero, z_refs, masks)
        positive, negative = (dense.velocity(weights, x, valid, time, text, 2) for text in texts)
        return negative + 5 * (positive - negative)

    encoded = encode(load(), images, **SIZE)
    if denoise == 1:
        theirs = authors_loop(velocity, 50)
    else:
        encoded.latent = {"samples": WAN.process_out(z_zero[None])}
        theirs = authors_loop(velocity, 100, torch.lerp(z_zero, NOISE, 5 * 0.4995 / (1 + 4 * 0.4995)), skipped=50)
    assert off_by(sample(load(), encoded, **OWN, denoise=denoise), theirs) < 1e-4


def test_skyreels_ends_where_diffusers_wan_does(models):
    images, z_refs, (text, _) = inputs()
    dit = WanTransformer3DModel(num_attention_heads=1, attention_head_dim=128, text_dim=32, ffn_dim=128, num_layers=3)
    dit.load_state_dict(
        convert_wan_transformer_to_diffusers(load_file(models / "diffusion_models/tiny_wan.safetensors"))
    )

    def velocity(z, _sigma, time):
        frames = torch.cat([z.float(), *z_refs, 0 * z_refs[0], 0 * z_refs[0]], dim=1)
        return dit(frames[None], torch.tensor([round(time * 1000)]), text[None]).sample[0, :, :2]

    model = load_family("skyreels")
    assert off_by(sample(model, encode(model, images, **SIZE), **OWN), authors_loop(velocity, 8)) < 1e-4


def test_berninis_first_expert_takes_17_of_40_steps():
    (high, first), (low, second) = watched(load_family("bernini")), watched(load("tiny_other", "bernini"))
    sample(high, encode(high, inputs()[0], **SIZE), low_noise_model=low, **OWN)
    assert (len(first), len(second)) == (3 * 17, 3 * 23) and int(1000 * second[-1][1]) == 113


def test_a_workflow_that_names_uni_pc_keeps_the_hosts():
    encoded, shifted = encode(load()), ModelSamplingSD3().patch(load(), 5.0)[0]
    stock = graph.stock_sample(shifted, encoded, sampler_name="uni_pc", steps=6)
    assert gap(sample(load(), encoded, sampler_name="uni_pc", steps=6), stock) < 1e-5


@pytest.mark.parametrize("steps", [1, 2, 9])
@pytest.mark.parametrize("scheduler", comfy.samplers.SCHEDULER_NAMES)
def test_on_any_scheduler_a_steady_prediction_is_reached(scheduler, steps):
    model = load()
    model.set_model_unet_function_wrapper(lambda _, args: torch.full_like(args["input"], 2.0))
    run = partial(sample, model, encode(model, inputs()[0], **SIZE), sampler_name="auto", scheduler=scheduler)
    if (scheduler, steps) == ("kl_optimal", 1):
        with pytest.raises(SaberError, match="kl_optimal cannot make 1 step"):
            run(steps=steps)
    else:
        assert gap(WAN.process_in(run(steps=steps)), torch.tensor(2.0)) < 1e-4


@pytest.mark.parametrize("sampler_name", ["auto", "uni_pc", "dpmpp_2m", "euler_ancestral", "heun", *CFG_PP])
def test_the_solver_keeps_its_history_across_the_experts(sampler_name):
    model, options = load_family("bernini"), {"steps": 8, "cfg": 1.0, "sampler_name": sampler_name}
    run = partial(sample, model, encode(model, inputs()[0], **SIZE), **options)
    assert gap(run(low_noise_model=load_family("bernini")), run()) < 1e-5


@pytest.mark.parametrize("sampler_name", ["euler_ancestral", "dpmpp_2m_sde", "lcm"])
def test_a_batchs_videos_are_as_unlike_as_two_seeds(sampler_name):
    encoded = encode(load(), inputs()[0], batch_size=2, **SIZE)
    run = partial(sample, load(), sampler_name=sampler_name, steps=8, cfg=1.0)
    first, second = (run(replace(encoded, latent=latent)) for latent in encoded.latents)
    alone = encode(load(), inputs()[0], **SIZE)
    assert (second - first).norm() > 0.8 * (run(alone, seed=8) - first).norm()
    assert torch.equal(first, run(alone))
