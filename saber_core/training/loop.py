"""Masked training, for real videos and for the demo alike."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch import Tensor
from torch.distributed.tensor import DTensor
from torch.optim import Optimizer

from ..errors import SaberError
from ..host import wan
from . import adapter, state
from .batches import Batch, iterating, loader, micro_batch_size
from .config import TrainConfig
from .export import Exporter
from .held_out import split
from .monitor import Monitor, check_finite
from .network import SaberNetwork
from .objective import Objective
from .optimizers import build_optimizers, learning_rate
from .parallel import accumulating, distribute
from .samples import Clips
from .stopping import StopRequest


def prepare_network(config: TrainConfig, dit: Any, metadata: Mapping[str, str]) -> tuple[SaberNetwork, Exporter]:
    torch.manual_seed(config.seed)
    network = SaberNetwork(dit)
    exporter = Exporter(config, metadata, dit.patch_embedding.weight.detach().clone())
    if config.method == "lora":
        adapter.add_lora(network, config.rank)
    if config.adapter:
        adapter.start_from(network, Path(config.adapter))
    if config.fp8_base:
        adapter.shrink_base(network)
    if config.gradient_checkpointing:
        network.recompute_blocks()
    for block in dit.blocks if config.compile else ():
        block.compile(dynamic=True)
    return network, exporter


def train(
    config: TrainConfig,
    network: SaberNetwork,
    exporter: Exporter,
    vae: Any,
    clips: Clips,
    accelerator: Accelerator,
    sources: Mapping[str, str],
    sample_batches: Mapping[str, Batch] | None = None,
) -> Path:
    """Trains, or resumes, up to `config.steps`. `sources` identify the files that the run started from."""
    out, device = Path(config.out), accelerator.device
    settings = {**config.recipe(), **sources}
    saved = state.check_resumable(out, settings)
    if (done := saved.step) > config.steps:
        raise SaberError(f"steps is {config.steps}, but {out} has already done {done}. Raise it.")
    training, held_out, held_footage = split(clips, config, saved)
    record = state.RunRecord(
        done,
        settings,
        clips={source.key: source.name for source in clips.sources},
        held_out=[clips.sources[index].key for index in held_out if clips.sources],
        footage={source.key: source.span for source in clips.sources},
        held_footage=held_footage,
        old_shots=config.old_shots,
    )

    if config.held_out and not held_out:
        accelerator.print("The held-out footage is no longer among the clips, so no held-out loss is logged.")

    bf16 = config.precision == "bf16" or (config.precision == "auto" and device.type != "cpu")
    model = distribute(network, accelerator, config.sharding == "fsdp", bf16)
    optimizers = build_optimizers(model, config)
    if done:
        state.load(out, model, optimizers)
        # The export follows the save, so the last run may have stopped between them.
        exporter.write(model, done, accelerator.is_main_process)
        accelerator.print(f"Resuming from step {done}.", *record.changes_from(saved), sep="\n")

    objective = Objective(model, clips, vae, device, bf16)
    rank, processes = accelerator.process_index, accelerator.num_processes
    with (
        iterating(loader(clips, training, config, done, rank, processes, pin=device.type == "cuda")) as batches,
        wan.differentiable(),
        closing(Monitor(config, objective, accelerator, done)) as monitor,
        StopRequest(accelerator) as stop,
    ):
        if not done:
            monitor.held_out_loss(0, held_out)
            if sample_batches:
                monitor.sample(0, training[0], sample_batches)
        for step in range(done + 1, config.steps + 1):
            monitor.record(step, *take_step(config, step, objective, batches, optimizers, accelerator))
            stopping = stop.is_made() and step < config.steps
            if stopping or step % config.save_every == 0 or step == config.steps:
                monitor.flush()
                # The last update may have overflowed, which no loss has shown yet.
                trained = (parameter.detach() for parameter in model.parameters() if parameter.requires_grad)
                check_finite(float(_whole(torch.nn.utils.get_total_norm(trained))), step)
                state.save(out, replace(record, step=step), model, optimizers, accelerator)
                exporter.write(model, step, accelerator.is_main_process)
                if stopping:
                    accelerator.wait_for_everyone()
                    raise SaberError(f"stopped, and saved at step {step}. The same command goes on from there.")
                monitor.held_out_loss(step, held_out)
            if config.sample_every and step % config.sample_every == 0:
                monitor.sample(step, (held_out or training)[0], sample_batches or {})
    accelerator.wait_for_everyone()
    return out / state.RESULT


def take_step(
    config: TrainConfig,
    step: int,
    objective: Objective,
    batches: Iterator[Batch],
    optimizers: Sequence[Optimizer],
    accelerator: Accelerator,
) -> tuple[Tensor, Tensor, float]:
    """One update. Returns this process's loss, the gradient's norm, and the share of the time spent awaiting data."""
    model, processes = objective.network, accelerator.num_processes
    parts = config.batch_size // processes // micro_batch_size(config, processes)
    total, waited, started = torch.zeros((), device=objective.device), 0.0, time.perf_counter()
    for part in range(1, parts + 1):
        asked = time.perf_counter()
        batch = next(batches)
        waited += time.perf_counter() - asked
        with accumulating(model, accelerator, last=part == parts):
            loss = objective.losses(batch).mean() / parts
            loss.backward()
        total += loss.detach()

    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), config.max_grad_norm)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(config, step)
        optimizer.step()
        optimizer.zero_grad()
    return total, _whole(norm), waited / (time.perf_counter() - started)


def _whole(norm: Tensor) -> Tensor:
    return norm.full_tensor() if isinstance(norm, DTensor) else norm
