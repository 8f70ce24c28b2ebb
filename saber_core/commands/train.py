"""`saber train`"""

import argparse
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from ..errors import SaberError
from ..files import atomic, sole_holder
from ..launch import comfyui
from ..training.config import TrainConfig
from .training_flags import DEMO, add_flags, config_from, file_for, require

SOURCES = ("base", "adapter", "vae", "text_encoder")
DRAFT = re.compile(r"\.saber.*\.part\.safetensors")
OTHER_DEMO = (
    "{out} holds a run that began on another base than this release's demo. If that was the demo of 0.1.0, run this in "
    "a clone of the pack, and then resume: git show a49c7b3:saber_core/demo/weights/model.safetensors > {file}"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser)


def run(args: argparse.Namespace) -> int:
    config = config_from(args)
    require(config, "base", "data", "out", "vae", "text_encoder")
    if config.adapter:
        require(config, "adapter")
    _train(config)
    return 0


def _train(config: TrainConfig) -> None:
    # The order matters: each process must have its device before the host is imported.
    from ..host.startup import start
    from ..training.parallel import check_device, start_processes

    accelerator = start_processes()
    start(comfyui.require())
    from ..demo import loader as demo
    from ..demo.text import TextEncoder
    from ..host import encoders, wan
    from ..training.batches import micro_batch_size
    from ..training.cache import Cache
    from ..training.loop import prepare_network, train
    from ..training.prepare import prepare_clips
    from ..training.sample_jobs import read_sample_jobs
    from ..training.state import as_resumed, check_resumable

    config, out = as_resumed(config), Path(config.out)
    micro_batch_size(config, accelerator.num_processes)
    check_resumable(out, config.recipe() if config.steps else {})
    files = {name: _source_file(config, name) for name in SOURCES}
    dit, metadata = wan.read(files["base"])
    sample_jobs = read_sample_jobs(config)
    if config.steps:
        check_device(dit, accelerator.device, config.allow_cpu)
        network, exporter = prepare_network(config, dit, metadata)
    vae = demo.load_vae(files["vae"]) if config.vae == DEMO else encoders.load_vae(Path(config.vae))
    umt5 = partial(encoders.load_text_encoder, Path(config.text_encoder))
    load_text_encoder = partial(TextEncoder, accelerator.print) if config.text_encoder == DEMO else umt5

    with _sole_run_in(out, accelerator.is_main_process):
        cache = Cache(config)
        with accelerator.main_process_first():
            hashes = {name: getattr(config, name) and cache.hash_of(files[name]) for name in SOURCES}
        if config.base == DEMO and check_resumable(out, {}).settings.get("base", hashes["base"]) != hashes["base"]:
            raise SaberError(OTHER_DEMO.format(out=out, file=_own_copy(config, "base")))
        check_resumable(out, hashes)
        if accelerator.is_main_process and config.steps:
            _keep_demo_files(config)
        prompts = [item.prompt for item in sample_jobs]
        clips = prepare_clips(config, cache, vae, load_text_encoder, hashes, dit, accelerator, prompts)
        if config.steps:
            texts = {prompt: clips.text(cache.text_file(prompt, hashes["text_encoder"])) for prompt in prompts}
            batches = {item.job.id: item.batch(texts[item.prompt], config.attention_mask) for item in sample_jobs}
            accelerator.print(train(config, network, exporter, vae, clips, accelerator, hashes, batches))
        else:
            accelerator.print(f"The cache in {cache.folder} is full. Nothing was trained.")
    accelerator.end_training()


def _own_copy(config: TrainConfig, name: str) -> Path:
    return Path(config.out, f"demo-{name}.safetensors")


def _source_file(config: TrainConfig, name: str) -> Path:
    own = _own_copy(config, name)
    return own if getattr(config, name) == DEMO and own.is_file() else file_for(config, name)


def _keep_demo_files(config: TrainConfig) -> None:
    """A later release may ship another demo, and the run must go on from the one that it began with."""
    for name in ("base", "vae"):
        if getattr(config, name) == DEMO and not _own_copy(config, name).is_file():
            with atomic(_own_copy(config, name)) as draft:
                shutil.copyfile(file_for(config, name), draft)


@contextmanager
def _sole_run_in(out: Path, is_main: bool) -> Iterator[None]:
    """Keeps a second run out of the folder, and clears the half-written exports of a killed one."""
    if not is_main:
        yield
        return
    # A killed run's loader workers hold the lock for a few seconds more.
    with sole_holder(out / ".lock", 10, f"out: another run is using {out}. Stop it, or choose another folder."):
        for draft in filter(lambda path: DRAFT.fullmatch(path.name), out.iterdir()):
            draft.unlink()
        yield
