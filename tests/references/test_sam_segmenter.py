"""The real SAM ViT-B on the real host. An embedding takes seconds, so a few pictures serve every test."""

from pathlib import Path

import comfy.model_management
import folder_paths
import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file

from saber_r2v.benchmarks import composites
from saber_r2v.benchmarks.subjects import verdict
from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.host.segmenter import load_sam, register_folder, segmenter_of
from saber_r2v.saber_core.launch.paths import PACK
from saber_r2v.saber_core.launch.sam import download_sam
from saber_r2v.saber_core.references.cutout import Request, Segmenter, cut_out
from saber_r2v.saber_core.references.hints import Hints, parse_hints
from saber_r2v.saber_core.references.sam.embedded import EmbeddedPicture, to_sam_size
from saber_r2v.saber_core.references.sam.paper import figures_on_paper

pytestmark = pytest.mark.slow
ASTRONAUT = torch.from_numpy(np.array(Image.open(PACK / "samples/saber_astronaut.jpg"))) / 255
PLACES = {
    "hair": (225, 40),
    "face": (222, 120),
    "collar": (225, 240),
    "sleeve": (60, 350),
    "chest": (200, 400),
    "helmet": (400, 440),
    "shuttle": (412, 200),
    "flag": (30, 100),
    "wall": (320, 80),
}
PERSON = {"hair", "face", "collar", "sleeve", "chest"}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("sams") / "sam.safetensors"
    path.symlink_to(download_sam())
    return path


@pytest.fixture(scope="module")
def segmenter(weights):
    return load_sam(weights)


@torch.inference_mode()
def cutouts(segmenter, image, hints, split=False):
    segmenter = segmenter if isinstance(segmenter, Segmenter) else segmenter_of(segmenter, None)
    return cut_out(image, None, Request("subject", split, segmenter, hints))


def find_subject(segmenter, image, hints):
    (subject,) = cutouts(segmenter, image, hints)
    return subject.image[..., 3] > 0


def places_found(segmenter, points="", box=""):
    mask = find_subject(segmenter, ASTRONAUT, parse_hints(points, box, 512, 512))
    assert (mask.dtype, mask.shape, mask.device.type) == (torch.bool, (512, 512), "cpu")
    return {name for name, (x, y) in PLACES.items() if mask[y, x]}


@pytest.mark.host
def test_the_whole_person_is_found_without_clicks(segmenter):
    assert places_found(segmenter) - {"helmet"} == PERSON
    assert segmenter.patcher in comfy.model_management.loaded_models()


def test_a_tight_face_crop_keeps_its_hair(segmenter):
    mask = find_subject(segmenter, ASTRONAUT[30:180, 160:290], Hints())
    assert mask[5:40, 35:100].all()  # hair
    assert mask[60:130, 35:95].all()  # face
    assert not mask[125:, 120:].any()  # wall


@pytest.mark.parametrize(
    ("points", "box", "expected"),
    [
        ("400,440", "", {"helmet"}),
        ("100,280; !400,440", "", PERSON),
        ("400,440; 412,200", "", {"helmet", "shuttle"}),
        ("!400,440", "", PERSON),
        ("+412,200; !400,440", "", PERSON | {"shuttle"}),
        ("", "348,0,470,307", {"shuttle"}),
        ("", "348,0,470,307; 275,340,512,512", {"shuttle", "helmet"}),
    ],
)
def test_hints_override_the_rule(segmenter, points, box, expected):
    assert places_found(segmenter, points, box) == expected


def test_an_added_point_loses_nothing_else(segmenter):
    clicks = ["100,280", "!400,440", "412,200", "!180,350"]
    masks = [find_subject(segmenter, ASTRONAUT, parse_hints(";".join(clicks[:n]), "", 512, 512)) for n in range(1, 5)]
    assert all(mask[40, 225] and mask[120, 222] for mask in masks), "the head stays"
    assert (masks[1] & ~masks[2]).float().mean() < 0.001 and (masks[2] & ~masks[3]).float().mean() < 0.03
    assert not masks[3][440, 400] and not masks[3][350, 180] and masks[3][200, 412]


def test_split_gives_each_clicked_thing(segmenter):
    hints = parse_hints('[{"x": 400, "y": 440}, {"x": 412, "y": 200}]', "", 512, 512)
    helmet, shuttle = (cutout.image.shape for cutout in cutouts(segmenter, ASTRONAUT, hints, split=True))
    assert helmet[1] > helmet[0] and shuttle[0] > 1.5 * shuttle[1]


def test_a_sheet_with_lines_and_labels_splits_into_its_figures_or_says_that_some_were_left_out(segmenter):
    sheet = composites.sheet(1005)
    assert all(extra in sheet.kind for extra in ("gradient", "ground", "guides", "labels"))
    with torch.inference_mode():
        outliner = segmenter.outliner(torch.from_numpy(np.array(sheet.picture)) / 255)
        assert verdict([matte.numpy() > 0 for matte in outliner.guess(True).subjects], sheet.masks) == "right"
        assert outliner.guess(False).left_out


@pytest.mark.parametrize("seed", [122, 194, 332])
def test_a_brick_wall_is_no_character_sheet(seed):
    pixels = to_sam_size(torch.from_numpy(np.array(composites.photo(seed).picture)) / 255)
    assert figures_on_paper(EmbeddedPicture(None, pixels, None)) == []


