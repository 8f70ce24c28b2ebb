"""Every training setting, in one dataclass."""

import math
from dataclasses import Field, dataclass, field, fields
from typing import Any

from numpy.random import Generator

from ..errors import SaberError
from ..model.family import MAX_REFERENCES
from ..model.geometry import check_canvas, check_length
from .augment import Masking
from .masks import SHAPES


def setting(default: Any, help: str, **rules: Any) -> Any:
    """`rules`: `choices`, `least` and `most` bound it; `path` marks a file; `free` lets it change on resuming."""
    return field(default=default, metadata={"help": help, **rules})


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    base: str = setting("", "Wan 2.1 T2V, Phantom or a full Saber checkpoint", path=True)
    adapter: str = setting("", "an earlier Saber adapter for that base, to start from", path=True)
    vae: str = setting("", "the Wan 2.1 VAE file", path=True)
    text_encoder: str = setting("", "the umT5 file", path=True)
    data: str = setting("", "a folder of videos and stills with captions, or a table that lists them", path=True)
    video_root: str = setting("", "the folder that a table's paths start from, if not its own", path=True)
    out: str = setting("", "the run's folder", path=True, free=True)
    cache: str = setting("", "where latents and embeddings are kept; OUT/cache if empty", path=True, free=True)

    width: int = setting(832, "with height, the area of a clip; each keeps about its own shape", least=16, most=4096)
    height: int = setting(480, "see width", least=16, most=4096)
    frames: int = setting(81, "frames of a clip, 1+4n; a long shot gives several clips", least=1, most=1025)
    min_frames: int = setting(17, "a shot with fewer frames after resampling is left out", least=1)
    fps: float = setting(16.0, "the model's frame rate, to which clips are resampled", least=1, most=120)
    share_captions: bool = setting(False, "give the one caption of an edited file to each of its shots")
    old_shots: bool = setting(False, "find shots as 0.2.0 did, for a run that began then", free=True, internal=True)
    held_out: int = setting(0, "clips kept out of training, whose loss is logged at each save", least=0)

    min_references: int = setting(1, "fewest references for a clip", least=1, most=MAX_REFERENCES)
    max_references: int = setting(4, "most references for a clip", least=1, most=MAX_REFERENCES)
    shapes: tuple[str, ...] = setting(tuple(SHAPES), "mask shapes to draw from", choices=tuple(SHAPES))
    area_ratio: float = setting(0.0, "a fixed mask area; 0 draws it as the paper does", least=0, most=1)
    augment: float = setting(1.0, "share of samples whose references move by a random affine map", least=0, most=1)
    mirror: float = setting(0.5, "share of moved references that are also mirrored, logos and all", least=0, most=1)
    attention_mask: bool = setting(True, "drop reference tokens outside the mask")
    drop_caption: float = setting(0.1, "share of samples without their caption", least=0, most=0.5)
    drop_references: float = setting(0.1, "share of samples without references", least=0, most=0.5)
    start_frames: float = setting(0.0, "share of samples whose first frames are given", least=0, most=1)
    shift: float = setting(5.0, "moves the noise levels trained on towards pure noise", least=0.1)

    method: str = setting("lora", "train an adapter, or every weight", choices=("lora", "full"))
    rank: int = setting(32, "LoRA rank; alpha equals it", least=1, most=1024)
    steps: int = setting(
        1000, "optimiser steps in all; raise it to train on; 0 only fills the cache", least=0, free=True
    )
    batch_size: int = setting(4, "samples in a step, over all processes", least=1, most=4096)
    micro_batch: int = setting(1, "most samples a process holds at once; the rest is accumulated", least=1)
    optimizer: str = setting("adamw", "muon uses AdamW outside the blocks' matrices", choices=("adamw", "muon"))
    learning_rate: float = setting(1e-4, "the peak learning rate", least=0)
    weight_decay: float = setting(0.01, "decoupled weight decay", least=0)
    warmup_steps: int = setting(0, "first steps, over which the rate rises from 0", least=0)
    decay_steps: int = setting(0, "last steps, over which the rate falls to 0; this fixes steps", least=0)
    max_grad_norm: float = setting(1.0, "gradients are clipped to this norm", least=1e-6)
    seed: int = setting(0, "decides order, masks, noise and LoRA's start", least=0, most=2**63 - 1)

    precision: str = setting("auto", "auto is bf16 on a GPU and fp32 on a CPU", choices=("auto", "bf16", "fp32"))
    fp8_base: bool = setting(False, "hold the frozen blocks of a LoRA run in fp8, which halves their memory")
    allow_cpu: bool = setting(False, "train a full-size model even though torch sees no GPU", free=True)
    gradient_checkpointing: bool = setting(True, "recompute each block in backward, to save memory", free=True)
    compile: bool = setting(False, "run the blocks through torch.compile", free=True)
    sharding: str = setting("ddp", "how several processes share the model", choices=("ddp", "fsdp"), free=True)
    workers: int = setting(2, "loader processes that decode clips and draw masks", least=0, most=256, free=True)

    save_every: int = setting(250, "steps between saves", least=1, free=True)
    save_precision: str = setting("fp32", "of the exported file", choices=("fp32", "bf16", "fp16"), free=True)
    snapshots: bool = setting(False, "also keep each save's export, as saber-STEP.safetensors", free=True)
    sample_every: int = setting(500, "steps between sample videos; 0 for none", least=0, free=True)
    samples: str = setting("", "a job file of prompts and cut-outs, to render as the sample videos", path=True)

    def __post_init__(self) -> None:
        for item in fields(self):
            _check(item, getattr(self, item.name))
        check_canvas(self.width, self.height)
        check_length(self.frames, "frames")
        if self.min_references > self.max_references:
            raise SaberError(f"min_references is above max_references ({self.max_references}). Lower it.")
        if self.optimizer == "muon" and self.sharding == "fsdp":
            raise SaberError("optimizer muon needs whole matrices, which sharding fsdp splits. Use adamw or ddp.")
        if self.fp8_base and (self.method, self.sharding, self.precision) != ("lora", "ddp", "bf16"):
            raise SaberError("fp8_base needs method lora, sharding ddp and precision bf16. Set those, or turn it off.")

    def masking(self, rng: Generator) -> Masking:
        """For the references of one sample."""
        return Masking(self.shapes, self.area_ratio or None, rng.random() < self.augment, self.mirror)

    def recipe(self) -> dict[str, Any]:
        """The settings that decide the weights, as JSON values. Paths stay out: they are private, and may move."""
        chosen = [item.name for item in fields(self) if not {"path", "free"} & item.metadata.keys()]
        if self.decay_steps:
            chosen.append("steps")
        values = {name: getattr(self, name) for name in chosen}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}


FIELDS = {item.name: item for item in fields(TrainConfig) if "internal" not in item.metadata}
"""Those that a user can set."""


def _check(item: Field[Any], value: Any) -> None:
    kind, rules = type(item.default), item.metadata
    if type(value) is not kind and (kind, type(value)) != (float, int):
        raise SaberError(f"{item.name} is {value!r}. Give a value like {item.default!r}.")
    if "choices" in rules:
        chosen = value if kind is tuple else (value,)
        if not chosen or any(choice not in rules["choices"] for choice in chosen):
            raise SaberError(f"{item.name} is {value!r}. Choose from: {', '.join(rules['choices'])}.")
    if "least" in rules and not (math.isfinite(value) and rules["least"] <= value <= rules.get("most", math.inf)):
        bounds = f"from {rules['least']} to {rules['most']}" if "most" in rules else f"of at least {rules['least']}"
        raise SaberError(f"{item.name} is {value}. Give a number {bounds}.")
