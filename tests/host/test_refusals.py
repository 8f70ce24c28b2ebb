"""Mistakes are refused before any long work, with the input's name and the fix."""

import json
import re
import shutil

import comfy.sd
import node_helpers
import pytest
import torch
from comfy.ldm.wan.vae import WanVAE
from diffusers.loaders.single_file_utils import convert_wan_transformer_to_diffusers
from safetensors.torch import load_file, save_file

from saber_r2v.nodes.demo import SaberLoadDemo
from saber_r2v.nodes.loaders import SaberPatchModel
from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.host import wan
from saber_r2v.saber_core.model.checkpoint import describe
from support import graph, weights
from support.graph import encode, load, load_plain, picture, sample, stock_sample

pytestmark = [pytest.mark.host, pytest.mark.usefixtures("as_a_node")]


def refused(message):
    return pytest.raises(SaberError, match=message)


def test_an_unpatched_model_in_encode_our_sampler_or_a_stock_one():
    plain, encoded = load_plain("tiny_saber"), encode(load())
    for attempt in (lambda: encode(plain), lambda: sample(plain, encoded), lambda: stock_sample(plain, encoded)):
        with refused("Use Model as Saber"):
            attempt()


def test_a_family_that_cannot_be_told_or_is_wrong():
    with refused(r"family is auto, but tiny_t2v\.safetensors is plain Wan T2V"):
        load("tiny_t2v")
    with refused("family is auto"):
        SaberPatchModel.execute(load_plain("tiny_t2v"), "auto")
    with refused("declare saber"):
        load("tiny_saber", "phantom")
    with refused("takes 16 input channels.*adapter"):
        load("tiny_t2v", "saber")
    with refused("takes 16 input channels"):
        sample(SaberPatchModel.execute(load_plain("tiny_t2v"), "saber")[0])
    with refused("encoded for another model"):
        sample(load("tiny_wan", "phantom"), encode(load()))


@pytest.mark.parametrize(
    ("sizes", "message"),
    [({"in_dim": 48, "out_dim": 48}, "Wan 2.2 5B"), ({"in_dim": 36, "model_type": "i2v"}, "image-to")],
)
def test_a_model_of_the_wrong_kind(sizes, message):
    tensors = weights.randomised(wan.build(**weights.SIZES | sizes))
    with refused(f"model is .*{message}"):
        SaberPatchModel.execute(comfy.sd.load_diffusion_model_state_dict(tensors, metadata=weights.PLAIN), "saber")


def test_vace():
    with refused("VACE model"):
        load("tiny_vace", "phantom")


def test_an_adapter_for_another_base(models):
    wider = {name: torch.cat([value] * 2) for name, value in weights.lora().items()}
    save_file(wider, models / "loras/wider.safetensors", weights.SABER)
    with refused("adapter_name: .* another model"):
        load("tiny_t2v", adapter="wider")


def test_a_vae_or_text_encoder_of_the_wrong_kind():
    vae = graph.load_vae()
    vae.first_stage_model, vae.latent_channels = WanVAE(dim=4, z_dim=4), 4
    with refused("vae is .* Load wan_2.1_vae"):
        encode(load(), vae=vae)
    with refused("text encoder"):
        sample(load(), encode(load(), positive=[[torch.zeros(1, 77, 768), {}]]))


def test_the_demo_and_wan_do_not_share_a_vae():
    model, _, codec = SaberLoadDemo.execute().args
    with refused("Connect Load Saber Demo's VAE to both Encode References and VAE Decode"):
        encode(model)
    tensors = weights.randomised(wan.build(**weights.SIZES | {"text_dim": 4096}))
    with refused("vae is a DemoCodec .* Load wan_2.1_vae"):
        encode(SaberPatchModel.execute(comfy.sd.load_diffusion_model_state_dict(tensors), "phantom")[0], vae=codec)


@pytest.mark.parametrize("run", [sample, stock_sample])
@pytest.mark.parametrize("change", [{"width": 80}, {"length": 13}])
def test_conditioning_and_latent_of_different_sizes(run, change):
    encoded = encode(load())
    encoded.latent = encode(load(), **change).latent
    with refused("encoded for 64x48 with 9 frames, but latent_image is"):
        run(load(), encoded)


