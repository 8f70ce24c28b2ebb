"""Videos, captions, indexes and settings as people have them."""

import json
import os
import unicodedata
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from saber_r2v.saber_core.commands.cli import main
from saber_r2v.saber_core.commands.training_flags import read_toml
from saber_r2v.saber_core.demo.build.clips import ProceduralClips
from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.launch.paths import PACK
from saber_r2v.saber_core.training.batches import loader
from saber_r2v.saber_core.training.config import TrainConfig
from saber_r2v.saber_core.training.index import Entry, Problem, read_index
from saber_r2v.saber_core.training.samples import draw_sample
from saber_r2v.saber_core.training.video import bucket
from support import footage
from support.footage import DARKEST, clock, read_clip, write_video

SMALL = TrainConfig(width=64, height=48, frames=9, min_frames=5)
CAPTION = "un café, s'il vous plaît 猫"


def captions(data):
    return {item.video.name: item.caption for item in read_index(data) if isinstance(item, Entry)}


def problems(data):
    return {item.name: item.reason for item in read_index(data) if isinstance(item, Problem)}


@pytest.mark.parametrize(
    ("name", "codec", "fps"),
    [("a.mp4", "libx264", 30), ("b.MOV", "libx264", 60), ("c.webm", "libvpx-vp9", 24), ("d é.avi", "mpeg4", 8),
     ("100%d:猫.mkv", "libx264", 16)],
)  # fmt: skip
def test_any_container_and_rate_plays_at_the_models_rate(tmp_path, name, codec, fps):
    write_video(tmp_path / name, clock(37, step=6), fps, codec)
    levels = read_clip(tmp_path / name, SMALL).mean(axis=(1, 2, 3))
    assert levels == pytest.approx([DARKEST + 6 * (tick * fps // 16) for tick in range(9)], abs=2.9)


def test_variable_frame_rate_keeps_real_time(tmp_path):
    write_video(tmp_path / "a.mkv", clock(4, step=60), times=[0, 250, 312, 500])
    levels = read_clip(tmp_path / "a.mkv", SMALL).mean(axis=(1, 2, 3))
    assert ((levels - DARKEST) / 60).round().tolist() == [0, 0, 0, 0, 1, 2, 2, 2, 3]


@pytest.mark.parametrize("rotation", [90, -90, 180])
def test_phone_rotation_is_undone(tmp_path, rotation):
    upright = np.zeros((9, 64, 48, 3), np.uint8)
    upright[:, :16, :16] = 255
    write_video(tmp_path / "a.mp4", np.rot90(upright, -rotation // 90, axes=(1, 2)), rotation=rotation)
    assert np.abs(read_clip(tmp_path / "a.mp4", SMALL).astype(int) - upright).mean() < 3


def test_shapes_fall_in_a_few_buckets_of_about_one_area():
    config = TrainConfig()
    assert [bucket(aspect, config) for aspect in (16 / 9, 9 / 16, 1)] == [(832, 480), (480, 832), (624, 624)]
    sizes = {bucket(aspect, config) for aspect in np.geomspace(0.2, 5, 200)}
    assert len(sizes) == 7
    assert all(w % 16 == h % 16 == 0 and 0.93 < w * h / (832 * 480) < 1.07 for w, h in sizes)


def test_a_folder_tree_with_litter_mixed_case_and_windows_captions(tmp_path):
    files = {
        "a/One.MP4": b"", "a/one.TXT": b"\xef\xbb\xbf" + CAPTION.encode() + b"\r\n",
        f"b/{unicodedata.normalize('NFD', 'été')}.mov": b"", "b/été.txt": CAPTION.replace(" ", "\r\n", 1).encode(),
        "v1.2.mkv": b"", "v1.2.txt.txt": CAPTION.encode(),
        ".DS_Store": b"", "a/._One.MP4": b"", "__MACOSX/a/x.mp4": b"", "Thumbs.db": b"", ".trash/y.mp4": b"",
        "bare.mp4": b"", "blank.mp4": b"", "blank.txt": b" \n", "wide.mp4": b"", "wide.txt": CAPTION.encode("utf-16"),
    }  # fmt: skip
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert list(captions(tmp_path).values()) == [CAPTION] * 3
    reasons = problems(tmp_path)
    assert reasons.keys() == {"bare.mp4", "blank.mp4", "wide.mp4"}
    assert "no caption" in reasons["bare.mp4"] and "empty" in reasons["blank.mp4"] and "UTF-8" in reasons["wide.mp4"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("clean.csv", f'video,caption\nclips/a.mp4,"{CAPTION}"\n'),
        ("excel.csv", f"\ufeffVideo Path;Caption;\r\nclips\\a.mp4;{CAPTION};\r\n;;\r\n"),
        ("index.jsonl", "\ufeff" + json.dumps({"file_name": "clips/a.mp4", "text": CAPTION}) + "\r\n\r\n"),
    ],
)
def test_an_index_as_editors_and_spreadsheets_save_it(tmp_path, name, text):
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips/a.mp4").touch()
    (tmp_path / name).write_bytes(text.encode())
    assert captions(tmp_path / name) == {"a.mp4": CAPTION} and not problems(tmp_path / name)


@pytest.mark.parametrize(("on_disk", "in_index"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_an_index_finds_accented_names_from_another_system(tmp_path, on_disk, in_index):
    (tmp_path / unicodedata.normalize(on_disk, "été.mp4")).touch()
    (tmp_path / "index.csv").write_bytes(unicodedata.normalize(in_index, "video,caption\nété.mp4,été\n").encode())
    assert list(captions(tmp_path / "index.csv").values()) == ["été"]


def test_unusable_clips_are_listed_before_training_and_none_usable_is_an_error(models, tmp_path, capsys):
    data = tmp_path / "data"
    write_video(data / "short.mp4", clock(3))
    write_video(data / "mute.mp4", clock(9))
    (data / "broken.mp4").write_bytes(b"not a video")
    for name in ("short", "broken"):
        (data / f"{name}.txt").write_text("a cat")
    assert main(["train", *footage.flags(**footage.tiny(models, data, tmp_path / "run"))]) == 1
    said = capsys.readouterr()
    assert all(part in said.out for part in ("short.mp4: too short", "mute.mp4: no caption", "broken.mp4: it cannot"))
    assert "no usable clip" in said.err


def test_the_cache_notices_a_changed_clip_caption_size_or_encoder(models, tmp_path):
    data, cache, runs = footage.write_clips(tmp_path / "data", 2), tmp_path / "cache", iter(range(99))

    def written(**changes):
        before = {path: path.stat().st_mtime_ns for path in cache.glob("*/*.safetensors")}
        footage.train(footage.tiny(models, data, tmp_path / str(next(runs)), cache=cache, steps=1, **changes))
        return Counter(p.parent.name for p in cache.glob("*/*.safetensors") if before.get(p) != p.stat().st_mtime_ns)

    assert written() == {"clips": 2, "texts": 3}
    assert written() == {}
    (data / "0.txt").write_text("a dog at night")
    assert written() == {"texts": 1}
    write_video(data / "1.mp4", clock(9))
    assert written() == {"clips": 1}
    assert written(width=32) == {"clips": 2}
    assert written(vae="demo") == {"clips": 2}
    for note in [*cache.glob("hashes/*"), *cache.glob("scenes/*")]:
        note.write_bytes(b"")
    assert written() == {}
    for file in cache.glob("*/*.safetensors"):
        os.truncate(file, file.stat().st_size - 9)
    assert written() == {"clips": 2, "texts": 3}
    for file in cache.glob("clips/*.safetensors"):
        file.write_bytes(file.read_bytes()[:-900] + bytes(900))
    assert written() == {"clips": 2}, "damaged bytes behind a sound header"


def test_captions_and_references_are_each_dropped_a_tenth_of_the_time():
    clips, config = ProceduralClips(1, 32, 5, None), TrainConfig()
    clip = clips.load(0)
    source = SimpleNamespace(load=lambda _: clip, empty_text=clips.empty_text, shapes=clips.shapes)
    samples = [draw_sample(source, config, 0, np.random.default_rng(seed)) for seed in range(1500)]
    counts = np.array([len(sample.references) for sample in samples])
    silent = np.array([not sample.text.any() for sample in samples])
    assert [silent.mean(), (counts == 0).mean(), (silent & (counts == 0)).mean()] == pytest.approx(
        [0.1, 0.1, 0.05], abs=0.02
    )
    assert set(counts) == {0, 1, 2, 3, 4}


def test_a_clip_gets_fresh_masks_each_step():
    config = TrainConfig(batch_size=1, steps=2, workers=1, drop_references=0.0)
    first, second = loader(ProceduralClips(1, 32, 5, None), [0], config, 0, 0, 1, pin=False)
    assert torch.equal(first.videos, second.videos) and not torch.equal(first.pictures[0], second.pictures[0])


@pytest.mark.parametrize("recipe", sorted((PACK / "recipes").glob("*.toml")), ids=lambda path: path.stem)
def test_recipes_load_and_flags_win(recipe):
    config = footage.config({"config": recipe, "steps": 7})
    assert (config.steps, config.learning_rate) == (7, read_toml(recipe)["learning_rate"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("learning_rte = 1", "Did you mean learning_rate"),
        ('steps = "many"', "steps is 'many'"),
        ("frames = 80", r"1\+4n"),
        ("width = 100", "multiple of 16"),
        ('shapes = ["star"]', "Choose from: ellipse"),
        ("learning_rate = nan", "learning_rate is nan"),
        ('data = "C:\\Users"', "single quotes"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, line, message):
    (tmp_path / "run.toml").write_text(line)
    with pytest.raises(SaberError, match=message):
        footage.config({"config": tmp_path / "run.toml"})
