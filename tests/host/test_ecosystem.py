"""The rest of ComfyUI keeps working with a Saber model."""

import copy
from functools import partial

import comfy.model_management
import comfy.sd
import nodes as stock
import pytest
import torch
from comfy_extras import nodes_custom_sampler as custom
from comfy_extras.nodes_context_windows import WanContextWindowsManualNode
from comfy_extras.nodes_easycache import EasyCacheNode
from comfy_extras.nodes_model_advanced import ModelSamplingSD3
from comfy_extras.nodes_slg import SkipLayerGuidanceDiT, SkipLayerGuidanceDiTSimple
from comfy_extras.nodes_torch_compile import set_torch_compile_wrapper
from safetensors.torch import load_file, save_file

from saber_r2v.nodes.demo import SaberLoadDemo
from saber_r2v.nodes.loaders import SaberPatchModel
from saber_r2v.saber_core.host.conditioning import first_carried
from saber_r2v.saber_core.host.latents import WAN
from saber_r2v.saber_core.host.patch import family_of
from saber_r2v.saber_core.model.checkpoint import describe
from saber_r2v.saber_core.model.family import FAMILIES
from support import graph, weights
from support.graph import encode, gap, load, load_plain, picture, sample, with_lora

pytestmark = [pytest.mark.host, pytest.mark.usefixtures("as_a_node")]


@pytest.fixture(name="load", params=FAMILIES)
def load_each_family(request):
    return partial(graph.load_family, request.param)


def patched(model, family="saber"):
    return SaberPatchModel.execute(model, family)[0]


def follows_references(model, **options):
    box = (8, 40, 8, 50)
    first, second = (sample(model, encode(model, [picture(seed, box)], **options)) for seed in (1, 2))
    return first.isfinite().all() and gap(first, second) > 1e-3


def test_lora_before_and_after_the_patch(load):
    family = family_of(load()).name
    before = sample(
        patched(with_lora(load_plain("tiny_saber" if family == "saber" else "tiny_wan"), "tiny_style"), family)
    )
    assert torch.equal(before, sample(with_lora(load(), "tiny_style")))
    assert gap(before, sample(load())) > 1e-2


def test_an_adapter_widens_the_model_from_either_loader_before_or_after_the_patch():
    ours = sample(load("tiny_t2v", adapter="tiny_saber_adapter"))
    assert torch.equal(ours, sample(patched(with_lora(load_plain("tiny_t2v"), "tiny_saber_adapter"))))
    assert torch.equal(ours, sample(with_lora(patched(load_plain("tiny_t2v")), "tiny_saber_adapter")))


SOURCES = pytest.mark.parametrize(
    "source",
    [partial(load, "tiny_t2v", adapter="tiny_saber_adapter"), *(partial(graph.load_family, name) for name in FAMILIES)],
    ids=["an adapter", *FAMILIES],
)


@SOURCES
def test_fp8_weights(source):
    small = source(dtype="fp8_e4m3fn")
    assert small.model.diffusion_model.blocks[0].ffn[0].weight.dtype == torch.float8_e4m3fn
    whole = sample(source())
    assert (sample(small) - whole).norm() < 0.15 * whole.norm()


@SOURCES
def test_offloaded_weights(source, monkeypatch):
    expected, model = sample(source()), source()
    # On a CPU the host never offloads by itself, so give its own partial load next to no memory.
    monkeypatch.setattr(model.__class__, "partially_load", lambda self, device, *_, **__: starve(self, device))
    result = sample(model)
    assert model.model.model_lowvram
    assert gap(result, expected) < 1e-4


def starve(model, device):
    model.patch_model(device, lowvram_model_memory=1)
    return 0


def test_a_model_from_another_loader_and_patched_twice(models):
    tensors = load_file(models / "diffusion_models/tiny_saber.safetensors")
    options = {"custom_operations": comfy.ops.manual_cast}
    other = comfy.sd.load_diffusion_model_state_dict(tensors, options, metadata=weights.PLAIN)
    assert gap(sample(patched(patched(other))), sample(load())) < 1e-5


def test_auto_reads_the_metadata_behind_the_stock_loader():
    assert torch.equal(sample(patched(load_plain("tiny_saber"), "auto")), sample(load()))


@pytest.mark.parametrize("reference_cfg", [1.0, 3.0])
def test_easycache(load, reference_cfg):
    run = partial(sample, steps=12, reference_cfg=reference_cfg)
    never, often = (EasyCacheNode.execute(load(), threshold, 0.15, 0.95, False)[0] for threshold in (0.0, 0.5))
    exact = run(load())
    assert gap(run(never), exact) < 1e-5
    assert 1e-4 < (run(often) - exact).norm() / exact.norm() < 0.5


def test_context_windows(load):
    def windowed(frames):
        inputs = {"context_overlap": 4, "context_schedule": "standard_static", "context_stride": 1}
        inputs |= {"closed_loop": False, "fuse_method": "pyramid", "freenoise": False}
        return WanContextWindowsManualNode.execute(model=load(), context_length=frames, **inputs)[0]

    # Three latent frames and three references: a window must not mistake the references for video.
    assert gap(sample(windowed(9)), sample(load())) < 1e-5
    assert gap(sample(windowed(5)), sample(load())) > 1e-3
    assert follows_references(windowed(9), length=25)


