"""Footage as people have it: flashes, fades, fields and folders of frames, and whose caption a shot gets."""

import datetime
from dataclasses import replace

import av
import numpy as np
import openpyxl
import pytest
from PIL import Image

from saber_r2v.benchmarks import cuts
from saber_r2v.saber_core.commands.cli import main
from saber_r2v.saber_core.training.config import TrainConfig
from saber_r2v.saber_core.training.index import read_index
from support.footage import clock, read_clip, shots_in, write_edit, write_video

SMALL = TrainConfig(width=64, height=48, frames=9, min_frames=5)


@pytest.mark.parametrize("kind", cuts.KINDS)
def test_the_cuts_of_a_made_up_edit_are_found_and_no_others(tmp_path, kind):
    known = cuts.edit(tmp_path / "edit.mp4", kind, seed=1000)
    assert cuts.ours(tmp_path / "edit.mp4", old_shots=False) == known


def test_an_edited_files_one_caption_is_shared_only_when_asked(tmp_path):
    write_edit(tmp_path / "reel.mp4", 3)
    (tmp_path / "reel.txt").write_text("a dog")
    found = shots_in(tmp_path, SMALL)
    assert not found.shots and len(found.problems) == 3
    assert all("saber caption" in one.reason and "--share-captions" in one.reason for one in found.problems)

    (tmp_path / "metadata.csv").write_text("video,start,end,caption\nreel.mp4,0.56,1.13,a can\nreel.mp4,,,a dog\n")
    found = shots_in(tmp_path, SMALL)
    assert [shot.entry.caption for shot in found.shots] == ["a can"] and len(found.problems) == 2
    shared = sorted(shots_in(tmp_path, replace(SMALL, share_captions=True)).shots, key=lambda shot: shot.start)
    assert [shot.entry.caption for shot in shared] == ["a dog", "a can", "a dog"]


@pytest.mark.parametrize("white", [1, 4])
def test_a_flash_hides_no_cut(tmp_path, white):
    levels = np.array([(90, 70, 60)] * 12 + [(255, 255, 255)] * white + [(50, 110, 100)] * 12, np.uint8)
    write_video(tmp_path / "a.mp4", np.broadcast_to(levels[:, None, None], (len(levels), 48, 64, 3)))
    found = shots_in(tmp_path / "a.mp4", replace(SMALL, share_captions=True))
    assert [shot.clips[0][0] for shot in found.shots] == [0, 12 + white]


def test_a_shot_does_not_get_the_caption_of_one_that_is_too_short(tmp_path):
    write_video(tmp_path / "a.mp4", np.concatenate([clock(10, step=0), 255 - clock(20, step=0)]))
    assert not shots_in(tmp_path / "a.mp4", replace(SMALL, frames=17, min_frames=17)).shots


def test_shots_without_a_row_or_with_an_empty_caption_are_listed(tmp_path):
    write_edit(tmp_path / "reel.mp4", 3)
    (tmp_path / "metadata.csv").write_text("video,start,end,caption\nreel.mp4,0,0.57,\nreel.mp4,0.56,1.13,a can\n")
    empty, unlisted = (problem.reason for problem in shots_in(tmp_path, SMALL).problems)
    assert "caption is empty" in empty and "1 shot(s) have no row, from 1.1-1.7 s" in unlisted


def test_previews_own_pictures_are_no_footage(tmp_path):
    write_edit(tmp_path / "a.mp4", 1)
    (tmp_path / "a.txt").write_text("a wall")
    assert main(["preview", f"--data={tmp_path}", f"--out={tmp_path / 'look'}", "--min-frames=5"]) == 0
    assert [item.name for item in read_index(tmp_path)] == ["a.mp4"]


def test_black_and_the_fade_to_it_are_left_out(tmp_path):
    levels = np.concatenate([np.zeros(9), np.ones(21), np.linspace(1, 0, 12), np.zeros(20)])
    picture = np.random.default_rng(0).integers(100, 255, (6, 8, 3)).repeat(8, 0).repeat(8, 1)
    write_video(tmp_path / "a.mp4", (levels[:, None, None, None] * picture).astype(np.uint8))
    (shot,) = shots_in(tmp_path / "a.mp4", SMALL).shots
    assert shot.clips[0][0] == 9 and shot.clips[-1][-1] >= 26 and levels[shot.clips[-1][-1]] > 0.7


def test_interlaced_video_has_no_combing(tmp_path):
    fields = np.full((40, 48, 64, 3), 60, np.uint8)
    for number, field in enumerate(fields):
        field[:, 3 * (number % 16) : 3 * (number % 16) + 12] = 220
    woven = fields[::2].copy()
    woven[:, 1::2] = fields[1::2, 1::2]
    with av.open(str(tmp_path / "a.mp4"), "w") as file:
        stream = file.add_stream("libx264", 16, {"x264-params": "tff=1", "crf": "5"}, width=64, height=48)
        for frame in [*(av.VideoFrame.from_ndarray(one, "rgb24") for one in woven[:7]), None]:
            file.mux(stream.encode(frame))

    def combing(frames):
        return np.abs(np.diff(frames.astype(int), axis=1)).mean()

    assert combing(read_clip(tmp_path / "a.mp4", SMALL)) < 0.2 * combing(woven[:5])


@pytest.mark.parametrize("name", ["{:04}.png", "frame {}.jpg"])
def test_a_folder_of_numbered_frames_is_a_clip_in_the_order_of_its_numbers(tmp_path, name):
    (tmp_path / "walk").mkdir()
    for number, frame in enumerate(clock(13), start=3):
        Image.fromarray(frame).save(tmp_path / "walk" / name.format(number))
    Image.fromarray(frame).save(tmp_path / "walk/poster.jpg")
    (tmp_path / "walk.txt").write_text("a dog")
    (shot,) = shots_in(tmp_path, replace(SMALL, frames=13)).shots
    assert (shot.entry.caption, shot.clips) == ("a dog", [range(13)])
    (tmp_path / "metadata.csv").write_text("video,caption\nwalk,a cat\n")
    assert [shot.entry.caption for shot in shots_in(tmp_path, SMALL).shots] == ["a cat"]


def test_numbered_photos_with_captions_of_their_own_stay_stills(tmp_path):
    for number, frame in enumerate(clock(6)):
        Image.fromarray(frame).save(tmp_path / f"{number}.png")
        (tmp_path / f"{number}.txt").write_text("a wall")
    assert [shot.clips for shot in shots_in(tmp_path, SMALL).shots] == [[range(1)]] * 6


def test_excels_time_cells_are_times(tmp_path):
    write_video(tmp_path / "a.mp4", clock(9))
    book = openpyxl.Workbook()
    book.active.append(["video", "caption", "start", "end"])
    book.active.append(["a.mp4", "a dog", datetime.time(0, 1, 2, 500_000), datetime.timedelta(hours=1, seconds=3)])
    book.save(tmp_path / "index.xlsx")
    (entry,) = read_index(tmp_path / "index.xlsx")
    assert (entry.start, entry.end) == (62.5, 3603)
