"""Saving a character, mentioning it, and the prompt that Encode References writes."""

import os
import re
import zlib
from pathlib import Path

import nodes as stock
import pytest
import torch
from comfy_execution.utils import CurrentNodeContext
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from saber_r2v.nodes.cast import SaberSaveCharacter
from saber_r2v.nodes.encoding import SaberEncodeReferences
from saber_r2v.nodes.references import SaberLoadReference
from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.host import prompting, saving
from saber_r2v.saber_core.model.family import BERNINI, FAMILIES, WAN_NEGATIVE
from saber_r2v.saber_core.references.mentions import Prompts
from support import graph
from support.graph import encode, encode_text, gap, load, load_family, picture, sample, save_character

pytestmark = [pytest.mark.host, pytest.mark.usefixtures("as_a_node")]
OPENING = "You are a helpful assistant specialized in subject-to-video generation."


class EveryLetter:
    """Stands in for umT5. Unlike the demo's encoder, it gives another embedding for any change to a text."""

    def tokenize(self, text):
        return text

    def encode_from_tokens_scheduled(self, text):
        generator = torch.Generator().manual_seed(zlib.crc32(text.encode()))
        return [[torch.randn(1, 6, 32, generator=generator), {"text": text}]]


def exact(seed, box=None):
    """A picture that eight bits hold exactly."""
    return picture(seed, box).mul(255).byte() / 255


FRONT, BACK, KITCHEN, CUP = exact(1, (5, 40, 20, 41)), exact(2, (8, 44, 10, 50)), exact(3), exact(4, (0, 32, 0, 32))


@pytest.fixture
def saved(cast):
    save_character("Robot", "a blue toy robot", FRONT, BACK)
    save_character("old kitchen", "", KITCHEN)


def files_in(folder):
    return {path.relative_to(folder): (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*.*")}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_mention_gives_the_latent_of_wiring_its_pictures_and_typing_its_text(saved, family):
    model, clip = load_family(family), EveryLetter()
    words = "@robot drinks from a red cup @1 in the @Old_Kitchen. @ROBOT's pleased."
    mentioned = encode_text(model, words, [None, CUP], clip=clip)
    text = "a blue toy robot drinks from a red cup in the old kitchen. a blue toy robot's pleased."
    if family == "bernini":
        text = (
            f"{OPENING}a blue toy robot from image1 and image2 drinks from a red cup from image0 in the old kitchen "
            "from image3. a blue toy robot from image1 and image2's pleased."
        )
    texts = text, "" if family == "skyreels" else WAN_NEGATIVE
    positive, negative = (stock.CLIPTextEncode().encode(clip, one)[0] for one in texts)
    by_hand = sample(model, encode(model, [CUP, FRONT, BACK, KITCHEN], positive=positive, negative=negative))
    assert torch.equal(sample(model, mentioned), by_hand)
    assert mentioned.prompt == text and f"Prompt: {text}" in mentioned.said
    assert gap(sample(model, encode_text(model, f"{words}!", [None, CUP], clip=clip)), by_hand) > 1e-3


def test_each_number_points_at_its_own_picture(cast):
    """Every picture is one grey, whose level says where it came from."""

    def greys(level, count):
        return torch.full((count, 4, 4, 3), level / 255)

    levels = {"a": 201, "b": 202, "c": 203}
    for views, (name, level) in enumerate(levels.items(), start=1):
        save_character(name, f"thing{level}", greys(level, views))

    @given(st.lists(st.sampled_from([0, 0, 1, 1, 2, 3]), max_size=12), st.lists(st.sampled_from("abc")), st.randoms())
    def check(counts, names, random):
        sockets = [greys(index, count) if count else None for index, count in enumerate(counts)]
        wanted = {index: count for index, count in enumerate(counts) if count}
        clauses = [f"thing{index} @{index}" for index in wanted] + [f"@{name}" for name in names]
        wanted |= {levels[name]: levels[name] - 200 for name in names}
        random.shuffle(clauses)
        arguments = EveryLetter(), Prompts("; ".join(clauses), ""), sockets + [None] * (16 - len(sockets)), "", BERNINI
        if not 0 < sum(wanted.values()) <= 8:
            with pytest.raises(SaberError, match="references: "):
                prompting.from_text(*arguments)
            return
        result = prompting.from_text(*arguments)
        shown = [round(float(reference.image.mean()) * 255) for reference in result.references]
        assert len(shown) == sum(wanted.values())
        for clause in result.text.removeprefix(OPENING).split("; "):
            level, *numbers = map(int, re.findall(r"\d+", clause))
            assert [shown[number] for number in numbers] == [level] * wanted[level] and len(set(numbers)) == len(
                numbers
            )

    check()


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("mail me@example.com @ noon, a cup @0", "mail me@example.com @ noon, a cup from image0"),
        (f"{OPENING}A cup from image0.", "A cup from image0."),
        ("a cup\u00a0@0,\n(@robot)", "a cup from image0, (a blue toy robot from image1 and image2)"),
        ("@robot @0", "a blue toy robot from image1, image2, and image0"),
        ("一只杯子@0", "一只杯子 from image0"),
    ],
)
def test_what_bernini_is_told(saved, typed, written):
    encoded = encode_text(load_family("bernini"), typed, [CUP])
    assert encoded.prompt == OPENING + written and not any("never mentions" in line for line in encoded.said)


