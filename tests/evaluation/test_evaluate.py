"""Each metric on made-up videos whose answer is known, and `saber evaluate` on folders of them."""

import csv
import json
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote

import av
import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import sync_playwright

from saber_r2v.saber_core.batch.folder import VideoFolder, VideoRecord
from saber_r2v.saber_core.batch.jobs import read_jobs
from saber_r2v.saber_core.batch.scores import VideoScore, mark_best
from saber_r2v.saber_core.commands.cli import main
from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.evaluation.dino_metrics import Dino, consistency, identity
from saber_r2v.saber_core.evaluation.media import read_frames
from saber_r2v.saber_core.evaluation.pixel_metrics import copy_paste, flicker, is_frozen, motion
from saber_r2v.saber_core.launch.paths import PACK
from saber_r2v.tools.browser import installed_chromium

pytestmark = pytest.mark.slow
MODEL = "facebook/dinov2-small"
SAMPLES = PACK / "samples"
SIDE = 128


def photo(name, side=SIDE):
    return Image.open(SAMPLES / f"saber_{name}.jpg").convert("RGB").resize((side, side))


def cutout(name):
    """A photo as a disc in the middle of the canvas, with a loud colour hidden round it."""
    disc = Image.new("L", (64, 64))
    ImageDraw.Draw(disc).ellipse((0, 0, 63, 63), 255)
    canvas = Image.new("RGBA", (SIDE, SIDE), (255, 0, 255, 0))
    canvas.paste(photo(name, 64), (32, 32), disc)
    return canvas


def video(subject, offsets):
    frames = [photo("launch_pad") for _ in offsets]
    for frame, offset in zip(frames, offsets, strict=True):
        frame.paste(subject, (offset, 0), subject)
    return np.stack(frames)