def test_no_references():
    for sockets in ([], [None]):
        with refused("Connect a picture to reference0"):
            encode(load(), sockets)
    bare = encode(load())
    bare.negative = graph.prompt("")
    with refused("negative carries no references"):
        sample(load(), bare)
    bare.positive = graph.prompt("a cat")
    with refused("Pass both prompts through Encode References"):
        stock_sample(load(), bare)
    bare.negative = encode(load()).negative
    with refused("positive carries no references"):
        stock_sample(load(), bare)


def test_too_many_references():
    with refused("got 17.*limit.* is 16"):
        encode(load(), [picture(0).expand(9, -1, -1, -1), picture(0).expand(8, -1, -1, -1)])
    with refused("got 5.*limit.* is 4"):
        encode(load("tiny_wan", "phantom"), [picture(0)] * 5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"length": 80}, "length is 80.*Use 77 or 81"),
        ({"width": 100}, "width is 100.*Use 96"),
        ({"width": 4096, "height": 4096, "length": 81}, "over the limit"),
        ({"references": [picture(0), picture(0, (0, 0, 0, 0))]}, "reference1: .*wholly transparent"),
    ],
)
def test_a_bad_size_or_picture(change, message):
    with refused(message):
        encode(load(), **change)


def test_a_truncated_or_newer_checkpoint(models):
    source = models / "diffusion_models/tiny_saber.safetensors"
    (models / "diffusion_models/cut.safetensors").write_bytes(source.read_bytes()[:-1000])
    with refused(r"cut\.safetensors is truncated"):
        load("cut")
    future = {"saber": json.dumps({"format": 2, "family": "other"})}
    save_file(load_file(source), models / "diffusion_models/future.safetensors", future)
    with refused("format 2.*Update the pack"):
        load("future")


def test_patches_and_conditioning_that_need_the_whole_grid():
    def grid_reader(args):
        return args

    model = load()
    model.set_model_patch(grid_reader, "double_block")
    with refused("grid_reader"):
        sample(model)
    encoded = encode(load())
    encoded.positive = node_helpers.conditioning_set_values(encoded.positive, {"context_latents": [torch.zeros(1)]})
    with refused("Bernini"):
        sample(load(), encoded)


@pytest.mark.parametrize(
    ("file", "family", "kept", "message"),
    [
        ("Phantom_Wan_14B-00001-of-00006", "auto", r"blocks\.0|patch", "only one part.*Phantom-Wan-14B_fp8_e4m3fn"),
        ("diffusion_pytorch_model-00006-of-00006", "refalign", r"blocks\.2|head", "only one part.*RefAlign-1.3B"),
        ("diffusion_pytorch_model-00003-of-00006", "auto", r"blocks\.1", "only one part.*template links to"),
        ("bernini_transformer", "auto", "diffusers", r"diffusers' format.*wan2\.1_bernini_1\.3B_fp16"),
    ],
)
def test_an_authors_own_file_is_refused_with_the_one_to_download(models, file, family, kept, message):
    tensors = load_file(models / "diffusion_models/tiny_wan.safetensors")
    if kept == "diffusers":
        tensors = convert_wan_transformer_to_diffusers(tensors)
    else:
        tensors = {name: value for name, value in tensors.items() if re.match(kept, name)}
    save_file(tensors, models / f"diffusion_models/{file}.safetensors")
    with refused(message):
        load(file, family)


def test_another_skyreels_model_does_not_run_as_the_reference_one(models):
    shutil.copy(
        models / "diffusion_models/tiny_wan.safetensors", models / "diffusion_models/SkyReelsV3-V2V.safetensors"
    )
    for family in ("auto", "skyreels"):
        with refused("is a SkyReels model other than R2V"):
            load("SkyReelsV3-V2V", family)


def test_an_adapter_after_encode_references_is_refused_only_for_what_it_cannot_do(models):
    tensors = load_file(models / "loras/tiny_saber_adapter.safetensors")
    for name, metadata in (("no_start", describe({}, True)), ("no_mask", describe({}, False, start_frames=True))):
        tensors["diffusion_model.patch_embedding.lora_up.weight"] *= 1.1
        save_file(tensors, models / f"loras/{name}.safetensors", metadata)
    later = graph.with_lora(load(), "no_start")
    assert torch.equal(sample(later, encode(load())), sample(later))
    with refused("not trained to begin with given frames"):
        sample(later, encode(load(), start_frames=picture(1)))
    with refused("attention mask.*with any adapter"):
        sample(graph.with_lora(load(), "no_mask"), encode(load()))
