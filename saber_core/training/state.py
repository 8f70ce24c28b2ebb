"""A run's saved state: trained weights, optimiser moments and the step. Randomness follows from the step alone.

A save is written to a hidden folder and renamed, and older saves go only after that, so one is always whole.
"""

import json
import os
import shutil
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import torch.distributed.checkpoint as dcp
from accelerate import Accelerator
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict
from torch.optim import Optimizer

from ..errors import SaberError
from ..files import atomic
from .config import FIELDS, TrainConfig

FORMAT = 3
ADDED_IN_FORMAT_2 = ("mirror", "start_frames", "fp8_base")
RESULT = "saber.safetensors"
RECORD = "run.json"
TRAINED_ONLY = StateDictOptions(ignore_frozen_params=True, strict=False)

warnings.filterwarnings("ignore", "torch.distributed is disabled, unavailable or uninitialized")


def saves_in(out: Path) -> list[Path]:
    """Oldest first."""
    return sorted(out.glob("state/step-[0-9]*"))


@dataclass(frozen=True)
class RunRecord:
    """What a save says of its run."""

    step: int = 0
    settings: Mapping[str, Any] = field(default_factory=dict)
    clips: Mapping[str, str] | None = None
    """Each clip's name by its hash. Format 1 has none."""
    held_out: list[str] | None = None
    """Those clips' hashes."""
    footage: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Each clip's file hash, start and end, by its own hash. Format 3 adds this and what follows."""
    held_footage: Sequence[Sequence[Any]] | None = None
    old_shots: bool = True

    def changes_from(self, saved: "RunRecord") -> list[str]:
        """In words."""
        defaults = {name: item.default for name, item in FIELDS.items() if name in ADDED_IN_FORMAT_2}
        was = {**defaults, **saved.settings}
        said = [
            f"{name} was {was[name]}, and is {new}." for name, new in self.settings.items() if was.get(name, new) != new
        ]
        if saved.clips is None:
            return [*said, "The save lists no clips, and the footage is now split into shots."] if self.clips else said
        now = self.clips or {}
        added, removed = now.keys() - saved.clips.keys(), saved.clips.keys() - now.keys()
        # The same footage under another hash has another caption. Format 2 knows footage only by its name.
        after = {key: tuple(self.footage[key]) if saved.footage else now[key] for key in added}
        before = {key: tuple(saved.footage[key]) if saved.footage else saved.clips[key] for key in removed}
        same = set(after.values()).intersection(before.values())
        groups = {
            "caption changed": [name for key, name in now.items() if after.get(key) in same],
            "added": [name for key, name in now.items() if key in added and after[key] not in same],
            "removed": [name for key, name in saved.clips.items() if key in removed and before[key] not in same],
            "renamed": [
                f"{saved.clips[key]} to {name}" for key, name in now.items() if saved.clips.get(key, name) != name
            ],
        }
        listed = {how: "; ".join(names[:5]) + ("; and more" if names[5:] else "") for how, names in groups.items()}
        return said + [f"{len(names)} clip(s), {how}: {listed[how]}." for how, names in groups.items() if names]


def check_resumable(out: Path, settings: Mapping[str, Any]) -> RunRecord:
    """The last save's record, after checking that these of the run's settings allow it to go on."""
    saves = saves_in(out)
    if not saves:
        if (out / RESULT).exists():
            raise SaberError(f"out: {out} holds {RESULT} but no state to resume from. Choose another folder.")
        return RunRecord()
    try:
        entry = json.loads((saves[-1] / RECORD).read_bytes())
        version = int(entry.pop("format"))
        record = RunRecord(**entry) if version <= FORMAT else RunRecord()
        saved = dict(record.settings)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise _damaged(saves[-1] / RECORD, error) from None
    if version > FORMAT:
        raise SaberError(f"out: {out} is in state format {version}; this pack reads {FORMAT}. Update it.")
    fixed = {name: new for name, new in settings.items() if name != "learning_rate"}
    if changes := [
        f"{name} (was {saved[name]}, is {new})" for name, new in fixed.items() if saved.get(name, new) != new
    ]:
        raise SaberError(
            f"{out} holds a run with other settings: {'; '.join(changes)}. Restore them to resume, or choose another "
            "--out. A new run can start from this one's result with --adapter or --base."
        )
    return record


def as_resumed(config: TrainConfig) -> TrainConfig:
    """A run that began before format 3 keeps the clips that it had."""
    out = Path(config.out)
    return replace(config, old_shots=True) if saves_in(out) and check_resumable(out, {}).old_shots else config


def _damaged(path: Path, error: BaseException) -> SaberError:
    return SaberError(
        f"{path} is damaged ({type(error).__name__}). Restore it from a copy, or start a new run in another --out "
        f"from this one's {RESULT}, with --adapter or --base."
    )


def save(
    out: Path,
    record: RunRecord,
    network: nn.Module,
    optimizers: Sequence[Optimizer],
    accelerator: Accelerator,
) -> None:
    draft, step = out / "state" / ".draft", record.step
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
        with atomic(draft / RECORD) as file:
            file.write_text(json.dumps({"format": FORMAT, **asdict(record)}), encoding="utf-8")
        older = saves_in(out)
        draft.rename(draft.with_name(f"step-{step:09d}"))
        _flush_folder(draft.parent)
        for folder in older:
            shutil.rmtree(folder)
    accelerator.wait_for_everyone()


def load(out: Path, network: nn.Module, optimizers: Sequence[Optimizer]) -> None:
    state = _tensors(network, optimizers)
    try:
        dcp.load(state, checkpoint_id=saves_in(out)[-1])
    except dcp.CheckpointException as error:
        raise _damaged(saves_in(out)[-1], next(iter(error.failures.values()))[0]) from None
    except Exception as error:  # The index is a pickle, which may raise anything.
        raise _damaged(saves_in(out)[-1], error) from None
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