@pytest.mark.parametrize("layers", ["0", "1", "2"])
def test_skip_layer_guidance_on_the_first_a_middle_and_the_last_block(load, layers):
    guided = SkipLayerGuidanceDiT.execute(load(), 1.0, 0.0, 1.0, layers)[0]
    without_block = load()
    block = without_block.model.diffusion_model.blocks[int(layers)]
    block.forward = lambda x, **_: x
    one_step = partial(sample, steps=1, cfg=1.0)
    assert gap(one_step(guided), 2 * one_step(load()) - one_step(without_block)) < 1e-4


@pytest.mark.parametrize(("cfg", "reference_cfg"), [(3, 2), (1, 2)])
def test_cfg_hooks_act_on_all_three_passes(load, cfg, reference_cfg):
    run = partial(sample, steps=1, cfg=cfg, reference_cfg=reference_cfg)
    seen, zeroed, positive_only = load(), load(), load()
    results = []
    seen.set_model_sampler_post_cfg_function(lambda args: results.append(args["denoised"]) or args["denoised"])
    assert gap(WAN.process_in(run(seen)), results[0]) < 1e-4
    zeroed.set_model_sampler_post_cfg_function(lambda args: torch.zeros_like(args["denoised"]))
    assert WAN.process_in(run(zeroed)).abs().max() < 1e-4
    positive_only.set_model_sampler_cfg_function(lambda args: args["cond"])
    assert gap(run(positive_only), sample(load(), steps=1, cfg=1.0)) < 1e-4


def overridden(model, cfg, start=0.0):
    if not hasattr(custom, "CFGOverride"):
        pytest.skip("this ComfyUI has no CFG Override")
    return custom.CFGOverride.execute(ModelSamplingSD3().patch(model, 5.0)[0], cfg, start, 1.0)[0]


@pytest.mark.parametrize("reference_cfg", [-1.0, 2.0])
@pytest.mark.parametrize("cfg", [1.0, 3.0])
def test_cfg_override_on_every_step_equals_typing_it(load, cfg, reference_cfg):
    run = partial(sample, encoded=encode(load()), steps=2, reference_cfg=reference_cfg)
    assert torch.equal(run(overridden(load(), cfg), cfg=6.0), run(load(), cfg=cfg))
    assert gap(run(load(), cfg=6.0), run(load(), cfg=cfg)) > 0.01


@pytest.mark.parametrize(("reference_cfg", "unguided"), [(-1.0, 1), (5.0, 3)])
def test_where_cfg_is_1_a_reference_cfg_that_was_not_typed_is_1_too(reference_cfg, unguided):
    model, passes = graph.watched(graph.load_family("phantom"))
    said = graph.run_sampler(model, steps=4, cfg=1.0, reference_cfg=reference_cfg).ui["text"]
    assert len(passes) == 4 * unguided and f"cfg 1, reference_cfg {abs(reference_cfg):g}." in said
    passes.clear()
    said = graph.run_sampler(overridden(model, 1.0, 0.4), steps=4, cfg=-1.0, reference_cfg=reference_cfg).ui["text"]
    assert len(passes) == 2 * 3 + 2 * unguided and "Override set cfg to 1 " in said[-1]


def test_multigpu_splits_the_three_passes_and_gives_one_devices_result(load, monkeypatch):
    """The host's own node and threads, with two names for the CPU as its devices."""
    node = pytest.importorskip("comfy_extras.nodes_multigpu").MultiGPUCFGSplitNode
    model = with_lora(load(), "tiny_style")
    encoded = encode(model, strengths="2, 0.5")
    run = partial(sample, encoded=encoded, sampler_name="auto", cfg=3.0, reference_cfg=2.0)
    expected, seen = run(model), []

    def note_device(apply, args):
        seen.extend([args["c"]["transformer_options"]["multigpu_thread_device"]] * len(args["input"]))
        return apply(args["input"], args["timestep"], **args["c"])

    devices = [model.load_device, torch.device("cpu", 1)]
    monkeypatch.setattr(comfy.model_management, "get_all_torch_devices", lambda **_: devices)
    split = node.execute(model, 2)[0]
    split.set_model_unet_function_wrapper(note_device)
    assert gap(run(split), expected) < 1e-4
    assert [seen.count(device) for device in devices] == [6, 3]


def test_simple_skip_layer_guidance_skips_in_both_negative_passes():
    without_block = load()
    without_block.model.diffusion_model.blocks[1].forward = lambda x, **_: x
    positive = sample(load(), steps=1, cfg=1.0)
    negative, none = (sample(without_block, steps=1, cfg=0.0, reference_cfg=scale) for scale in (1.0, 0.0))
    guided = sample(SkipLayerGuidanceDiTSimple.execute(load(), 0.0, 1.0, "1")[0], steps=1, cfg=3.0, reference_cfg=2.0)
    assert gap(guided, none + 2 * (negative - none) + 3 * (positive - negative)) < 1e-3