def test_the_sheet_names_pictures_as_the_prompt_does_and_a_forgotten_socket_is_noted(saved):
    said = encode_text(load_family("bernini"), "@old_kitchen", [None, CUP]).said
    assert said[:2] == ["image0: reference1", "image1: @old_kitchen, 01.png, whole picture"]
    assert said[-1].startswith("The prompt never mentions reference1. Describe it, and put @1")
    assert encode_text(load(), "a cup @1", [None, CUP]).said[0] == "reference1"


def test_a_negative_prompt_may_mention_a_character_without_showing_it(saved):
    encoded = encode_text(load(), "a cup @0", [CUP], clip=EveryLetter(), negative_prompt="@robot, blur")
    assert encoded.negative[0][1]["text"] == "a blue toy robot, blur" and len(encoded.said) == 3


@pytest.mark.parametrize(
    ("family", "words", "changes", "cause"),
    [
        ("saber", "@robbot", {}, "no character named @robbot .* The cast is @Robot, @old_kitchen"),
        ("saber", "a cup @1", {}, "mentions @1, but no picture arrives at reference1"),
        ("saber", "@robot and a cup @16", {}, "mentions @16, but no picture"),
        ("bernini", "a cup from Image7", {}, "names image7, but the last picture is image1"),
        ("phantom", "@robot in @old_kitchen", {}, "got 5 .*2 from @Robot, 1 from @old_kitchen.*phantom family is 4"),
        ("saber", "a cup", {"positive": [[]]}, "two kinds of prompt"),
        ("saber", "", {"negative": [[]]}, "two kinds of prompt"),
    ],
)
def test_what_is_refused_by_name(saved, family, words, changes, cause):
    with pytest.raises(SaberError, match=cause):
        encode_text(load_family(family), words, [CUP, None, CUP], **changes)


def test_wired_prompts_refuse_a_typed_one_and_tell_berninis_opening():
    assert f'must begin with "{OPENING}"' in encode(load_family("bernini")).said[-1]
    with pytest.raises(SaberError, match="two kinds of prompt"):
        encode(load(), prompt="a cup")
    with pytest.raises(SaberError, match="there is no prompt"):
        encode(load(), negative=None)


def test_a_folder_made_by_hand_works(cast):
    (folder := cast / "Cafe\u0301 Cat").mkdir(parents=True)
    for name in ("view 10.JPG", "view 2.webp"):
        Image.new("RGB", (40, 30), "red").save(folder / name)
    for litter in ("._view 2.webp", "Thumbs.db", "notes.txt"):
        (folder / litter).write_text("no picture")
    (folder / "Description.txt").write_bytes("a tabby\r\ncat.\r\n".encode("utf-8-sig"))
    encoded = encode_text(load(), "@caf\u00e9_cat sleeps")
    assert encoded.prompt == "a tabby cat sleeps"
    assert [caption.split(", ")[1] for caption in encoded.said[:2]] == ["view 2.webp", "view 10.JPG"]
    (folder / "view 2.webp").write_text("damaged")
    with pytest.raises(SaberError, match=r"@Caf\u00e9_Cat: view 2\.webp is not a picture"):
        encode_text(load(), "@caf\u00e9_cat")


def test_saving_again_keeps_the_earlier_files_and_an_unchanged_rerun_writes_nothing(saved, cast):
    first = files_in(cast / "Robot")
    assert "already saved" in save_character("@robot", "a blue toy robot", torch.cat([FRONT, BACK])).ui["text"][1]
    assert files_in(cast / "Robot") == first
    for view in (CUP, FRONT):
        save_character("ROBOT", "a red robot", view)
    assert files_in(cast / "Robot/earlier/1") == first and len(files_in(cast / "Robot/earlier/2")) == 2
    assert sorted(os.listdir(cast / "Robot")) == ["01.png", "description.txt", "earlier"]  # noqa: PTH208
    assert encode_text(load(), "@robot").prompt == "a red robot"


