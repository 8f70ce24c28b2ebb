"""Any picture, from either loader through Segment Reference and Pad."""

from types import SimpleNamespace

import folder_paths
import nodes as stock
import numpy as np
import pillow_heif
import pytest
import torch
from comfy_execution.utils import CurrentNodeContext
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageDraw, ImageFile, ImageOps

from saber_r2v.nodes.references import SaberLoadReference, SaberPadReference, SaberSegmentReference
from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.launch.paths import PACK
from saber_r2v.saber_core.references.cutout import Segmenter
from saber_r2v.saber_core.references.files import opened
from saber_r2v.saber_core.references.fit import fit
from saber_r2v.saber_core.references.hints import Point
from saber_r2v.saber_core.references.original import record, with_record
from saber_r2v.saber_core.references.painted import read_reference, reference_size
from support import graph

pytestmark = [pytest.mark.host, pytest.mark.usefixtures("as_a_node")]
BLUE, HIDDEN = (20, 40, 220), (0, 255, 0)
PAINTED = "clipspace-painted-masked-1.png"


def drawn(shape, box, size=(120, 180), **options):
    alpha = Image.new("L", size)
    getattr(ImageDraw.Draw(alpha), shape)(box, fill=255, **options)
    return np.array(alpha) > 0


FIGURE = drawn("ellipse", (45, 2, 75, 40)) | drawn("rectangle", (30, 38, 90, 177))


def rgba(subject=FIGURE, opaque=None, hidden=HIDDEN):
    alpha = subject if opaque is None else opaque
    return Image.fromarray(np.dstack([np.where(subject[..., None], BLUE, hidden), alpha * 255]).astype(np.uint8))


@pytest.fixture(params=["LoadImage", "SaberLoadReference"])
def from_file(request, tmp_path, monkeypatch):
    """Saves a picture, and runs Segment Reference on it as a graph with either loader would."""
    monkeypatch.setattr(folder_paths, "input_directory", str(tmp_path))

    def run(picture, name="picture.png", inputs=None, **options):
        if picture:
            picture.save(tmp_path / name, **options)
        is_stock = request.param == "LoadImage"
        if is_stock and name.endswith(".heic"):
            pytest.skip("Load Image does not list HEIC files")
        outputs = stock.LoadImage().load_image(name) if is_stock else SaberLoadReference.execute(name).args
        wires = dict(zip(("image", "mask"), (["load", slot] for slot in range(len(outputs))), strict=False))
        prompt = {"load": {"class_type": request.param, "inputs": {"image": name}}}
        prompt["cut"] = {"class_type": "SaberSegmentReference", "inputs": wires}
        monkeypatch.setattr(SaberSegmentReference, "hidden", SimpleNamespace(prompt=prompt))
        with CurrentNodeContext("run", "cut"):
            return segment(*outputs, **inputs or {})

    return run


def segment(image, mask=None, mode="subject", mask_marks="auto", **more):
    return SaberSegmentReference.execute(mode, mask_marks, image, mask, **more)


def pad(image, width=832, height=480, crop=False, scale=1.0, fill="grey", **more):
    return SaberPadReference.execute(width, height, crop, scale, fill, image, **more)


def as_image(picture):
    return torch.tensor(np.array(picture))[None] / 255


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
def test_a_cut_out_in_any_format(from_file, name, convert, options):
    result = from_file(convert(rgba()), name, **options)
    assert same(result[1], FIGURE) and result.ui["text"] == ["a cut-out"]
    assert no_green(result[0]) and no_green(pad(result[0])[0])


@pytest.mark.parametrize("name", ["cut.avif", "cut.heic"])
def test_a_cut_out_in_a_phones_format(from_file, name):
    pillow_heif.register_heif_opener()
    assert same(from_file(rgba(hidden=BLUE), name, quality=100)[1], FIGURE)


