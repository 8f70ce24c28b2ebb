"""Any picture, from the host's real Load Image through Segment Reference and Pad."""

import folder_paths
import nodes as stock
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from saber_r2v.nodes.references import SaberPadReference, SaberSegmentReference
from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.references.cutout import cut_out
from saber_r2v.saber_core.references.fit import fit
from support import graph

pytestmark = [pytest.mark.host, pytest.mark.usefixtures("as_a_node")]
BLUE, HIDDEN = (20, 40, 220), (0, 255, 0)


def drawn(shape, box, size=(120, 180), **options):
    alpha = Image.new("L", size)
    getattr(ImageDraw.Draw(alpha), shape)(box, fill=255, **options)
    return np.array(alpha) > 0


FIGURE = drawn("ellipse", (45, 2, 75, 40)) | drawn("rectangle", (30, 38, 90, 177))


def rgba(subject=FIGURE, opaque=None, hidden=HIDDEN):
    alpha = subject if opaque is None else opaque
    return Image.fromarray(np.dstack([np.where(subject[..., None], BLUE, hidden), alpha * 255]).astype(np.uint8))


@pytest.fixture
def through_load_image(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_paths, "input_directory", str(tmp_path))

    def load(picture, name="picture.png", **options):
        picture.save(tmp_path / name, **options)
        return stock.LoadImage().load_image(name)

    return load


def segment(image, mask=None, mode="subject", mask_marks="auto"):
    return SaberSegmentReference.execute(mode, mask_marks, image, mask)


def pad(image, width=832, height=480, crop=False, scale=1.0, fill="grey", **more):
    return SaberPadReference.execute(width, height, fill, image, crop_to_subject=crop, scale=scale, **more)


def same(mask, subject):
    return np.array_equal(mask[0].numpy() > 0.5, subject)


def no_green(image):
    return (image[..., 1] - image[..., [0, 2]].amax(dim=-1)).max() < 0.02


@pytest.mark.parametrize(
    ("name", "convert", "options"),
    [
        ("cut.png", lambda p: p, {}),
        ("cut.webp", lambda p: p, {"lossless": True, "exact": True}),
        ("grey.png", lambda p: p.convert("LA"), {}),
        ("palette.png", lambda p: p.quantize(4), {}),
        ("cut.gif", lambda p: p, {}),
        ("cut.tiff", lambda p: p, {}),
    ],
)
def test_a_cut_out_in_any_format(through_load_image, name, convert, options):
    result = segment(*through_load_image(convert(rgba()), name, **options))
    assert same(result[1], FIGURE) and "marks the background" in result.ui["text"][0]
    assert no_green(result[0]) and no_green(pad(result[0])[0])


def test_a_subject_painted_in_the_mask_editor(through_load_image):
    result = segment(*through_load_image(rgba(opaque=~FIGURE)))
    assert same(result[1], FIGURE) and "marks the subject" in result.ui["text"][0]


@pytest.mark.parametrize(
    "subject",
    [
        drawn("ellipse", (30, 0, 90, 110)) | drawn("rectangle", (0, 125, 120, 180)) | FIGURE,
        drawn("ellipse", (0, 0, 119, 179)),
        drawn("rounded_rectangle", (0, 0, 119, 179), radius=14),
        drawn("rectangle", (0, 60, 70, 180)),
    ],
    ids=["shoulders on three borders", "cropped tight", "a phone cropped tight", "in a corner"],
)
def test_a_subject_that_touches_the_borders_in_either_polarity(through_load_image, subject):
    for opaque in (subject, ~subject):
        assert same(segment(*through_load_image(rgba(subject, opaque)))[1], subject)


@pytest.mark.parametrize("half", [(0, 0, 59, 180), (0, 90, 120, 180)])
def test_auto_asks_when_it_cannot_tell_and_an_answer_settles_it(through_load_image, half):
    subject = drawn("rectangle", half)
    loaded = through_load_image(rgba(subject))
    with pytest.raises(SaberError, match="Set mask_marks"):
        segment(*loaded)
    assert same(segment(*loaded, mask_marks="background")[1], subject)
    assert same(segment(*loaded, mask_marks="subject")[1], ~subject)


def test_a_photo_with_a_blanked_hole_is_not_inverted_in_silence(through_load_image):
    photo = np.random.default_rng(0).integers(256, size=(180, 120, 4), dtype=np.uint8)
    photo[..., 3], photo[60:120, 40:80] = 255, 0
    with pytest.raises(SaberError, match="Set mask_marks"):
        segment(*through_load_image(Image.fromarray(photo)))


@pytest.mark.parametrize(
    ("name", "mode"), [("a.jpg", "RGB"), ("a.jpg", "CMYK"), ("a.gif", "P"), ("a.png", "RGBA"), ("a.png", "L")]
)
def test_an_opaque_picture_needs_a_segmenter_or_scene(through_load_image, name, mode):
    loaded = through_load_image(rgba().convert("RGB").convert(mode), name)
    with pytest.raises(SaberError, match=r"Connect a segmenter.*scene"):
        segment(*loaded)
    assert segment(*loaded, mode="scene")[1].all()


def test_a_scene_keeps_everything_but_what_is_transparent(through_load_image):
    assert segment(*through_load_image(rgba(opaque=~FIGURE)), mode="scene")[1].all()
    assert no_green(segment(*through_load_image(rgba()), mode="scene")[0])