def test_a_save_that_fails_leaves_the_character_as_it_was(saved, cast, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    before = files_in(cast)
    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(OSError, match="No space"):
        save_character("robot", "another", CUP)
    assert files_in(cast) == before


@pytest.mark.parametrize("name", ["", "..", "../up", "a/b", "a\\b", "/tmp/a", "C:a", ".hidden", "12", "nul", "a" * 61])
def test_a_name_cannot_leave_the_folder(cast, tmp_path, name):
    with pytest.raises(SaberError, match="name is"):
        save_character(name, "a cup", CUP)
    assert not list(tmp_path.iterdir())


def test_only_a_change_to_a_mentioned_character_reruns_the_node(saved, cast):
    def fingerprints():
        return [SaberEncodeReferences.fingerprint_inputs(prompt=text) for text in ("@robot", "a cup", None)]

    before = fingerprints()
    (cast / "old_kitchen/description.txt").write_text("a barn")
    other = fingerprints()
    (cast / "Robot/02.png").unlink()
    assert [a == b for a, b in zip(before, other, strict=True)] == [True, True, False]
    assert [a == b for a, b in zip(other, fingerprints(), strict=True)] == [False, True, False]


def test_a_new_prompt_reads_and_encodes_no_picture_again(saved, monkeypatch):
    vae, work = graph.load_vae(), []
    encode_text(load(), "@robot in @old_kitchen", vae=vae)
    vae.first_stage_model.encoder.register_forward_pre_hook(lambda *_: work.append("encoded"))
    monkeypatch.setattr(Image, "open", lambda *_, **__: work.append("read"))
    assert encode_text(load(), "in @old_kitchen, @robot waves", vae=vae).prompt.endswith("waves") and work == []


def test_load_reference_lists_and_loads_a_characters_pictures(saved):
    listed = SaberLoadReference.INPUT_TYPES()["required"]["image"][1]["options"]
    assert listed == ["cast/Robot/01.png", "cast/Robot/02.png", "cast/old_kitchen/01.png"]
    assert torch.equal(SaberLoadReference.execute(listed[1])[0], BACK)


def test_mentions_that_touch_keep_their_own_pictures(cast):
    save_character("机器人", "a robot", FRONT)
    save_character("杯子", "3D mug", CUP)
    result = prompting.from_text(EveryLetter(), Prompts("@机器人@杯子", ""), [None] * 16, "", BERNINI)
    assert result.text == f"{OPENING}a robot from image0 3D mug from image1"


def test_every_name_that_is_offered_can_be_mentioned(cast):
    for name in ("Dr. Who", "007", "cup (old)"):
        (cast / name).mkdir(parents=True)
        Image.new("RGB", (8, 8)).save(cast / name / "1.png")
    names = prompting.input_cast().names()
    assert names == ["cup_old", "Dr_Who"]
    assert "Dr. Who" in encode_text(load(), " and ".join(f"@{name}" for name in names), clip=EveryLetter()).prompt


def test_a_character_whose_folder_has_gone_is_saved_again(cast):
    assert SaberSaveCharacter.fingerprint_inputs("robot") != SaberSaveCharacter.fingerprint_inputs("robot")


def test_names_as_people_type_them(cast):
    for name in ("Anna", "Anna Lee", "राम"):
        save_character(name, "", FRONT)
    model = load()
    assert encode_text(model, "\uff20Anna_Lee and @राम", clip=EveryLetter()).prompt == "Anna Lee and राम"
    with pytest.raises(SaberError, match="may mean @Anna_Lee"):
        encode_text(model, "@Anna Lee walks")


@pytest.mark.parametrize(
    ("kind", "inputs", "refusal", "is_saved"),
    [
        ("SaberSaveCharacter", {"name": "ROBOT"}, "two Save Character nodes", False),
        ("SaberLoadReference", {"image": "cast/Robot/01.png"}, "would replace cast/Robot/01.png", False),
        ("SaberEncodeReferences", {"prompt": "@robot walks"}, "Press Run again", True),
    ],
)
def test_a_graph_in_which_saving_would_go_wrong_is_stopped(saved, kind, inputs, refusal, is_saved):
    nodes = {"other": {"class_type": kind, "inputs": inputs}}
    nodes["save"] = {"class_type": "SaberSaveCharacter", "inputs": {"name": "robot", "views.view0": ["other", 0]}}
    with CurrentNodeContext("run", "save"), pytest.raises(SaberError, match=refusal):
        saving.save(nodes, "robot", "a red robot", [FRONT[0]])
    assert (prompting.input_cast().find("robot").description == "a red robot") == is_saved
