"""A run's saved state: trained weights, optimiser moments and the step. Randomness follows from the step alone.

A save is written to a hidden folder and renamed, and older saves go only after that, so one is always whole.
"""

import json
import os
import shutil
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch.distributed.checkpoint as dcp
from accelerate import Accelerator
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict
from torch.optim import Optimizer

from ..errors import SaberError
from ..files import atomic

FORMAT = 1
RESULT = "saber.safetensors"
RECORD = "run.json"
TRAINED_ONLY = StateDictOptions(ignore_frozen_params=True, strict=False)

warnings.filterwarnings("ignore", "torch.distributed is disabled, unavailable or uninitialized")


def saves_in(out: Path) -> list[Path]:
    """Oldest first."""
    return sorted(out.glob("state/step-[0-9]*"))


def check_resumable(out: Path, settings: Mapping[str, Any]) -> int:
    """The steps already done, after checking that they were taken with these of the run's settings."""
    saves = saves_in(out)
    if not saves:
        if (out / RESULT).exists():
            raise SaberError(f"out: {out} holds {RESULT} but no state to resume from. Choose another folder.")
        return 0
    record = json.loads((saves[-1] / RECORD).read_text(encoding="utf-8"))
    if record["format"] > FORMAT:
        raise SaberError(f"out: {out} is in state format {record['format']}; this pack reads {FORMAT}. Update it.")
    saved = record["settings"]
    changes = [f"{name} (was {saved[name]}, is {new})" for name, new in settings.items() if saved.get(name, new) != new]
    if changes:
        raise SaberError(
            f"{out} holds a run with other settings: {'; '.join(changes)}. Restore them to resume, or choose another "
            "--out. A new run can start from this one's result with --adapter or --base."
        )
    return int(record["step"])


def save(
    out: Path,
    step: int,
    settings: Mapping[str, Any],
    network: nn.Module,
    optimizers: Sequence[Optimizer],
    accelerator: Accelerator,
) -> None:
    draft = out / "state" / ".draft"
    with accelerator.main_process_first():
        if accelerator.is_main_process:
            shutil.rmtree(draft, ignore_errors=True)
    try:
        dcp.save(_tensors(network, optimizers), checkpoint_id=draft)
    except dcp.CheckpointException as error:
        shutil.rmtree(draft, ignore_errors=True)
        cause = next(iter(error.failures.values()))[0]
        raise SaberError(
            f"step {step} could not be saved in {out} ({cause}). Free disk space and run the same command: "
            "it resumes from the last save."
        ) from None
    if accelerator.is_main_process:
        with atomic(draft / RECORD) as record:
            record.write_text(json.dumps({"format": FORMAT, "step": step, "settings": settings}), encoding="utf-8")
        older = saves_in(out)
        draft.rename(draft.with_name(f"step-{step:09d}"))
        _flush_folder(draft.parent)
        for folder in older:
            shutil.rmtree(folder)
    accelerator.wait_for_everyone()


def load(out: Path, network: nn.Module, optimizers: Sequence[Optimizer]) -> None:
    state = _tensors(network, optimizers)
    dcp.load(state, checkpoint_id=saves_in(out)[-1])
    set_state_dict(
        network, optimizers, model_state_dict=state["model"], optim_state_dict=state["optimizer"], options=TRAINED_ONLY
    )


def _tensors(network: nn.Module, optimizers: Sequence[Optimizer]) -> dict[str, Any]:
    model, optimizer = get_state_dict(network, optimizers, options=TRAINED_ONLY)
    return {"model": model, "optimizer": optimizer}


def _flush_folder(folder: Path) -> None:
    """So that a power cut cannot keep the deletions that follow and lose the rename. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)
