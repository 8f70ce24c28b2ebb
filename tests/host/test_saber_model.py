"""The masked-attention DiT, through the nodes on the real host."""

import comfy.latent_formats
import comfy.sample
import comfy.samplers
import nodes as stock
import pytest
import torch
from comfy_extras.nodes_custom_sampler import DualCFGGuider, KSamplerSelect, RandomNoise, SamplerCustomAdvanced
from comfy_extras.nodes_model_advanced import ModelSamplingSD3
from comfy_extras.nodes_wan import WanPhantomSubjectToVideo
from safetensors.torch import load_file

from support import dense, graph
from support.graph import HEIGHT, LENGTH, WIDTH, encode, gap, load, picture, pictures, sample

pytestmark = [pytest.mark.host, pytest.mark.usefixtures("as_a_node")]
WAN = comfy.latent_formats.Wan21()


def shifted(model):
    return ModelSamplingSD3().patch(model, 5.0)[0]


def sigmas(model):
    return comfy.samplers.calculate_sigmas(shifted(model).get_model_object("model_sampling"), "simple", 3)


def oracle(models, cfg=2.0, reference_cfg=1.0, masked=True):
    vae = graph.load_vae()
    masks = [image[0, ..., 3] > 0.5 if image.shape[-1] == 4 else torch.ones(HEIGHT, WIDTH) > 0 for image in pictures()]
    greyed = [torch.where(mask[..., None], image[..., :3], 0.5) for image, mask in zip(pictures(), masks, strict=True)]
    z_zero, *z_refs = (WAN.process_in(vae.encode(x))[0] for x in [torch.full((LENGTH, HEIGHT, WIDTH, 3), 0.5), *greyed])
    texts = [graph.prompt(words)[0][0][0] for words in ("a red cat moving left on grass", "a blue dog")]
    noise = comfy.sample.prepare_noise(z_zero[None], 7)[0]
    weights = load_file(models / "diffusion_models/tiny_saber.safetensors")
    return dense.sample(weights, noise, sigmas(load()), z_zero, z_refs, masks, *texts, cfg, reference_cfg, masked)


@pytest.mark.parametrize(("cfg", "reference_cfg"), [(2, 1), (1, 1), (3, 2), (2, 2), (1, 2), (0, 2)])
def test_sampler_equals_the_dense_mask(models, cfg, reference_cfg):
    ours = WAN.process_in(sample(load(), cfg=cfg, reference_cfg=reference_cfg))[0]
    assert gap(ours, oracle(models, cfg, reference_cfg)) < 1e-4


def test_stock_ksampler_equals_the_dense_mask_and_the_mask_matters(models):
    ours = WAN.process_in(graph.stock_sample(shifted(load()), encode(load())))[0]
    assert gap(ours, oracle(models)) < 1e-4
    assert gap(ours, oracle(models, masked=False)) > 1e-2


def test_phantom_equals_the_stock_node_with_dual_cfg():
    references = [picture(1, (5, 30, 20, 41)), picture(3)]
    model = load("tiny_wan", "phantom")
    ours = sample(model, encode(model, references), cfg=7.5, reference_cfg=5.0)

    on_white = torch.where(references[0][..., 3:] > 0.5, references[0][..., :3], 1.0)
    prompts = graph.prompt("a red cat moving left on grass"), graph.prompt("a blue dog")
    *conds, latent = WanPhantomSubjectToVideo.execute(
        *prompts, graph.load_vae(), WIDTH, HEIGHT, LENGTH, 1, torch.cat([on_white, references[1]])
    ).args
    plain = shifted(graph.load_plain("tiny_t2v"))
    guider = DualCFGGuider.execute(plain, *conds, 7.5, 5.0, "regular")[0]
    noise, euler = RandomNoise.execute(7)[0], KSamplerSelect.execute("euler")[0]
    theirs = SamplerCustomAdvanced.execute(noise, guider, euler, sigmas(plain), latent)[0]["samples"]
    assert gap(ours, theirs) < 1e-4


