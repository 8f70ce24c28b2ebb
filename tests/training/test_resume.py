"""Nothing is lost when a run is killed, fills its disk or diverges; and several processes train as one does."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from saber_r2v.saber_core.commands import training_flags
from saber_r2v.saber_core.demo.assets import MODEL
from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.files import content_hash
from saber_r2v.saber_core.launch.paths import PACK
from saber_r2v.saber_core.training.batches import SPLIT
from saber_r2v.saber_core.training.objective import Objective
from saber_r2v.saber_core.training.state import check_resumable
from support import footage
from support.graph import gap

pytestmark = pytest.mark.slow
FORMAT_2 = {
    "base": "demo",
    "width": 48,
    "height": 48,
    "frames": 9,
    "rank": 1,
    "batch_size": 2,
    "workers": 0,
    "held_out": 1,
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Two buckets."""
    folder = footage.write_clips(tmp_path_factory.mktemp("clips"), 3)
    footage.write_video(folder / "wide.mp4", footage.clock(9, 96, 48))
    (folder / "wide.txt").write_text("a cat")
    return folder


def launched(settings, count, **options):
    return footage.launched(["train", *footage.flags(**settings)], count, **options)


def largest_gap(first, second):
    first, second = load_file(first), load_file(second)
    assert first.keys() == second.keys()
    return max(gap(first[name].float(), second[name].float()) for name in first)


KILLED_WHILE_SAVING = """
import os, signal, sys
from saber_core.commands.cli import main

def kill(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("step-000000004"):
        os.killpg(0, signal.SIGKILL)

sys.addaudithook(kill)
main()
"""


def test_after_kill_9_in_the_middle_of_a_save_the_same_command_ends_with_the_same_weights(models, data, tmp_path):
    """The run kills itself in its second save, since another process could miss the moment on a busy machine."""
    settings = footage.tiny(models, data, tmp_path / "killed", steps=12, save_every=2, workers=1)
    words = [sys.executable, "-c", KILLED_WHILE_SAVING, "train", *footage.flags(**settings)]
    state = tmp_path / "killed/state"
    assert subprocess.run(words, cwd=PACK, start_new_session=True).returncode == -signal.SIGKILL
    assert sorted(path.name for path in state.iterdir()) == [".draft", "step-000000002"]

    unbroken = footage.train(settings | {"out": tmp_path / "unbroken", "save_every": 100, "workers": 0})
    assert largest_gap(footage.train(settings), unbroken) == 0
    assert [path.name for path in state.iterdir()] == ["step-000000012"]


@pytest.mark.parametrize("changes", [{}, {"method": "full", "optimizer": "muon", "warmup_steps": 3}])
def test_a_full_disk_keeps_the_last_save(models, data, tmp_path, changes):
    settings = footage.tiny(models, data, tmp_path / "run", **changes)
    saved = shutil.copyfile(footage.train(settings), tmp_path / "saved")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (saved.stat().st_size + 100, limits[1]))
    try:
        with pytest.raises(SaberError, match="Free disk space"):
            footage.train(settings | {"steps": 4})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert largest_gap(tmp_path / "run/saber.safetensors", saved) == 0
    unbroken = footage.train(settings | {"steps": 4, "out": tmp_path / "unbroken"})
    assert largest_gap(footage.train(settings | {"steps": 4}), unbroken) == 0


def test_a_changed_setting_or_file_is_refused_by_name(models, data, tmp_path):
    data = shutil.copytree(data, tmp_path / "moved")
    settings = footage.tiny(models, data, tmp_path / "run")
    saved = footage.train(settings).read_bytes()
    other_base = models / "diffusion_models/tiny_saber.safetensors"
    for name, value in {"seed": 1, "rank": 8, "base": other_base, "steps": 1}.items():
        with pytest.raises(SaberError, match=name):
            footage.train(settings | {name: value})
    shutil.rmtree(tmp_path / "run/state")
    with pytest.raises(SaberError, match="no state to resume"):
        footage.train(settings)
    assert (tmp_path / "run/saber.safetensors").read_bytes() == saved