def test_an_adapter_is_known_whatever_the_order_of_loras_and_patch(models):
    tensors = load_file(models / "loras/tiny_saber_adapter.safetensors")
    tensors["diffusion_model.patch_embedding.lora_up.weight"] *= 2
    save_file(tensors, models / "loras/unmasked.safetensors", describe({}, attention_mask=False))
    before = patched(with_lora(with_lora(load_plain("tiny_t2v"), "unmasked"), "tiny_style"), "auto")
    after = with_lora(with_lora(patched(load_plain("tiny_t2v")), "unmasked"), "tiny_style")
    assert not family_of(before).attention_mask and not family_of(after).attention_mask
    assert torch.equal(sample(before), sample(after))


def test_torch_compile_follows_changing_references(load):
    torch.compiler.reset()
    compiled = load()
    set_torch_compile_wrapper(compiled, backend="eager")
    for box in ((0, 16, 0, 32), (32, 48, 32, 64)):
        references = encode(compiled, [picture(1, box)])
        assert gap(sample(compiled, references, steps=2), sample(load(), references, steps=2)) < 1e-4


def test_custom_samplers():
    model = ModelSamplingSD3().patch(load(), 5.0)[0]
    encoded = encode(model)
    guider = custom.CFGGuider.execute(model, encoded.positive, encoded.negative, 2.0)[0]
    sigmas = custom.BasicScheduler.execute(model, "simple", 3, 1.0)[0]
    noise, heun = custom.RandomNoise.execute(7)[0], custom.KSamplerSelect.execute("heun")[0]
    result = custom.SamplerCustomAdvanced.execute(noise, guider, heun, sigmas, encoded.latent)[0]["samples"]
    assert gap(result, sample(load(), sampler_name="heun")) < 1e-5


def test_a_batch_gives_each_video_as_it_would_come_alone(load):
    model = load()
    together, alone = encode(model), encode(model)
    together.latent = {"samples": together.latent["samples"].expand(3, -1, -1, -1, -1)}
    batch = sample(model, together, reference_cfg=3.0)
    alone.latent["batch_index"] = [2]
    assert gap(batch[2:], sample(model, alone, reference_cfg=3.0)) < 1e-4
    assert gap(batch[0], batch[1]) > 0.1


@pytest.mark.parametrize("sampler_name", ["euler", "auto"])
def test_a_noise_mask_keeps_the_masked_out_part(load, sampler_name):
    model = load()
    encoded = encode(model)
    start = torch.randn_like(encoded.latent["samples"])
    mask = torch.ones(1, 1, graph.HEIGHT, graph.WIDTH)
    mask[..., :32] = 0
    encoded.latent = {"samples": start, "noise_mask": mask}
    result = sample(model, encoded, denoise=0.7, sampler_name=sampler_name)
    assert gap(result[..., :3], start[..., :3]) < 1e-4 < gap(result[..., 5:], start[..., 5:])


@pytest.mark.parametrize("demo", [False, True])
def test_tiled_decode(demo):
    vae = SaberLoadDemo.execute()[2] if demo else graph.load_vae()
    ramp = torch.linspace(0.2, 0.8, 192).view(1, 1, -1, 1).expand(9, 128, -1, 3)
    latent = {"samples": vae.encode(ramp)}
    whole, tiled = stock.VAEDecode().decode(vae, latent)[0], stock.VAEDecodeTiled().decode(vae, latent, 128, 32)[0]
    assert tiled.shape == whole.shape == ramp.shape
    assert (tiled - whole).abs().mean() < (0.01 if demo else 0.1)


def test_sampling_twice_gives_the_same_video_and_changes_no_input():
    model, text, images = load(), graph.prompt("a cat"), graph.pictures()
    encoded = encode(model, images, positive=text)
    references = first_carried(extras for _, extras in encoded.positive)
    before = copy.deepcopy((references.streams[0], references.video_channels, model.model_options))
    assert torch.equal(sample(model, encoded, reference_cfg=3.0), sample(model, encoded, reference_cfg=3.0))
    assert "model_conds" not in text[0][1]
    assert encoded.positive[0][1].keys() == {*text[0][1], "model_conds"}
    assert len(encoded.positive[0][1]["model_conds"]) == 1
    assert torch.equal(before[0], references.streams[0]) and torch.equal(before[1], references.video_channels)
    assert before[2] == model.model_options and not encoded.latent["samples"].any()
    assert all(map(torch.equal, images, graph.pictures()))


def test_the_memory_estimate_counts_reference_tokens(monkeypatch):
    asked, real = [], comfy.model_management.load_models_gpu

    def spy(*args, memory_required=0, **kwargs):
        asked.append(memory_required)
        return real(*args, memory_required=memory_required, **kwargs)

    monkeypatch.setattr(comfy.model_management, "load_models_gpu", spy)
    model, estimates = load(), []
    for count in (3, 9):
        sample(model, encode(model, [picture(1)] * count), steps=1)
        estimates.append(asked[-1])
    assert estimates[1] / estimates[0] == pytest.approx((3 + 9) / (3 + 3))
