"""The public families against their oracle, their settings, and how their files are told apart."""

import math
import shutil
from dataclasses import replace

import comfy.model_management
import comfy.sample
import comfy.samplers
import pytest
import torch
from comfy_extras.nodes_custom_sampler import DualCFGGuider, KSamplerSelect, RandomNoise, SamplerCustomAdvanced
from comfy_extras.nodes_model_advanced import ModelSamplingSD3
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from saber_r2v.nodes.demo import SaberLoadDemo
from saber_r2v.nodes.loaders import SaberLoadModel, SaberPatchModel
from saber_r2v.nodes.references import SaberSegmentReference
from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.host.conditioning import carried_by
from saber_r2v.saber_core.host.latents import WAN
from saber_r2v.saber_core.host.patch import patch
from saber_r2v.saber_core.model.bernini import reference_size, within_token_cost
from saber_r2v.saber_core.model.checkpoint import describe
from saber_r2v.saber_core.model.family import BERNINI
from saber_r2v.saber_core.model.names import expert_of, kind_of
from saber_r2v.saber_core.sampling.guidance import Guidance
from support import dense, families, graph, weights
from support.graph import HEIGHT, LENGTH, WIDTH, encode, gap, load, load_family, picture, sample

pytestmark = [pytest.mark.host, pytest.mark.usefixtures("as_a_node")]
TEXTS = "a red cat moving left on grass", "a blue dog"
SCALES = {"cfg": 2.0, "reference_cfg": 1.5}


def sigmas(steps=3):
    shifted = ModelSamplingSD3().patch(load(), 5.0)[0]
    return comfy.samplers.calculate_sigmas(shifted.get_model_object("model_sampling"), "simple", steps)


