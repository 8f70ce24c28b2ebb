"""A small graph of real nodes, called in this process."""

import inspect
from dataclasses import dataclass
from functools import cache

import nodes as stock
import pytest
import torch
from comfy.ldm.wan.model import WanModel

from saber_r2v.nodes.cast import SaberSaveCharacter
from saber_r2v.nodes.encoding import SaberEncodeReferences
from saber_r2v.nodes.loaders import SaberLoadModel
from saber_r2v.nodes.sampling import SaberSampler
from saber_r2v.saber_core.demo.loader import load_text_encoder

WIDTH, HEIGHT, LENGTH = 64, 48, 9
SETTINGS = {"seed": 7, "steps": 3, "cfg": 2.0, "sampler_name": "euler", "scheduler": "simple", "denoise": 1.0}
OWN = {"steps": 0, "cfg": -1.0, "reference_cfg": -1.0, "shift": 0.0, "sampler_name": "auto"}
"""What a new sampler node holds."""


def load(name="tiny_saber", family="auto", adapter="none", dtype="default"):
    adapter = adapter if adapter == "none" else f"{adapter}.safetensors"
    return SaberLoadModel.execute(f"{name}.safetensors", family, adapter, dtype)[0]


def load_family(family, dtype="default"):
    if family == "bernini" and "source_id" not in inspect.signature(WanModel.rope_encode).parameters:
        pytest.skip("this ComfyUI is too old for Bernini")
    return load("tiny_saber" if family == "saber" else "tiny_wan", family, dtype=dtype)


def load_plain(name):
    return stock.UNETLoader().load_unet(f"{name}.safetensors", "default")[0]


def with_lora(model, name):
    return stock.LoraLoaderModelOnly().load_lora_model_only(model, f"{name}.safetensors", 1.0)[0]


def load_vae():
    return stock.VAELoader().load_vae("tiny_vae.safetensors")[0]


@cache
def shared_vae():
    """It remembers the pictures that it has encoded, which most tests share."""
    return load_vae()


def prompt(words):
    return stock.CLIPTextEncode().encode(load_text_encoder(), words)[0]


def picture(seed, box=None, width=WIDTH, height=HEIGHT):
    """A noise IMAGE. With `box` (top, bottom, left, right) it has alpha, which is opaque there."""
    rgb = torch.rand(1, height, width, 3, generator=torch.Generator().manual_seed(seed))
    if box is None:
        return rgb
    alpha = torch.zeros(1, height, width, 1)
    alpha[:, box[0] : box[1], box[2] : box[3]] = 1
    return torch.cat([rgb, alpha], dim=-1)


def pictures():
    """Two subjects, one of them a single pixel thin, and a scene."""
    return [picture(1, (5, 30, 20, 41)), picture(2, (40, 41, 3, 30)), picture(3)]


@dataclass
class Encoded:
    positive: list
    negative: list
    latent: dict
    sheet: torch.Tensor
    fps: float
    latents: list
    prompt: str
    said: list


def encode(model, references=None, vae=None, **changes):
    references = pictures() if references is None else references
    inputs = {
        "positive": prompt("a red cat moving left on grass"),
        "negative": prompt("a blue dog"),
        "width": WIDTH,
        "height": HEIGHT,
        "length": LENGTH,
        "batch_size": 1,
        "references": {f"reference{index}": image for index, image in enumerate(references)},
    }
    result = SaberEncodeReferences.execute(model=model, vae=vae or shared_vae(), **inputs | changes)
    return Encoded(
        result[0][0], result[1][0], result[2][0], result[3], result[4], result[2], result[5], result.ui["text"]
    )


def encode_text(model, words, references=(), vae=None, clip=None, **changes):
    """As `encode`, with the node writing the prompts."""
    typed = {"clip": clip or load_text_encoder(), "prompt": words, "positive": None, "negative": None}
    return encode(model, references, vae, **typed | changes)


def save_character(name, description, *views):
    sockets = {f"view{index}": view for index, view in enumerate(views)}
    return SaberSaveCharacter.execute(name, description, sockets)


def sample(model, encoded=None, **changes):
    return run_sampler(model, encoded, **changes)[0]["samples"]


def run_sampler(model, encoded=None, **changes):
    encoded = encoded or encode(model)
    settings = {**SETTINGS, "reference_cfg": 1.0, "shift": 5.0, "speed": "exact", **changes}
    return SaberSampler.execute(model, encoded.positive, encoded.negative, encoded.latent, **settings)


def stock_sample(model, encoded, **changes):
    inputs = {"positive": encoded.positive, "negative": encoded.negative, "latent_image": encoded.latent}
    return stock.KSampler().sample(model=model, **inputs, **SETTINGS | changes)[0]["samples"]


def watched(model):
    """Also returns a list that gets each pass's latent and noise level."""
    passes = []

    def record(apply, args):
        passes.extend((x[None].clone(), float(args["timestep"][0])) for x in args["input"])
        return apply(args["input"], args["timestep"], **args["c"])

    model = model.clone()
    model.set_model_unet_function_wrapper(record)
    return model, passes


def gap(first, second):
    return float((first - second).detach().abs().max())