@pytest.mark.parametrize("size", [(WIDTH, HEIGHT), (150, 201), (20, 24)])
def test_only_the_subject_matters(size):
    model, (width, height) = load(), size
    original = picture(1, (4, height // 2, 3, width // 2), width, height)
    other = picture(2, None, width, height)
    hidden, visible = original.clone(), original.clone()
    hidden[..., :3] = torch.where(original[..., 3:] > 0, original[..., :3], other)
    visible[..., :3] = torch.where(original[..., 3:] > 0, other, original[..., :3])
    base, same, changed = (sample(model, encode(model, [image])) for image in (original, hidden, visible))
    assert torch.equal(base, same)
    assert gap(base, changed) > 1e-3


def test_each_of_four_references_has_an_effect_in_sockets_or_in_a_batch():
    model, box = load(), (8, 40, 8, 50)
    four = [picture(seed, box) for seed in range(4)]
    base = sample(model, encode(model, four))
    assert torch.equal(base, sample(model, encode(model, [torch.cat(four)])))
    for index in range(4):
        swapped = [*four[:index], picture(9, box), *four[index + 1 :]]
        assert gap(base, sample(model, encode(model, swapped))) > 1e-3


def test_sockets_keep_their_order_past_ten_and_skip_muted_ones():
    model, box = load(), (8, 24, 8, 24)
    first, second = picture(1, box), picture(2, box)
    scattered = encode(model, [None, None, first, *[None] * 7, second])
    assert torch.equal(sample(model, scattered), sample(model, encode(model, [first, second])))


@pytest.mark.parametrize("length", [1, 5, 13])
def test_the_video_has_the_frames_asked_for(length):
    model = load()
    latent = {"samples": sample(model, encode(model, length=length), steps=1)}
    assert stock.VAEDecode().decode(graph.load_vae(), latent)[0].shape == (length, HEIGHT, WIDTH, 3)


def count_passes(model, **settings):
    model, passes = graph.watched(model)
    sample(model, encode(model, length=1), **settings)
    return len(passes)


@pytest.mark.parametrize(("cfg", "reference_cfg", "each"), [(1, 1, 1), (5, 1, 2), (5, 5, 2), (7.5, 5, 3)])
def test_a_pass_that_cancels_is_never_run(cfg, reference_cfg, each):
    assert count_passes(load(), cfg=cfg, reference_cfg=reference_cfg) == 3 * each


@pytest.mark.parametrize(("family", "cfg", "reference_cfg", "exact"), [("saber", 5, 1, 100), ("phantom", 7.5, 5, 150)])
def test_fast_runs_two_and_a_half_times_fewer_passes(family, cfg, reference_cfg, exact):
    model = load("tiny_saber" if family == "saber" else "tiny_wan", family)
    settings = {"steps": 50, "cfg": cfg, "reference_cfg": reference_cfg, "sampler_name": "uni_pc"}
    assert count_passes(model, speed="fast", **settings) <= exact / 2.5


def test_fast_leaves_a_few_step_run_alone():
    assert torch.equal(sample(load(), steps=4, cfg=1.0, speed="fast"), sample(load(), steps=4, cfg=1.0))


def test_the_grey_video_is_encoded_once_and_serves_shorter_videos():
    model, vae, lengths = load(), graph.load_vae(), []
    vae.first_stage_model.encoder.register_forward_pre_hook(lambda _, args: lengths.append(args[0].shape[2]))
    encode(model, vae=vae, length=13)
    lengths.clear()
    reused = encode(model, [picture(5)], vae=vae, positive=graph.prompt("a cat"))
    assert lengths == [1]
    fresh = encode(model, [picture(5)], vae=graph.load_vae(), positive=graph.prompt("a cat"))
    assert gap(sample(model, reused), sample(model, fresh)) < 1e-4