def test_a_run_resumes_with_another_rate_and_other_clips_and_says_what_changed(models, data, tmp_path, capsys):
    data = shutil.copytree(data, tmp_path / "data")
    settings = footage.tiny(models, data, tmp_path / "run", held_out=1)
    footage.train(settings)
    before = check_resumable(tmp_path / "run", {})
    gone, moved, *_ = (name[0] for key, name in before.clips.items() if key not in before.held_out and name[0] != "w")
    (data / f"{gone}.mp4").unlink()
    for suffix in ("mp4", "txt"):
        (data / f"{moved}.{suffix}").rename(data / f"moved.{suffix}")
    footage.write_video(data / "new.mp4", footage.clock(5))
    (data / "new.txt").write_text("a cat")
    footage.train(settings | {"steps": 3, "learning_rate": 0.001})
    said = capsys.readouterr().out
    for part in ("learning_rate was 0.01, and is 0.001", "added: new.mp4", f"removed: {gone}.mp4", "s to moved.mp4"):
        assert part in said
    assert check_resumable(tmp_path / "run", {}).held_out == before.held_out


def held_out_names(out):
    record = check_resumable(out, {})
    return {record.clips[key].split(",")[0] for key in record.held_out}


def test_held_out_footage_stays_out_whatever_its_caption_or_windows(models, tmp_path, capsys):
    data = footage.write_clips(tmp_path / "data", 4)
    settings = footage.tiny(models, data, tmp_path / "run", held_out=1)
    footage.train(settings)
    (held,) = held_out_names(tmp_path / "run")
    (data / held).with_suffix(".txt").write_text("a green subject moving up, on night")
    footage.train(settings | {"steps": 3})
    said = capsys.readouterr().out
    assert f"1 clip(s), caption changed: {held}" in said and "added" not in said
    assert held_out_names(tmp_path / "run") == {held}
    (data / "metadata.csv").write_text(f"video,caption,start\n{held},a cat,0.1\n")
    footage.train(settings | {"steps": 4})
    assert held_out_names(tmp_path / "run") == {"metadata.csv"}


def test_a_run_of_format_2_resumes_on_the_demo_and_the_clips_that_it_had(tmp_path, capsys):
    """Its footage is an edited file with one caption, and its state is what 0.2.0 saved after two steps."""
    shutil.unpack_archive(PACK / "tests/format2/run.zip", tmp_path)
    before = check_resumable(tmp_path / "run", {})
    for steps in (3, 4):
        footage.train({"data": tmp_path / "data", "out": tmp_path / "run", "steps": steps, **FORMAT_2})
        after = check_resumable(tmp_path / "run", {})
        assert (after.step, after.clips, after.held_out) == (steps, before.clips, before.held_out)
    assert len(before.clips) == 3 and "clip(s)," not in capsys.readouterr().out


def test_captioning_a_run_of_format_2_keeps_its_held_out_shot_out(tmp_path):
    shutil.unpack_archive(PACK / "tests/format2/run.zip", tmp_path)
    rows = "reel.mp4,0,0.57,a red wall\nreel.mp4,0.56,1.13,a blue wall\nreel.mp4,1.12,1.69,a green wall"
    (tmp_path / "data/metadata.csv").write_text(f"video,start,end,caption\n{rows}")
    footage.train({"data": tmp_path / "data", "out": tmp_path / "run", "steps": 3, **FORMAT_2})
    after = check_resumable(tmp_path / "run", {})
    assert [after.clips[key] for key in after.held_out] == ["metadata.csv, line 4 (reel.mp4), 1.1-1.7 s"]


def test_a_run_of_format_1_keeps_the_file_that_it_held_out(models, tmp_path):
    """That release drew it from the seed, among the files in name order, and read no index in the folder."""
    data = footage.write_clips(tmp_path / "data", 5)
    settings = footage.tiny(models, data, tmp_path / "run", held_out=1)
    footage.train(settings)
    file = next(tmp_path.glob("run/state/*/run.json"))
    file.write_text(json.dumps({"format": 1, "step": 2, "settings": json.loads(file.read_text())["settings"]}))
    (data / "metadata.csv").write_text("video,caption\n" + "".join(f"{n}.mp4,a cat\n" for n in (4, 3, 3, 0)))
    footage.train(settings | {"steps": 3})
    held = np.random.default_rng([0, SPLIT]).permutation(5)[0]
    assert [span[0] for span in check_resumable(tmp_path / "run", {}).held_footage] == [
        content_hash(data / f"{held}.mp4")
    ]


def test_a_run_on_the_demo_survives_a_change_of_the_demo(data, tmp_path, monkeypatch):
    settings = {"base": "demo", "data": data, "out": tmp_path / "run", "steps": 1, "rank": 1, "workers": 0}
    settings |= {"width": 48, "height": 48, "frames": 5, "batch_size": 1}
    footage.train(settings)
    weights = load_file(MODEL)
    weights["head.head.bias"] += 1
    save_file(weights, tmp_path / "next.safetensors", safe_open(MODEL, "pt").metadata())
    monkeypatch.setitem(training_flags.DEMO_FILES, "base", tmp_path / "next.safetensors")
    footage.train(settings | {"steps": 2})
    (tmp_path / "run/demo-base.safetensors").unlink()
    with pytest.raises(SaberError, match="git show"):
        footage.train(settings | {"steps": 3})