def oracle(models, rules, images, size=(WIDTH, HEIGHT), **more):
    vae = graph.load_vae()
    z_refs = [WAN.process_in(vae.encode(image))[0] for image in images]
    noise = comfy.sample.prepare_noise(torch.zeros(1, 16, 3, size[1] // 8, size[0] // 8), 7)[0]
    texts = [graph.prompt(words)[0][0][0] for words in TEXTS]
    tensors = load_file(models / "diffusion_models/tiny_wan.safetensors")
    return families.sample(rules, tensors, noise, sigmas(), z_refs, *texts, **SCALES, **more)


def ours(model, images, **more):
    return WAN.process_in(sample(model, encode(model, images, **more), **SCALES))[0]


@pytest.mark.parametrize(
    ("family", "count", "without"),
    [
        ("skyreels", 2, {"slots": 0}),
        ("refalign", 2, {"text_for_references": True}),
        ("bernini", 2, {"projected": False}),
        ("bernini", 7, {"spread_ids": False}),
    ],
)
def test_a_family_equals_its_oracle_and_its_particular_matters(models, family, count, without):
    widths = [48 + 16 * (seed % 3) if family == "bernini" else WIDTH for seed in range(count)]
    images, rules = [picture(seed, width=width) for seed, width in enumerate(widths)], families.RULES[family]
    result = ours(load_family(family), images)
    assert gap(result, oracle(models, rules, images)) < 1e-4
    assert gap(result, oracle(models, replace(rules, **without), images)) > 5e-3


def test_bernini_clips_a_long_difference():
    difference, basis = 100 * torch.randn(2, 1, 16, 3, 6, 8)
    guided = Guidance(1, 0, projected=True).guided(basis, basis - difference, 0 * basis)
    assert gap(guided[0], families.project(difference[0], basis[0])) < 1e-4 and guided[0, :, 0].norm() <= 50.001


def test_berninis_padding_costs_no_tokens(models):
    cutout = picture(1, (16, 80, 32, 80), 128, 96)
    result = ours(load_family("bernini"), [cutout])
    assert gap(result, oracle(models, families.RULES["bernini"], [cutout[:, 16:80, 32:80, :3]])) < 1e-4


@pytest.mark.parametrize(
    ("crop", "whole", "size"),
    [
        ((4000, 3000), (4000, 3000), (848, 640)),
        ((2000, 3000), (4000, 3000), (416, 640)),
        ((100, 200), (800, 600), (240, 480)),
    ],
)
def test_berninis_reference_sizes(crop, whole, size):
    assert reference_size(crop, whole, (848, 480)) == size


def tokens_of(image):
    model = load_family("bernini")
    return carried_by(encode(model, [image], width=848, height=480, length=1).positive[0][1]).tokens.numel()


def test_a_box_that_is_squarer_than_its_photo_costs_no_more_than_it():
    photo = picture(1, (60, 1300, 300, 1450), 1824, 1368)
    result = SaberSegmentReference.execute("box", "auto", photo)
    boxed = result[0]
    assert result.ui["text"] == [f"box, shrunk to {boxed.shape[2]}x{boxed.shape[1]}: a cut-out"]
    assert boxed.shape[2] / boxed.shape[1] == pytest.approx(1150 / 1240, abs=0.005) and boxed[..., 3].all()
    assert 2000 < tokens_of(boxed) <= 2120


@given(st.tuples(*[st.integers(16, 6000)] * 2), st.tuples(*[st.floats(0.01, 1)] * 2))
def test_no_crop_costs_bernini_more_than_its_photo(photo, shares):
    def cost(crop, whole):
        return math.prod(reference_size(crop, whole, (848, 480)))

    crop = [max(1, int(side * share)) for side, share in zip(photo, shares, strict=True)]
    boxed = [max(1, int(side)) for side in within_token_cost(photo, crop)]
    assert max(cost(crop, photo), cost(boxed, boxed)) <= cost(photo, photo)


def test_berninis_second_expert_takes_over_with_lower_scales(models):
    high, low, images = load_family("bernini"), load("tiny_other", "bernini"), [picture(1), picture(2)]
    together = []

    def watch(*_):
        loaded = {patcher.model for patcher in comfy.model_management.loaded_models()}
        together.append({high.model, low.model} <= loaded)

    for model in (high, low):
        model.model.diffusion_model.register_forward_pre_hook(watch)
    for _ in range(2):
        result = WAN.process_in(sample(high, encode(high, images), low_noise_model=low, **SCALES))[0]
    rules, other = families.RULES["bernini"], load_file(models / "diffusion_models/tiny_other.safetensors")
    assert gap(result, oracle(models, rules, images, low=other)) < 1e-4
    assert gap(result, oracle(models, replace(rules, second_scale=1), images, low=other)) > 1e-2
    assert together and not any(together)


@pytest.mark.parametrize("sampler_name", ["euler", "auto"])
def test_two_experts_with_nothing_to_denoise_return_the_latent(sampler_name):
    model, video = load_family("bernini"), torch.randn(1, 16, 3, 6, 8)
    encoded = replace(encode(model), latent={"samples": video.clone()})
    result = sample(model, encoded, low_noise_model=load_family("bernini"), denoise=0.0, sampler_name=sampler_name)
    assert torch.equal(result, video)


def test_without_projection_and_cropping_bernini_equals_the_stock_node():
    stock = pytest.importorskip("comfy_extras.nodes_bernini").BerniniConditioning
    images, plain = [picture(1), picture(2, width=48)], ModelSamplingSD3().patch(graph.load_plain("tiny_wan"), 5.0)[0]
    prompts, sockets = list(map(graph.prompt, TEXTS)), dict(zip("ab", images, strict=True))
    *conds, latent = stock.execute(*prompts, graph.load_vae(), WIDTH, HEIGHT, LENGTH, 1, reference_images=sockets).args
    guider = DualCFGGuider.execute(plain, *conds, prompts[1], *SCALES.values(), "regular")[0]
    noise, euler = RandomNoise.execute(7)[0], KSamplerSelect.execute("euler")[0]
    theirs = SamplerCustomAdvanced.execute(noise, guider, euler, sigmas(), latent)[0]["samples"]
    assert gap(ours(patch(plain, replace(BERNINI, projected_guidance=False)), images), WAN.process_in(theirs)[0]) < 1e-4


@pytest.mark.parametrize("family", families.RULES)
def test_strengths_equal_a_dense_attention_bias(models, family):
    model, images, rules = load_family(family), [picture(1), picture(2)], families.RULES[family]
    result = ours(model, images, strengths="3, 0.25")
    assert gap(result, oracle(models, rules, images, strengths=[3, 0.25])) < 1e-4
    assert gap(result, oracle(models, rules, images)) > 1e-2
    assert carried_by(encode(model, images, strengths="1, 1").positive[0][1]).bias is None


def test_strengths_follow_sockets_and_dropped_tokens_on_saber(models):
    model, vae, images = load(), graph.load_vae(), [picture(1, (5, 30, 20, 41)), picture(2, (0, 16, 0, 30))]
    result = sample(model, encode(model, [images[0], None, images[1]], strengths="4, 9, 0.5"), steps=1, cfg=1.0)
    masks = [image[0, ..., 3] > 0.5 for image in images]
    pixels = [torch.where(mask[..., None], image[..., :3], 0.5) for image, mask in zip(images, masks, strict=True)]
    z_zero, *z_refs = (WAN.process_in(vae.encode(x))[0] for x in [torch.full((LENGTH, HEIGHT, WIDTH, 3), 0.5), *pixels])
    noise = comfy.sample.prepare_noise(z_zero[None], 7)[0]
    bias = torch.tensor([1, 1, 1, 4, 0.5]).log().repeat_interleave(12)
    tensors, text = load_file(models / "diffusion_models/tiny_saber.safetensors"), graph.prompt(TEXTS[0])[0][0][0]
    velocity = dense.velocity(tensors, *dense.model_input(noise, z_zero, z_refs, masks), 1, text, 3, bias=bias)
    assert gap(WAN.process_in(result)[0], noise - velocity) < 1e-4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 " * 17, "17 numbers"),
        ("much", "Write a number"),
        ("0", "from 0.01"),
        ("1, , 2", "leaves a number out"),
        (",2", "leaves a number out"),
        ("1,5", 'Write "1.5" for one number, or "1, 5" for two'),
        ("2; 0,5", 'Write "0.5" for one'),
    ],
)
def test_bad_strengths(text, cause):
    with pytest.raises(SaberError, match=cause):
        encode(load(), strengths=text)