def pan(step, side=SIDE):
    scene = np.array(photo("coffee", 2 * side))
    return np.stack([scene[side // 2 : side // 2 + side, step * t : step * t + side] for t in range(5)])


def save(frames, path, **options):
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w", options=options) as file:
        stream = file.add_stream("h264", 8, width=frames.shape[2], height=frames.shape[1], options={"crf": "12"})
        for frame in [*(av.VideoFrame.from_ndarray(frame, "rgb24") for frame in frames), None]:
            file.mux(stream.encode(frame))
    return path


@pytest.fixture(scope="module")
def dino():
    return Dino(MODEL)


@pytest.mark.parametrize(("step", "side"), [(0, 128), (2, 128), (6, 128), (8, 512)])
def test_motion_is_the_speed_of_a_pan_at_any_resolution(step, side):
    assert motion(pan(step, side)) == pytest.approx(100 * step / side, rel=0.15, abs=0.01)


def test_motion_is_the_speed_of_a_subject_before_a_still_background():
    assert motion(video(cutout("cat"), [0, 3, 6, 9])) == pytest.approx(100 * 3 / SIDE, rel=0.15)


def test_flicker_is_the_change_in_brightness_and_not_the_motion():
    blinking = pan(0) // 2 + np.array([0, 25, 0, 25, 0], np.uint8)[:, None, None, None]
    assert flicker(blinking) == pytest.approx(100 * 25 / 255, rel=0.05)
    assert motion(blinking) < 0.1
    assert flicker(pan(0)) == 0 and flicker(pan(6)) < 0.5


def test_copy_paste_is_high_only_at_the_very_place_size_and_pose():
    cat = cutout("cat")
    reference, pasted = np.array(cat), video(cat, [0, 10, 20])
    assert copy_paste(pasted, reference) == pytest.approx(1)
    assert copy_paste(pasted, np.array(cat.resize((640, 640)))) > 0.95
    assert copy_paste(np.stack([cv2.GaussianBlur(frame, (0, 0), 1) for frame in pasted]), reference) > 0.85
    changed = {
        "moved": video(cat, [12]),
        "turned": video(cat.rotate(40), [0]),
        "larger": video(cat.resize((192, 192)).crop((32, 32, 160, 160)), [0]),
        "another": video(cutout("coffee"), [0]),
        "absent": video(cat, [SIDE]),
    }
    scores = {name: copy_paste(frames, reference) for name, frames in changed.items()}
    assert max(scores.values()) < 0.55, scores


def test_copy_paste_looks_where_the_model_saw_the_reference():
    reference, moved = np.array(cutout("cat")), video(cutout("cat"), [24])
    assert (
        copy_paste(moved, reference, [56 / SIDE, 0.25, 120 / SIDE, 0.75]) > 0.95 and copy_paste(moved, reference) < 0.55
    )


def test_slow_motion_is_not_frozen_and_a_compressed_still_is(tmp_path):
    slow = video(cutout("cat"), [step // 8 for step in range(81)])
    assert motion(slow) < 0.25 and not is_frozen(slow)
    assert is_frozen(read_frames(save(video(cutout("cat"), [0] * 9), tmp_path / "still.mp4")))


@pytest.mark.parametrize(("lead", "best"), [(0.004, [False, False]), (0.03, [False, True])])
def test_only_a_clear_lead_is_marked_best(lead, best):
    takes = [VideoScore(None, {"identity": identity, "consistency": 1}) for identity in (0.6, 0.6 + lead)]
    mark_best(takes)
    assert [take.best for take in takes] == best


def test_a_plain_subject_is_not_a_copy_merely_by_overlapping():
    square = Image.new("RGBA", (SIDE, SIDE))
    ImageDraw.Draw(square).rectangle((32, 32, 96, 96), "red")
    assert copy_paste(video(square, [0]), np.array(square)) == pytest.approx(1)
    assert copy_paste(video(square.rotate(30), [0]), np.array(square)) < 0.3
    assert copy_paste(np.full((1, SIDE, SIDE, 3), (255, 0, 0), np.uint8), np.array(square)) == 0


def test_identity_picks_the_subject_wherever_it_is_and_ignores_hidden_colour(dino):
    names = ["cat", "coffee", "astronaut"]
    subjects = [dino.subject(np.array(cutout(name))) for name in names]
    for index, name in enumerate(names):
        frames = dino.frames(video(cutout(name).transpose(Image.Transpose.FLIP_LEFT_RIGHT).rotate(10), [25]))
        scores = [identity(frames, subject) for subject in subjects]
        assert scores.pop(index) > max(scores) + 0.15
    repainted = np.array(cutout(name))
    repainted[repainted[..., 3] == 0, :3] = 0
    assert identity(frames, dino.subject(repainted)) == identity(frames, subjects[-1])


def test_consistency_is_one_when_still_and_falls_at_a_cut(dino):
    still, moving = (consistency(dino.frames(video(cutout("cat"), offsets))) for offsets in ([0, 0], [0, 8]))
    cut = consistency(dino.frames(np.stack([photo("cat"), photo("coffee")])))
    assert still == pytest.approx(1, abs=1e-4) and moving > 0.85 and cut < 0.3


def test_a_video_that_was_cut_short_is_not_scored_as_whole(tmp_path):
    path = save(np.concatenate([pan(6)] * 4), tmp_path / "a.mp4", movflags="faststart")
    assert read_frames(path).shape == (20, SIDE, SIDE, 3)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(SaberError, match="Make it again"):
        read_frames(path)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href", "data-src")]

    def handle_data(self, data):
        self.text += data


def test_two_runs_side_by_side(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    prompt, ours, other = "<script>alert(1)</script> & {{ 1 }}", Path("run #1 50%"), Path("other")
    cutout("cat").save("cat.png")
    photo("coffee").save("cup.jpg")
    rows = [f"cat #1,{prompt},cat.png,cup.jpg", "cup,a cup,cup.jpg,", "edited,before,cat.png,"]
    Path("jobs.csv").write_text("\n".join(["id,prompt,references,scenes", *rows]))
    # One run as `saber generate` leaves it, and one from elsewhere that shows the wrong subject.
    folder = VideoFolder(ours)
    folder.records.mkdir(parents=True)
    for job, name in zip(read_jobs(Path("jobs.csv")).jobs, ["cat", "coffee", "cat"], strict=True):
        cutout(name).save("cutout.png")
        cutouts = [folder.keep_cutout(Path("cutout.png"))] * len(job.pictures)
        record = VideoRecord(job.request(), "", cutouts=cutouts, places=[[0.25, 0.25, 0.75, 0.75]] * len(cutouts))
        folder.add(job.id, record, save(video(cutout(name), [0, 4]), Path("new.mp4")))
    for name in ("cat #1", "cup"):
        save(video(cutout("astronaut"), [20, 20]), other / f"{name}.mp4")
    Path("jobs.csv").write_text(Path("jobs.csv").read_text().replace("before", "after"))

    assert main(["evaluate", "jobs.csv", str(ours), str(other), "--model", MODEL]) == 1
    report = json.loads(Path("scores/scores.json").read_text())
    cat, cup, edited = (job["runs"] for job in report["jobs"])
    assert cat[0]["scores"]["identity"] > cat[1]["scores"]["identity"] + 0.15
    assert cat[0]["scores"]["copy_paste"] > 0.9 and cat[1]["scores"]["copy_paste"] < 0.4
    assert cat[0]["scores"]["motion"] > 2 and cat[1]["scores"]["motion"] < 0.3
    assert cat[0]["references"][1]["identity"] is None, "a scene is no subject"
    assert cup[0]["problem"] is None and "no transparency" in cup[1]["problem"]
    assert "another prompt" in edited[0]["problem"] and "no video" in edited[1]["problem"]
    assert "jobs.csv, line 4, in other: " in capsys.readouterr().err
    means = report["runs"][0]["scores"]
    assert means["identity"] == {"mean": cat[0]["scores"]["identity"], "jobs": 1} and means["motion"]["jobs"] == 2

    page = Page(Path("scores/scores.html"))
    assert prompt in page.text and page.tags.count("script") == 1 and page.tags.count("video") == 5
    assert all("#" not in link and (Path("scores") / unquote(link)).is_file() for link in page.links)
    assert "identity" in Page(ours / "takes.html").text and not (other / "takes.html").exists()
    main(["evaluate", "jobs.csv", str(ours), str(other), "--model", MODEL])
    assert "0 video(s) were new" in capsys.readouterr().err
    assert json.loads(Path("scores/scores.json").read_text()) == report


def test_a_shots_takes_stand_together_and_a_frozen_copy_is_not_the_best(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cutout("cat").save("cat.png")
    Path("jobs.csv").write_text("id,prompt,references,seeds\ns,=1+1,cat.png,1-3")
    takes = [video(cutout("cat"), [0, 0]), video(cutout("cat").rotate(20), [10, 16]), video(cutout("coffee"), [0, 6])]
    for seed, frames in enumerate(takes, start=1):
        save(frames, Path(f"takes/s-seed{seed}.mp4"))
    assert main(["evaluate", "jobs.csv", "takes", "--model", MODEL]) == 0
    rows = list(csv.DictReader(Path("scores/scores.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [(row["best"], row["frozen"]) for row in rows] == [("False", "True"), ("True", "False"), ("False", "False")]
    assert float(rows[0]["identity"]) > float(rows[1]["identity"]) and rows[0]["prompt"] == "'=1+1"

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=installed_chromium()).new_page()
        page.goto(Path("scores/scores.html").absolute().as_uri())
        page.get_by_label("Sort takes by").select_option("identity")
        page.get_by_label("lowest first").check()
        boxes = [take.bounding_box() for take in page.locator("section .take").all()]
    assert len({box["y"] for box in boxes}) == 1 and boxes[2]["x"] < boxes[1]["x"] < boxes[0]["x"]