@pytest.mark.parametrize("file", ["run.json", ".metadata", "*.distcp"])
def test_damaged_state_is_named_with_its_remedy(models, data, tmp_path, file):
    settings = footage.tiny(models, data, tmp_path)
    footage.train(settings)
    os.truncate(next(tmp_path.glob(f"state/step-*/{file}")), 20)
    with pytest.raises(SaberError, match=r"step-000000002.* is damaged.*--adapter"):
        footage.train(settings | {"steps": 3})


def test_a_run_of_format_1_resumes(models, data, tmp_path, capsys):
    """Its state is what the first release saved after two steps of the same settings."""
    shutil.unpack_archive(PACK / "tests/format1/run.zip", tmp_path)
    settings = footage.tiny(models, data, tmp_path, rank=1)
    record = json.loads(next(tmp_path.glob("state/*/run.json")).read_text())
    # The random weights' files differ from one build of torch to the next.
    record["settings"] |= {name: content_hash(settings[name]) for name in ("base", "vae")}
    next(tmp_path.glob("state/*/run.json")).write_text(json.dumps(record))
    saved = shutil.copy(tmp_path / "saber.safetensors", tmp_path / "saved")
    name = "diffusion_model.blocks.0.ffn.0.lora_up.weight"
    assert torch.equal(load_file(footage.train(settings))[name], load_file(saved)[name])
    assert largest_gap(footage.train(settings | {"steps": 3}), saved) > 0
    assert "Resuming from step 2" in capsys.readouterr().out


@pytest.mark.parametrize(("number", "count"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
def test_a_signal_saves_and_ends_every_process(models, data, tmp_path, number, count):
    settings = footage.tiny(models, data, tmp_path, steps=10**6, save_every=10**6, workers=1)
    processes = launched(settings, count, start_new_session=True)
    while "loss=" not in (line := processes[0].stdout.readline()):
        assert line
    os.killpg(processes[-1].pid, number)
    for process in processes:
        said = process.communicate(timeout=120)[0]
        assert "stopped, and saved at step" in said and "Traceback" not in said
    assert check_resumable(tmp_path, {}).step > 0 and (tmp_path / "saber.safetensors").exists()


def test_a_non_finite_loss_stops_the_run_and_keeps_the_good_weights(models, data, tmp_path, monkeypatch):
    settings = footage.tiny(models, data, tmp_path, save_every=1)
    good, real = shutil.copy(footage.train(settings), tmp_path / "good"), Objective.losses
    monkeypatch.setattr(Objective, "losses", lambda self, batch: real(self, batch) * torch.inf)
    with pytest.raises(SaberError, match="not finite at step 3"):
        footage.train(settings | {"steps": 5})
    assert largest_gap(good, tmp_path / "saber.safetensors") == 0
    assert [path.name for path in (tmp_path / "state").iterdir()] == ["step-000000002"]


def test_weights_that_overflow_in_the_last_step_are_not_saved(models, data, tmp_path):
    with pytest.raises(SaberError, match="not finite at step 1"):
        footage.train(footage.tiny(models, data, tmp_path, steps=1, learning_rate=1e30))
    assert not (tmp_path / "saber.safetensors").exists()


@pytest.mark.parametrize(("sharding", "method"), [("ddp", "lora"), ("fsdp", "full"), ("fsdp", "lora")])
def test_two_processes_give_the_update_of_one(models, data, tmp_path, sharding, method):
    """They take over from one process after step 1, and hand back after step 3."""
    settings = footage.tiny(models, data, tmp_path / "two", method=method, batch_size=4, learning_rate=1e-3, held_out=1)
    start = shutil.copy(footage.train(settings | {"steps": 1}), tmp_path / "start")
    shutil.rmtree(tmp_path / "two/cache")
    processes = launched(settings | {"steps": 3, "sharding": sharding, "sample_every": 3}, 2)
    for process in processes:
        said = process.communicate(timeout=300)[0]
        assert process.returncode == 0, said

    for steps in (3, 4):
        two = footage.train(settings | {"steps": steps}) if steps == 4 else tmp_path / "two/saber.safetensors"
        one = footage.train(settings | {"steps": steps, "out": tmp_path / "one"})
        assert largest_gap(one, two) < 0.02 * largest_gap(one, start)