@pytest.mark.parametrize("text", ["1, 2, 0.5", "1,2,0.5", "1; 2; .5", "1 2 0.5,"])
def test_strengths_may_name_a_last_socket_that_is_muted(text):
    bias = carried_by(encode(load(), [picture(1), picture(2)], strengths=text).positive[0][1]).bias
    assert bias.exp().tolist() == [[1] * 12 + [2] * 12]


@pytest.mark.parametrize(
    ("family", "said"),
    [
        ("saber", "50 steps of Wan's UniPC, shift 5. cfg 5, reference_cfg 1."),
        ("phantom", "50 steps of Wan's UniPC, shift 5. cfg 7.5, reference_cfg 5."),
        ("refalign", "50 steps of euler, shift 5. cfg 7.5, reference_cfg 5."),
        ("skyreels", "8 steps of Wan's UniPC, shift 5. cfg 1, reference_cfg 1."),
        ("bernini", "40 steps of Wan's UniPC, shift 5. cfg 4, reference_cfg 4.5."),
    ],
)
def test_a_new_sampler_has_the_familys_settings(family, said):
    model, names = load_family(family), ("steps", "cfg", "reference_cfg", "shift")
    inputs = graph.SaberSampler.INPUT_TYPES()["required"]
    new = {name: inputs[name][1]["default"] for name in names} | {
        "sampler_name": inputs["sampler_name"][1]["options"][0]
    }
    encoded = encode(model, [picture(1)], width=16, height=16, length=1)
    assert " ".join(graph.run_sampler(model, encoded, **new).ui["text"]) == said


def test_a_new_encode_references_has_the_models_size_and_tells_its_frame_rate():
    new = dict.fromkeys(("width", "height", "length"), 0)
    model, _, vae = SaberLoadDemo.execute().args
    demo, skyreels = (
        encode(model, [picture(1, (5, 30, 20, 41))], vae, **new),
        encode(load_family("skyreels"), [picture(1)], **new),
    )
    assert (demo.latent["samples"].shape[2:], demo.fps) == ((5, 24, 24), 8)
    assert (skyreels.latent["samples"].shape[2:], skyreels.fps) == ((31, 90, 160), 24)