SHAPES = {
    "a figure": FIGURE,
    "shoulders on three borders": drawn("ellipse", (30, 0, 90, 110)) | drawn("rectangle", (0, 125, 120, 180)) | FIGURE,
    "a close-up": drawn("ellipse", (-20, -30, 140, 170)),
    "half": drawn("rectangle", (0, 0, 59, 180)),
    "round corners": drawn("rounded_rectangle", (0, 0, 119, 179), radius=6),
    "a frame": ~drawn("rectangle", (20, 20, 100, 160)),
}


@pytest.mark.parametrize("subject", SHAPES.values(), ids=SHAPES)
def test_an_ordinary_file_gives_its_opaque_part_and_the_editors_the_painted_part(from_file, tmp_path, subject):
    assert same(from_file(rgba(subject))[1], subject)
    (tmp_path / "picture.png").unlink()
    rgba(subject).convert("RGB").save(tmp_path / "photo.png")
    painted = from_file(rgba(subject, ~subject), PAINTED)
    assert same(painted[1], subject) and painted.ui["text"] == ["the painted part"]


def test_painting_on_a_cut_out_gives_the_painted_part_or_is_refused(from_file, tmp_path):
    head = drawn("rectangle", (0, 0, 120, 30))
    with pytest.raises(SaberError, match=r"no picture in the .* folder matches"):
        from_file(rgba(opaque=FIGURE & ~head), PAINTED)
    rgba().save(tmp_path / "cutout.png")
    assert same(from_file(None, PAINTED)[1], FIGURE & head)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_rotated_photo_is_upright_and_so_is_paint_on_it(from_file, tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    corner = drawn("rectangle", (8, 8, 55, 79))
    photo = from_file(rgba(corner).convert("RGB"), "phone.jpg", {"mode": "scene"}, exif=exif, quality=95)[0]
    upright = ImageOps.exif_transpose(Image.open(tmp_path / "phone.jpg"))
    assert (photo[..., :3] - as_image(upright)).abs().max() < 0.01
    painted = from_file(rgba(corner, ~corner), PAINTED)[1]
    assert (painted[0].numpy().astype(bool) == (np.array(upright)[..., 1] < 128)).mean() > 0.995


def test_a_colour_profile_and_16_bits_are_honoured(from_file):
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    red, blue = profile.index(b"rXYZ"), profile.index(b"bXYZ")
    profile[red], profile[blue] = profile[blue], profile[red]
    swapped = from_file(
        Image.new("RGB", (32, 32), (230, 30, 30)), "a.png", {"mode": "scene"}, icc_profile=bytes(profile)
    )
    assert (swapped[0][0, 0, 0, :3] * 255).tolist() == pytest.approx([30, 30, 230], abs=3)
    grey = from_file(Image.fromarray(np.full((32, 32), 16448, np.uint16)), "b.png", {"mode": "scene"})
    assert float(grey[0][0, 0, 0, 0]) == pytest.approx(0.25, abs=0.01)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_file_that_is_cut_short_or_too_large_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_paths, "input_directory", str(tmp_path))
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    whole = (PACK / "samples/saber_cat.jpg").read_bytes()
    (tmp_path / "short.jpg").write_bytes(whole[: len(whole) // 2])
    Image.new("1", (12000, 12000)).save(tmp_path / "huge.png")
    first, *rest = (Image.new("L", (8, 8), level) for level in range(17))
    first.save(tmp_path / "long.gif", save_all=True, append_images=rest)
    whole = (PACK / "samples/saber_robot_back.png").read_bytes()
    (tmp_path / "short.png").write_bytes(whole[: len(whole) // 2])
    for name, cause in {
        "short.jpg": "cut short",
        "short.png": "cut short",
        "huge.png": "144 megapixels",
        "long.gif": "17 frames",
    }.items():
        with pytest.raises(SaberError, match=f"{name} .*{cause}"):
            SaberLoadReference.execute(name)
    with opened(PACK / "samples/saber_cat.jpg"):
        assert ImageFile.LOAD_TRUNCATED_IMAGES, "other threads read it"


def test_a_large_photo_is_shrunk_whole_and_marks_stay_in_its_own_pixels(from_file):
    clicks = []

    def sam(image):
        return SimpleNamespace(thing_at=lambda point, _: clicks.append(point) or image[..., 0] > 0)

    inputs = {"segmenter": Segmenter(sam=sam), "points": "2700,750"}
    mask = from_file(Image.new("RGB", (3000, 1500), "red"), "a.jpg", inputs)[1]
    assert clicks == [Point(0.9, 0.5)] and mask.all() and mask.shape[2] == 2 * mask.shape[1]


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("a.jpg", rgba().convert("RGB")),
        ("a.jpg", rgba().convert("CMYK")),
        ("a.gif", rgba().convert("RGB")),
        ("a.png", rgba(opaque=np.ones_like(FIGURE))),
        ("stray.png", rgba(opaque=~drawn("point", (3, 3)))),
    ],
)
def test_a_photo_needs_a_segmenter_or_scene(from_file, name, picture):
    with pytest.raises(SaberError, match=r"Connect a segmenter.*scene"):
        from_file(picture, name)
    assert from_file(picture, name, {"mode": "scene"})[1].mean() > 0.98


def test_another_nodes_mask_marks_the_subject_and_one_like_a_background_is_asked_about():
    image, mask = as_image(rgba().convert("RGB")), torch.tensor(FIGURE).float()[None]
    assert same(segment(image, mask)[1], FIGURE)
    with pytest.raises(SaberError, match="looks like the background"):
        segment(image, 1 - mask)
    assert same(segment(image, 1 - mask, mask_marks="background")[1], FIGURE)
    assert same(segment(image, 1 - mask, mask_marks="subject")[1], ~FIGURE)


def test_nothing_to_cut_out_is_an_error(from_file):
    with pytest.raises(SaberError, match="wholly transparent"):
        from_file(rgba(np.zeros_like(FIGURE)))
    with pytest.raises(SaberError, match="marks nothing"):
        segment(graph.picture(0), torch.zeros(1, 48, 64))
    with pytest.raises(SaberError, match="found nothing"):
        segment(graph.picture(0), torch.zeros(0, 48, 64))


@pytest.mark.parametrize("size", [(120, 180), (64, 96)])
def test_glass_blends_over_the_fill(from_file, size):
    glass = rgba()
    glass.putalpha(Image.fromarray(FIGURE.astype(np.uint8) * 51))
    cutout = from_file(glass)[0]
    flat = fit(cutout[0], *size, fill=1.0)
    assert flat[size[1] // 2, size[0] // 2].tolist() == pytest.approx(
        [*(0.8 + 0.2 * c / 255 for c in BLUE), 1], abs=0.01
    )


def test_each_frame_of_an_animation_is_a_reference(from_file):
    subjects = [np.roll(FIGURE, shift, axis=1) for shift in range(3)]
    first, *rest = map(rgba, subjects)
    masks = from_file(first, "a.webp", save_all=True, append_images=rest, lossless=True)[1]
    assert np.array_equal(masks.numpy() > 0.5, subjects)


def test_several_masks_or_figures_give_a_reference_each():
    boxes = [(10, 10, 40, 70), (70, 14, 110, 60), (20, 100, 60, 170)]
    parts = [drawn("rectangle", box) for box in boxes]
    sheet = as_image(rgba(np.any([*parts, drawn("point", (44, 40))], axis=0)))
    assert np.array_equal(segment(sheet[..., :3], torch.tensor(np.array(parts)).float())[1].numpy() > 0, parts)
    assert segment(sheet, split=True)[1].sum((1, 2)).tolist() == pytest.approx([part.sum() for part in parts], abs=1)


def test_box_mode_and_pad_without_padding_give_tight_pictures():
    photo, mask = graph.picture(0, None, 120, 180), torch.tensor(FIGURE).float()
    boxed = segment(photo, mask, mode="box")[0]
    assert torch.equal(boxed[..., :3], photo[:, 2:178, 30:91]) and boxed[..., 3].all()
    assert pad(boxed, 832, 480, pad=False)[0].shape == (1, 176, 61, 4)
    assert pad(segment(photo, mask)[0], 96, 96, crop=True, pad=False)[0].shape == (1, 96, 33, 4)


def test_a_mask_of_another_size_is_scaled_and_one_of_another_shape_refused():
    image, mask = as_image(rgba().convert("RGB")), torch.tensor(FIGURE).float()[None]
    for size in ((90, 60), (360, 240), (256, 256)):
        found = segment(image, torch.nn.functional.interpolate(mask[None], size, mode="area")[0])[1]
        assert ((found[0].numpy() > 0.5) != FIGURE).mean() < 0.02
    with pytest.raises(SaberError, match="another shape"):
        segment(image, mask[:, :60])


def test_a_portrait_keeps_head_and_feet_in_a_wide_video():
    padded, mask = pad(as_image(rgba()), fill="white").args
    rows, columns = mask[0].any(dim=1).nonzero(), mask[0].any(dim=0).nonzero()
    assert [int(rows[0]), int(rows[-1]), len(columns)] == pytest.approx(
        [2 * 480 / 180, 178 * 480 / 180, 61 * 480 / 180], abs=2
    )
    assert (padded[mask == 0][:, :3] == 1).all()


def test_a_speck_does_not_defeat_crop_to_subject():
    picture = graph.picture(0, (10, 70, 10, 70), 600, 600)
    picture[0, 590, 590, 3] = 1
    assert pad(picture, 64, 64, crop=True)[1].all()


def test_a_pad_of_another_size_than_the_video_does_not_shrink_the_subject():
    model, cutout = graph.load(), as_image(rgba())
    direct, padded = (graph.encode(model, [image], width=48, height=64) for image in (cutout, pad(cutout)[0]))
    assert torch.equal(direct.sheet, padded.sheet)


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
    fitted = pad(segment(torch.tensor(0.25).expand(1, 6000, 8000, 3), 1 - mask)[0])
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


HEAD = drawn("rectangle", (0, 0, 120, 30))
LOPSIDED = FIGURE | drawn("rectangle", (90, 60, 115, 80))


def as_the_editor_saves(original, paint, turn=None):
    """It merges the paint with the transparency of an RGBA file, and of no other kind."""
    alpha = np.array(original.getchannel("A")) if original.mode == "RGBA" else np.full(paint.shape, 255)
    saved = Image.fromarray(np.dstack([original.convert("RGB"), np.where(paint, 0.3 * alpha, alpha).astype(np.uint8)]))
    return saved if turn is None else saved.transpose(turn)


@pytest.mark.parametrize("turn", [None, *Image.Transpose])
@pytest.mark.parametrize("is_recorded", [True, False])
@pytest.mark.parametrize("mode", ["RGBA", "P"])
def test_paint_on_a_cut_out_survives_mirror_and_rotate(from_file, tmp_path, turn, is_recorded, mode):
    original = rgba(LOPSIDED) if mode == "RGBA" else rgba(LOPSIDED).quantize(4)
    original.save(tmp_path / "cutout.png")
    as_the_editor_saves(original, HEAD, turn).save(tmp_path / PAINTED)
    if is_recorded:
        record(tmp_path / PAINTED, tmp_path / "cutout.png")
        (tmp_path / "cutout.png").unlink()
    wanted = Image.fromarray(LOPSIDED & HEAD)
    assert same(from_file(None, PAINTED)[1], np.array(wanted if turn is None else wanted.transpose(turn)))


def test_a_later_upload_never_changes_the_painted_part(from_file, tmp_path):
    photo = rgba().convert("RGB")
    photo.save(tmp_path / "photo.png")
    assert same(from_file(as_the_editor_saves(photo, HEAD), PAINTED)[1], HEAD)
    rgba(opaque=~drawn("rectangle", (10, 5, 50, 20))).save(tmp_path / "another_cutout.png")
    assert same(from_file(None, PAINTED)[1], HEAD)
    with pytest.raises(SaberError, match=r"another_cutout\.png or photo\.png"):
        from_file(as_the_editor_saves(photo, HEAD), PAINTED)


def test_a_cut_out_is_told_from_its_photo_by_its_edge_in_the_mask(from_file, tmp_path):
    rgba().save(tmp_path / "cutout.png")
    rgba().convert("RGB").save(tmp_path / "photo.png")
    assert same(from_file(as_the_editor_saves(rgba(), HEAD), PAINTED)[1], FIGURE & HEAD)


def test_a_painted_phone_photo_is_sent_with_its_rotation(tmp_path):
    exif, photo = Image.Exif(), rgba(LOPSIDED).convert("RGB")
    exif[0x0112] = 6
    photo.save(tmp_path / "phone.jpg", exif=exif)
    as_the_editor_saves(photo, HEAD).save(tmp_path / PAINTED)
    (sent := tmp_path / "server" / PAINTED).parent.mkdir()
    sent.write_bytes(with_record(tmp_path / PAINTED))
    assert np.array_equal(np.array(read_reference(sent, None)[0])[..., 3] > 0, np.rot90(HEAD, -1))


def test_a_click_adds_to_the_painted_part(from_file, tmp_path):
    photo, feet = rgba().convert("RGB"), torch.tensor(drawn("rectangle", (30, 160, 90, 177)))
    photo.save(tmp_path / "photo.png")
    sam = Segmenter(sam=lambda _: SimpleNamespace(thing_at=lambda *_: feet))
    image, mask = from_file(as_the_editor_saves(photo, HEAD), PAINTED, {"segmenter": sam, "points": "60,170"}).args
    assert same(mask, HEAD | feet.numpy()) and (image[0, 170, 60, :3] * 255).round().tolist() == list(BLUE)


def test_tiffs_as_scanners_and_renderers_save_them(tmp_path):
    exif, page = Image.Exif(), rgba().convert("RGB")
    exif[0x0112] = 6
    page.save(tmp_path / "turned.tif", exif=exif)
    assert (
        reference_size(tmp_path / "turned.tif") == read_reference(tmp_path / "turned.tif", None)[0].size == (180, 120)
    )
    Image.new("F", (8, 8), 0.5).save(tmp_path / "float.tif")
    assert read_reference(tmp_path / "float.tif", None)[0].getpixel((0, 0)) == (127, 127, 127)
    thumbnail = page.resize((20, 30))
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    page.save(tmp_path / "scan.tif", save_all=True, append_images=[thumbnail])
    assert [frame.size for frame in read_reference(tmp_path / "scan.tif", None)] == [page.size]


def test_a_heics_nclx_colour_is_honoured_and_hdr_is_refused(tmp_path):
    pillow_heif.register_heif_opener()
    red = Image.new("RGB", (32, 32), (211, 50, 38))
    nclx = {"color_primaries": 12, "matrix_coefficients": 6, "full_range_flag": 1, "quality": 100}
    red.save(tmp_path / "p3.heic", transfer_characteristics=13, **nclx)
    assert read_reference(tmp_path / "p3.heic", None)[0].getpixel((0, 0)) == pytest.approx((230, 20, 20), abs=4)
    red.save(tmp_path / "pq.heic", transfer_characteristics=16, **nclx)
    with pytest.raises(SaberError, match="HDR"):
        read_reference(tmp_path / "pq.heic", None)


def test_paint_on_a_cut_out_after_clear_keeps_its_transparency(from_file, tmp_path):
    rgba().save(tmp_path / "cutout.png")
    assert same(from_file(as_the_editor_saves(rgba().convert("RGB"), HEAD), PAINTED)[1], FIGURE & HEAD)


def test_an_editors_file_with_no_paint_is_a_photo(from_file):
    with pytest.raises(SaberError, match="Connect a segmenter"):
        from_file(rgba(opaque=np.ones_like(FIGURE)), PAINTED)
