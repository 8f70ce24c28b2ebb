"""`saber caption`, with the real SmolVLM2."""

import csv
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

from saber_r2v.saber_core.commands.cli import main
from saber_r2v.saber_core.launch.paths import PACK
from saber_r2v.saber_core.training import captioning
from saber_r2v.saber_core.training.cache import Notes
from saber_r2v.saber_core.training.config import TrainConfig
from saber_r2v.saber_core.training.index import read_index
from saber_r2v.saber_core.training.index_writer import IndexWriter
from saber_r2v.saber_core.training.shots import scan
from support import footage
from support.footage import CAPTION_MODEL, shots_in, write_edit, write_video

SMALL = TrainConfig(width=64, height=48, frames=9, min_frames=5)


def words(data):
    return ["caption", *footage.flags(data=data, model=CAPTION_MODEL, min_frames=5, workers=0)]


def rows(data):
    with (data / "metadata.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def pan(name):
    photo = np.array(Image.open(PACK / f"samples/saber_{name}.jpg").resize((208, 192)))
    return np.stack([photo[:, 2 * step : 2 * step + 192] for step in range(9)])


@pytest.mark.slow
def test_each_shot_gets_a_true_caption_and_a_killed_run_goes_on_and_replaces_none(tmp_path, capsys):
    write_video(tmp_path / "reel.mp4", np.concatenate([pan("cat"), pan("coffee")]))
    write_video(tmp_path / "mine.mp4", pan("astronaut"))
    (tmp_path / "mine.txt").write_text("my own words")
    with subprocess.Popen([sys.executable, "-m", "saber_core", *words(tmp_path)], cwd=PACK) as process:
        while not ((tmp_path / "metadata.csv").exists() and rows(tmp_path)):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    (first,) = rows(tmp_path)
    assert "cat" in first["caption"]

    (tmp_path / "metadata.csv").write_text(f"video,start,end,caption\nreel.mp4,{first['start']},{first['end']},Tom")
    assert main(words(tmp_path)) == main(words(tmp_path)) == 0
    assert re.search(r"1 shot\(s\) captioned.*No shot needs a caption", capsys.readouterr().out, re.DOTALL)
    found = shots_in(tmp_path, SMALL)
    edited, made, own = (shot.entry.caption for shot in found.shots)
    assert (edited, own, found.problems) == ("Tom", "my own words", []) and re.search("coffee|cup", made)


@pytest.mark.slow
def test_two_processes_share_the_work(tmp_path):
    for name in ("cat", "coffee"):
        Image.fromarray(pan(name)[0]).save(tmp_path / f"{name}.png")
    for process in footage.launched(words(tmp_path), 2):
        said = process.communicate(timeout=300)[0]
        assert process.returncode == 0, said
    assert sorted(row["video"] for row in rows(tmp_path)) == ["cat.png", "coffee.png"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", "\ufeffCaption;File;Notes\r\nmine;b.mp4;café\r\n"),
        ("metadata.csv", "My footage\nvideo,caption,end,start\nb.mp4,mine,,"),
        ("metadata.jsonl", '{"video": "b.mp4", "caption": "mine"}'),
    ],
)
def test_a_row_is_added_in_the_form_that_the_index_was_saved_in(tmp_path, name, text):
    write_edit(tmp_path / "=a.mp4", 2)
    write_edit(tmp_path / "b.mp4", 1)
    (tmp_path / name).write_bytes(text.encode())
    caption = 'a "toy", a cup; 猫'
    reel = shots_in(tmp_path / "=a.mp4", TrainConfig(frames=9, share_captions=True)).shots
    IndexWriter(tmp_path).add(reel[1], caption)
    found = [(shot.entry.caption, shot.clips) for shot in shots_in(tmp_path, SMALL).shots]
    assert found == [("mine", [range(9)]), (caption, [range(9, 18)])]


@pytest.mark.parametrize(
    ("row", "starts"),
    [("{folder}/reel.mp4,0,0.57,mine", [9, 18]), ("reel.mp4,0.56,1.13,", [9]), ("reel.mp4,0,1s,mine", [])],
)
def test_only_what_lacks_a_caption_and_is_asked_for_is_described(tmp_path, row, starts):
    write_edit(tmp_path / "reel.mp4", 3)
    (tmp_path / "metadata.csv").write_text(f"video,start,end,caption\n{row.format(folder=tmp_path)}")
    found = read_index(tmp_path)
    scenes = scan([entry.video for entry in captioning.wanted(found)], Notes(tmp_path / ".saber"), SMALL)
    assert [shot.clips[0][0] for shot in captioning.uncaptioned(found, scenes, SMALL).shots] == starts


def test_a_folder_that_holds_no_model_is_refused(tmp_path, capsys):
    write_edit(tmp_path / "a.mp4", 1)
    assert main([*words(tmp_path), "--model", str(tmp_path)]) == 1
    assert "Cannot load an image-text model" in capsys.readouterr().err