@pytest.mark.parametrize(
    ("file", "kind", "expert"),
    [
        ("wan2.2_bernini_r_high_noise_fp8_scaled.safetensors", "bernini", "high"),
        ("Bernini-LowNoise.gguf", "bernini", "low"),
        ("Wan14BT2VFusioniX_Phantom_fp16.safetensors", "phantom", None),
        ("SkyReelsV3/Wan21_SkyReelsV3-R2V_fp8_scaled_mixed.safetensors", "skyreels", None),
        ("SkyReels-V2-T2V-14B.safetensors", "plain Wan T2V", None),
        ("SkyReelsV3/Wan21_SkyReelsV3-V2V_shot_fp8_scaled.safetensors", "a SkyReels model other than R2V", None),
        ("SkyReels-R2V/Wan2_1-SkyReels-V2-DF-14B-720P.safetensors", "a SkyReels model other than R2V", None),
        ("Wan21-SkyReelsV3-A2V_fp8.safetensors", "a SkyReels model other than R2V", None),
        ("diffusion_pytorch_model-refalign.safetensors", "refalign", None),
        ("RefAlign-14B\\model.safetensors", "refalign", None),
        ("phantom/wan2.2_i2v_low_noise_14B.safetensors", "Wan image-to-video", "low"),
        ("yellow_highway.safetensors", None, None),
    ],
)
def test_what_a_name_tells(file, kind, expert):
    assert (kind_of(file), expert_of(file)) == (kind, expert)


def test_auto_reads_the_name_and_extra_keys_do_no_harm(models):
    tensors = load_file(models / "diffusion_models/tiny_wan.safetensors") | {"input_mlp.0.weight": torch.ones(4, 4)}
    save_file(tensors, models / "diffusion_models/RefAlign-tiny.safetensors", weights.PLAIN)
    loaded = SaberLoadModel.execute("RefAlign-tiny.safetensors", "auto", "none", "default")
    patched = SaberPatchModel.execute(graph.load_plain("RefAlign-tiny"), "auto")
    assert loaded.ui["text"] == patched.ui["text"] == ["refalign, by the file's name."]
    assert torch.equal(sample(loaded[0]), sample(load_family("refalign")))


def test_a_name_that_contradicts_the_family_is_refused_unless_insisted_on(models):
    tensors = load_file(models / "diffusion_models/tiny_saber.safetensors")
    save_file(tensors, models / "diffusion_models/wan2.2_i2v.safetensors", weights.PLAIN)
    for name, family in (("tiny_t2v", "phantom"), ("wan2.2_i2v", "saber")):
        with pytest.raises(SaberError, match=rf"by its name {name}\.safetensors is .*ignore_name"):
            load(name, family)
        with pytest.raises(SaberError, match="by its name"):
            SaberPatchModel.execute(graph.load_plain(name), family)
        assert (
            sample(SaberLoadModel.execute(f"{name}.safetensors", family, "none", "default", True)[0]).isfinite().all()
        )


def test_one_expert_alone_or_swapped_is_refused(models):
    load_family("bernini")
    for name in ("bernini_high_noise", "bernini_low_noise"):
        shutil.copy(models / "diffusion_models/tiny_wan.safetensors", models / f"diffusion_models/{name}.safetensors")
    high, low = load("bernini_high_noise"), load("bernini_low_noise")
    for model, other in ((high, None), (low, None), (low, high)):
        with pytest.raises(SaberError, match="Connect the high-noise expert to model"):
            sample(model, low_noise_model=other)
    with pytest.raises(SaberError, match="phantom has one model"):
        sample(load_family("phantom"), low_noise_model=low)


def test_an_adapter_says_when_it_is_on_another_base(models):
    tensors = load_file(models / "loras/tiny_saber_adapter.safetensors")
    tensors["diffusion_model.patch_embedding.lora_up.weight"] *= 3
    save_file(tensors, models / "loras/based.safetensors", describe({"base": "tiny_t2v.safetensors"}, True))
    shutil.copy(models / "diffusion_models/tiny_wan.safetensors", models / "diffusion_models/phantom.safetensors")

    def said(base):
        return SaberLoadModel.execute(f"{base}.safetensors", "auto", "based.safetensors", "default").ui["text"][0]

    assert "trained on" not in said("tiny_t2v")
    assert "trained on tiny_t2v.safetensors, and is on tiny_other.safetensors" in said("tiny_other")
    with pytest.raises(SaberError, match=r"is on phantom\.safetensors\. Load that base"):
        said("phantom")