def test_nothing_to_cut_out_is_an_error(through_load_image):
    image, mask = through_load_image(rgba(np.zeros_like(FIGURE)))
    with pytest.raises(SaberError, match="wholly transparent"):
        segment(image, mask)
    with pytest.raises(SaberError, match="marks nothing"):
        segment(image, 1 - mask, mask_marks="subject")
    with pytest.raises(SaberError, match="found nothing"):
        segment(image, mask[:0])


def test_soft_alpha_is_cut_at_one_half(through_load_image):
    y, x = np.indices(FIGURE.shape)
    alpha = np.clip(300 - 5 * np.hypot(y - 90, x - 60), 0, 255).astype(np.uint8)
    picture = rgba(alpha > 127)
    picture.putalpha(Image.fromarray(alpha))
    result = segment(*through_load_image(picture))
    assert same(result[1], alpha > 127) and no_green(pad(result[0], 48, 48)[0])


def test_each_frame_of_an_animation_is_a_reference_up_to_the_limit(through_load_image):
    subjects = [np.roll(FIGURE, shift, axis=1) for shift in range(17)]
    first, *rest = map(rgba, subjects)
    masks = segment(*through_load_image(first, "a.webp", save_all=True, append_images=rest[:2], lossless=True))[1]
    assert np.array_equal(masks.numpy() > 0.5, subjects[:3])
    with pytest.raises(SaberError, match="got 17"):
        segment(*through_load_image(first, "b.webp", save_all=True, append_images=rest, lossless=True))


def test_a_mask_of_another_size_is_scaled_and_one_of_another_shape_refused(through_load_image):
    image, mask = through_load_image(rgba())
    for size in ((90, 60), (360, 240), (256, 256)):
        found = segment(image, torch.nn.functional.interpolate(mask[None], size, mode="area")[0])[1]
        assert (found[0].numpy().astype(bool) != FIGURE).mean() < 0.02
    with pytest.raises(SaberError, match="another shape"):
        segment(image, mask[:, :60])


def test_hints_override_the_mask_but_never_reveal_what_is_transparent():
    image, mask = torch.tensor(np.array(rgba()))[..., :3] / 255, torch.tensor(~FIGURE).float()
    top = torch.tensor(drawn("rectangle", (0, 0, 120, 30)))
    cutout = cut_out(image, False, mask, "auto", lambda seen: top & no_green(seen), hinted=True)
    assert torch.equal(cutout.image[..., 3] > 0, top & torch.tensor(FIGURE))


def test_a_portrait_keeps_head_and_feet_in_a_wide_video(through_load_image):
    padded, mask = pad(segment(*through_load_image(rgba()))[0], fill="white").args
    rows, columns = mask[0].any(dim=1).nonzero(), mask[0].any(dim=0).nonzero()
    assert [int(rows[0]), int(rows[-1]), len(columns)] == pytest.approx(
        [2 * 480 / 180, 178 * 480 / 180, 61 * 480 / 180], abs=2
    )
    assert (padded[mask == 0][:, :3] == 1).all()


def test_crop_to_subject_and_scale():
    mask = pad(graph.picture(0, (10, 20, 30, 50)), 128, 128, crop=True, scale=0.5)[1]
    assert mask.sum() == 64 * 32 and mask[0, 48:80, 32:96].all()


@pytest.mark.parametrize(("position", "left"), [(-1, 0), (0.5, 48), (1, 64)])
def test_position_moves_the_picture_and_keeps_it_whole(position, left):
    mask = pad(graph.picture(0, None, 32, 32), 128, 64, position=position)[1]
    assert mask.sum() == 64 * 64 and mask[0, :, left : left + 64].all()


@given(height=st.integers(1, 3000), width=st.sampled_from([1, 2, 16, 500]), turned=st.booleans())
def test_any_shape_fits_whole_and_centred(height, width, turned):
    height, width = (width, height) if turned else (height, width)
    valid = fit(torch.rand(height, width, 3), 96, 64)[..., 3]
    rows, columns, zoom = valid.any(dim=1), valid.any(dim=0), min(64 / height, 96 / width)
    assert valid.sum() == rows.sum() * columns.sum() > 0
    assert [int(rows.sum()), int(columns.sum())] == pytest.approx([height * zoom, width * zoom], abs=1)
    assert abs(rows.nonzero().float().mean() - 31.5) <= 0.5


def test_48_megapixels():
    mask = torch.ones(1, 6000, 8000)
    mask[:, 1500:4500, 2000:6000] = 0
    fitted = pad(segment(torch.tensor(0.25).expand(1, 6000, 8000, 3), mask)[0])
    assert fitted[1].sum() == pytest.approx(240 * 320, rel=0.01)
    assert (fitted[0][fitted[1] > 0][:, :3] - 0.25).abs().max() < 0.01


def test_a_subject_that_resizing_would_erase_is_an_error():
    speck = graph.picture(0, (500, 501, 500, 501), 1000, 1000)
    with pytest.raises(SaberError, match="crop_to_subject"):
        pad(speck, 64, 64)
    assert pad(speck, 64, 64, crop=True)[1].all()


def test_a_muted_picture_switches_the_reference_off():
    assert segment(None).args == pad(None).args == (None, None)
    assert "switched off" in segment(None).ui["text"][0]