def test_a_small_subject_off_centre_is_found_and_not_the_ground(segmenter):
    photo = composites.photo(70)
    found = find_subject(segmenter, torch.from_numpy(np.array(photo.picture)) / 255, Hints())
    assert photo.masks[0].mean() < 0.01 and verdict([found.numpy()], photo.masks) == "right"


def test_clicks_correct_a_first_try_and_leave_its_soft_edge(segmenter):
    matte = torch.zeros(512, 512)
    matte[15:, 20:350], matte[345:, 280:], matte[15:25, 20:350] = 1, 1, 0.5
    both = Segmenter(lambda _: matte, segmenter.outliner)
    (cutout,) = cutouts(both, ASTRONAUT, parse_hints("412,200; !400,440", "", 512, 512))
    assert [float(cutout.image[y, x, 3]) for x, y in ((200, 20), (412, 200), (400, 440), (222, 120))] == [0.5, 1, 0, 1]


def test_new_points_on_the_same_picture_need_no_new_embedding(segmenter):
    places_found(segmenter, "400,440")
    calls = []
    with segmenter.sam.image_encoder.register_forward_pre_hook(lambda *_: calls.append(1)):
        assert find_subject(segmenter, ASTRONAUT.clone(), parse_hints("512,512; 0,0", "", 512, 512))[0, 0]
    assert not calls


@pytest.mark.host
@pytest.mark.parametrize("stage", ["image_encoder.blocks.0", "mask_decoder.transformer"])
def test_cancel_stops_it_after_the_current_step(segmenter, stage):
    steps = []

    def cancel(*_):
        steps.append(1)
        comfy.model_management.interrupt_current_processing()

    image = ASTRONAUT.flip(1) if stage.startswith("image_encoder") else ASTRONAUT
    with (
        segmenter.sam.get_submodule(stage).register_forward_hook(cancel),
        segmenter.sam.image_encoder.blocks[1].register_forward_hook(lambda *_: steps.append(2) if steps else None),
        pytest.raises(comfy.model_management.InterruptProcessingException),
    ):
        find_subject(segmenter, image, Hints())
    assert steps == [1]


def test_a_blank_picture_is_an_error(segmenter):
    with pytest.raises(SaberError, match="no subject was found"):
        find_subject(segmenter, torch.full((40, 60, 3), 0.7), Hints())


@pytest.mark.host
def test_the_original_format_loads_and_a_truncated_file_is_refused(segmenter, weights, tmp_path):
    original = tmp_path / "sam_vit_b.pth"
    torch.save(segmenter.sam.state_dict(), original)
    loaded = load_sam(original).sam.state_dict()
    assert all(torch.equal(loaded[name], tensor.cpu()) for name, tensor in segmenter.sam.state_dict().items())
    for whole in original, weights:
        cut = tmp_path / f"cut{whole.suffix}"
        with whole.open("rb") as file:
            cut.write_bytes(file.read(2**20))
        with pytest.raises(SaberError, match=f"{cut.name} is incomplete"):
            load_sam(cut)
    original.unlink()


@pytest.mark.host
def test_other_weights_are_refused(tmp_path):
    save_file({"decoder.weight": torch.zeros(2)}, tmp_path / "vae.safetensors")
    with pytest.raises(SaberError, match=r"vae\.safetensors is not SAM"):
        load_sam(tmp_path / "vae.safetensors")


@pytest.mark.host
def test_a_pickle_cannot_run_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"weight": Payload()}, tmp_path / "code.pth")
    with pytest.raises(SaberError, match="not a weights file"):
        load_sam(tmp_path / "code.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.host
@pytest.mark.parametrize("extensions", [{".onnx"}, set()])
def test_the_folder_is_shared_with_other_packs(monkeypatch, tmp_path, extensions):
    for file in "theirs/a.onnx", "models/sams/b.pth":
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).touch()
    monkeypatch.setattr(folder_paths, "models_dir", str(tmp_path / "models"))
    monkeypatch.setattr(folder_paths, "filename_list_cache", {})
    monkeypatch.setitem(folder_paths.folder_names_and_paths, "sams", ([str(tmp_path / "theirs")], extensions))
    register_folder()
    register_folder()
    assert len(folder_paths.get_folder_paths("sams")) == 2
    assert folder_paths.get_filename_list("sams") == ["a.onnx", "b.pth"]


def test_the_hosts_background_removal_model_serves_as_a_segmenter():
    host = pytest.importorskip("comfy.bg_removal_model")
    remover = host.BackgroundRemovalModel(Path(host.__file__).with_name("background_removal") / "birefnet.json")
    remover.image_size = 64
    remover, model = segmenter_of(None, remover), remover.model
    with torch.inference_mode():
        for parameter in model.parameters():
            parameter.zero_()
        last_bias = model.decoder.conv_out1[0].bias  # with the rest zeroed, it is every pixel's logit
        last_bias.fill_(3)
        assert torch.equal(find_subject(remover, ASTRONAUT[:40, :60], Hints()), torch.ones(40, 60, dtype=torch.bool))
        last_bias.fill_(-3)
        with pytest.raises(SaberError, match="no subject was found"):
            find_subject(remover, ASTRONAUT, Hints())
    with pytest.raises(SaberError, match="Connect Load SAM"):
        find_subject(remover, ASTRONAUT, parse_hints("1,1", "", 512, 512))
