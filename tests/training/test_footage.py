"""Untidy footage: cuts, bars, long shots, HDR, stills and indexes, as `preview` and `train` both see it."""

import shutil
import tracemalloc
from dataclasses import replace

import av
import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from saber_r2v.nodes.demo import SaberLoadDemo
from saber_r2v.saber_core.commands.cli import main
from saber_r2v.saber_core.demo.build.clips import UNSEEN, draw_animation
from saber_r2v.saber_core.launch.paths import PACK
from saber_r2v.saber_core.training import overview, shots
from saber_r2v.saber_core.training.augment import Masking, masked_reference
from saber_r2v.saber_core.training.config import TrainConfig
from support import footage, graph
from support.footage import read_clip, shots_in, write_video
from support.server import frames_of

SMALL = TrainConfig(width=64, height=48, frames=9, min_frames=5)
COLOURS = [(200, 40, 40), (40, 60, 220), (60, 200, 60)]


def flat(colour, count, width=64, height=48):
    return np.broadcast_to(np.array(colour, np.uint8), (count, height, width, 3))


def barred(frames, depth=16):
    return np.pad(frames, ((0, 0), (depth, depth), (0, 0), (0, 0)))


def write_patch(path, yuv, size, pixel_format, **tags):
    """A video of one colour, given by its stored values."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 16, width=size[0], height=size[1], pix_fmt=pixel_format)
        frame = av.VideoFrame(*size, pixel_format)
        for plane, value in zip(frame.planes, yuv, strict=True):
            kind = np.dtype(np.uint16 if "10" in pixel_format else np.uint8)
            plane.update(np.full(plane.buffer_size // kind.itemsize, round(value), kind))
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
            setattr(frame, name, value)
        for frame.pts in range(5):
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def to_yuv(rgb, red, blue, scale):
    luma = rgb @ [red, 1 - red - blue, blue]
    return scale * np.array(
        [16 + 219 * luma, 128 + 112 * (rgb[2] - luma) / (1 - blue), 128 + 112 * (rgb[0] - luma) / (1 - red)]
    )


def test_a_file_is_split_at_its_cuts_into_clips_without_its_bars(tmp_path):
    write_video(
        tmp_path / "a.mp4", barred(np.concatenate([flat(c, n) for c, n in zip(COLOURS, (24, 3, 9), strict=True)]))
    )
    found = shots_in(tmp_path / "a.mp4", replace(SMALL, share_captions=True))
    assert [shot.clips for shot in found.shots] == [[range(9), range(9, 18), range(18, 23)], [range(27, 36)]]
    clips = [(ticks, shot.framing) for shot in found.shots for ticks in shot.clips]
    for number, frames in shots.read_frames(tmp_path / "a.mp4", clips, 16):
        assert np.abs(frames.astype(int) - COLOURS[0 if number < 3 else 2]).max() < 20


def test_a_dark_background_is_no_bar(tmp_path):
    y, x = np.ogrid[:48, :64]
    write_video(tmp_path / "a.mp4", flat(COLOURS[0], 9) * (np.hypot(y - 24, x - 32) < 14)[..., None])
    assert shots_in(tmp_path / "a.mp4", SMALL).shots[0].framing.box == (0, 0, 64, 48)


def test_a_folders_table_gives_ranges_and_a_root_and_its_other_columns_are_listed(tmp_path, capsys):
    write_video(tmp_path / "videos/a.mp4", flat(COLOURS[0], 48))
    rows = ["video,caption,start,end,score", "a.mp4,first,0,0.6,1", "a.mp4,second,0:02,,1", "a.mp4,late,9,,1"]
    (tmp_path / "index.csv").write_text("\n".join(rows))
    shutil.copy(tmp_path / "index.csv", tmp_path / "videos/metadata.csv")
    for found in (shots_in(tmp_path / "index.csv", SMALL, tmp_path / "videos"), shots_in(tmp_path / "videos", SMALL)):
        assert [(shot.entry.caption, shot.clips[0]) for shot in found.shots] == [
            ("first", range(9)),
            ("second", range(32, 41)),
        ]
        assert [problem.reason for problem in found.problems] == ["start is after its end, at 3.0 s."]
    assert "Ignoring these columns of index.csv: score" in capsys.readouterr().out


@pytest.mark.parametrize("transfer", ["hlg", "pq"])
def test_hdr_is_tone_mapped(tmp_path, transfer):
    """The red of an SDR picture, with its white at 203 nits, by the formulas of BT.2087 and BT.2100."""
    to_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    nits = 203 * to_2020 @ (np.array([200, 30, 30]) / 255) ** 2.4
    if transfer == "pq":
        power = (nits / 10000) ** 0.1593
        signal = ((0.8359 + 18.8516 * power) / (1 + 18.6875 * power)) ** 78.8438
    else:
        scene = nits / 1000 * (nits @ [0.2627, 0.678, 0.0593] / 1000) ** (-1 / 6)
        signal = np.where(scene < 1 / 12, np.sqrt(3 * scene), 0.17883 * np.log(np.abs(12 * scene - 0.28467)) + 0.55991)
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": {"pq": 16, "hlg": 18}[transfer], "color_range": 1}
    write_patch(tmp_path / "a.mov", to_yuv(signal, 0.2627, 0.0593, 4), (64, 48), "yuv420p10le", **tags)
    assert read_clip(tmp_path / "a.mov", SMALL)[0, 20, 20].tolist() == pytest.approx([200, 30, 30], abs=20)


@pytest.mark.parametrize(("size", "red", "blue"), [((1280, 720), 0.2126, 0.0722), ((640, 480), 0.299, 0.114)])
def test_untagged_hd_is_bt709_and_untagged_sd_bt601(tmp_path, size, red, blue):
    write_patch(tmp_path / "a.mp4", to_yuv(np.array([200, 30, 30]) / 255, red, blue, 1), size, "yuv420p")
    assert read_clip(tmp_path / "a.mp4", SMALL)[0, 20, 20].tolist() == pytest.approx([200, 30, 30], abs=4)


def test_memory_does_not_grow_with_a_files_length(tmp_path):
    write_video(tmp_path / "long.mp4", flat(COLOURS[0], 2997))
    tracemalloc.start()
    (shot,) = shots_in(tmp_path / "long.mp4", SMALL).shots
    count = sum(
        1 for _ in shots.read_frames(tmp_path / "long.mp4", [(ticks, shot.framing) for ticks in shot.clips], 16)
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 333 and peak < 200 * 64 * 48 * 3


@pytest.mark.parametrize(("mirror", "share"), [(0, 0), (1, 1)])
def test_mirroring_is_a_setting(mirror, share):
    ramp = np.broadcast_to(np.arange(0, 256, 4, np.uint8)[None, :, None], (64, 64, 3)).copy()
    slopes = []
    for seed in range(10):
        reference = masked_reference(np.random.default_rng(seed), ramp, Masking(area_ratio=0.3, mirror=mirror))
        slopes.append(np.polyfit(reference[..., 3].nonzero()[1], reference[reference[..., 3] > 0, 0], 1)[0])
    assert (
        np.mean(np.array(slopes) < 0) == share
        and replace(SMALL, mirror=mirror).masking(np.random.default_rng()).mirror == mirror
    )


@pytest.mark.slow
def test_from_uncaptioned_edited_footage_to_an_adapter_that_learns_and_loads(models, tmp_path, capsys, monkeypatch):
    """The documented commands, on a new kind of subject: the demo's world in red light."""
    data, out = tmp_path / "data", tmp_path / "run"
    takes = [draw_animation(np.random.default_rng([UNSEEN, number, 99]), 64) for number in range(16)]
    videos = [
        (np.stack([take.render(t) for t in np.linspace(0, 1, 9)]) * (1, 0.3, 0.3)).astype(np.uint8) for take in takes
    ]
    write_video(data / "reel.mp4", barred(np.concatenate(videos[:3])))
    for number in range(3, 16):
        write_video(data / f"more/{number}.MOV", videos[number])
        (data / f"more/{number}.txt").write_text(f"a <glowing> gadget {takes[number].motion}, cinematic")
    Image.fromarray(videos[0][0]).save(data / "still.jpg")
    (data / "still.txt").write_text("a subject standing still")
    (data / "broken.mp4").write_bytes(b"none")
    (data / "broken.txt").write_text("a cat")
    (tmp_path / "jobs.csv").write_text(
        f"id,prompt,references\nbot,a robot moving up,{PACK}/samples/saber_robot_front.png"
    )
    flags = footage.flags(base="demo", data=data, out=out, width=64, height=64, frames=9, workers=0, held_out=4)

    assert main(["caption", *footage.flags(data=data, model=footage.CAPTION_MODEL, min_frames=5)]) == 0
    assert "3 shot(s) captioned" in capsys.readouterr().out

    monkeypatch.setattr(overview, "SHOTS_ON_A_PAGE", 10)
    assert main(["preview", *flags]) == 0
    previewed = capsys.readouterr().out
    assert "17 clips to use, 1 left out" in previewed and "9.0 used, 0.0 dropped" in previewed
    pages = [path.read_text() for path in (out / "preview.html", out / "preview/page-2.html")]
    assert [page.count("<img") for page in pages] == [10, 7] and "&lt;glowing&gt;" in pages[1]
    assert (out / "preview.png").is_file()

    assert main(["train", *flags, "--steps=0"]) == 0
    cached = capsys.readouterr().out
    assert "17 clips to use, 1 left out" in cached and "cinematic" in cached and not (out / "state").exists()
    more = footage.flags(steps=20, sample_every=20, learning_rate=1e-3, samples=tmp_path / "jobs.csv")
    assert main(["train", *flags, *more]) == 0
    log = EventAccumulator(str(out / "logs")).Reload()
    before, after = (event.value for event in log.Scalars("held_out_loss"))
    assert after < 0.9 * before
    assert [event.step for event in log.Images("sample/bot")] == [0, 20]
    assert frames_of(out / "samples/bot/step-000000.mp4").shape == (9, 64, 128, 3)

    shutil.copy(out / "saber.safetensors", models / "loras/demo_tuned.safetensors")
    with torch.inference_mode():
        model, _, vae = SaberLoadDemo.execute().args
        tuned = graph.with_lora(model, "demo_tuned")
        results = [graph.sample(one, graph.encode(one, graph.pictures()[:1], vae)) for one in (model, tuned)]
    assert graph.gap(*results) > 1e-2
