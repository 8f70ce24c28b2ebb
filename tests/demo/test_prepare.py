"""The demo places its own references, so that templates survive editing."""

import pytest
import torch

from saber_r2v.nodes.demo import SaberLoadDemo
from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.host.conditioning import carried_by
from support import graph

pytestmark = pytest.mark.usefixtures("as_a_node")
RED, BLUE, GREEN = (0.8, 0.1, 0.1), (0.1, 0.3, 0.8), (0.2, 0.65, 0.3)


def disc(colour):
    inside = torch.hypot(*torch.meshgrid(torch.arange(90.0) - 30, torch.arange(70.0) - 30, indexing="ij")) < 25
    return torch.cat([torch.tensor(colour).expand(90, 70, 3), inside[..., None]], -1)[None]


def encode(words, colours, **changes):
    model, _, vae = SaberLoadDemo.execute().args
    inputs = {"width": 0, "height": 0, "length": 0, "positive": graph.prompt(words)} | changes
    return graph.encode(model, [colour and disc(colour) for colour in colours], vae, **inputs)


@pytest.mark.parametrize(
    ("words", "colours", "centres"),
    [
        ("a cup", [None, RED], [1 / 2]),
        ("a cup and a robot", [RED, BLUE], [1 / 4, 3 / 4]),
        ("a cup on the right and a robot", [RED, BLUE], [3 / 4, 1 / 4]),
        ("a blue robot on the left and a red cup on the right", [RED, BLUE], [3 / 4, 1 / 4]),
        ("a cup and a robot and a cat", [RED, BLUE, GREEN], [1 / 6, 1 / 2, 5 / 6]),
        ("a robot turning around", [RED, BLUE], [1 / 2, 1 / 2]),
    ],
)
def test_each_reference_stands_where_the_prompt_puts_its_subject(words, colours, centres):
    masks = carried_by(encode(words, colours).positive[0][1]).streams[0][0, 16]
    assert [float(mask.nonzero()[:, 1].float().mean() + 0.5) / 24 for mask in masks] == pytest.approx(centres, abs=0.02)


@pytest.mark.parametrize(
    ("words", "colours", "changes", "cause"),
    [
        ("a cup and a robot", [RED, None], {}, "names 2 subject.*and 1 cut-out"),
        ("a cup and a robot", [RED, BLUE, GREEN], {}, "names 2 subject.*and 3 cut-out"),
        ("a cup", [RED], {"width": 832, "height": 480}, "cannot draw 832x480"),
        ("a cup, in the scene", [RED], {}, "no reference is a whole picture"),
        ("a cup on the left and a robot in the middle", [RED, BLUE], {}, "two subjects with one in the middle"),
        ("a cup on the right", [RED], {"width": 256, "height": 160}, "lone subject at one side"),
        ("a cup chasing a cat", [RED], {}, "cannot read the prompt"),
    ],
)
def test_what_the_demo_cannot_do_gets_a_message(words, colours, changes, cause):
    with pytest.raises(SaberError, match=cause):
        encode(words, colours, **changes)


def test_a_subject_without_a_cut_out_is_refused():
    model, _, vae = SaberLoadDemo.execute().args
    with pytest.raises(SaberError, match="no reference is a cut-out"):
        graph.encode(model, [disc(RED)[..., :3]], vae, positive=graph.prompt("a cup, in the scene"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("@toy on the left and a ball on the right, in the scene", "2 subject.*1 different @"),
        ("@toy to the left of a ball @0, in the scene", "1 subject.*2 different @"),
        ("@toy and a ball @0, on snow", "asks for snow as the background"),
    ],
)
def test_pictures_that_cannot_be_matched_with_the_prompt_are_refused(cast, words, cause):
    model, _, vae = SaberLoadDemo.execute().args
    graph.save_character("toy", "a toy", disc(BLUE))
    with pytest.raises(SaberError, match=cause):
        graph.encode_text(model, words, [disc(RED), disc(GREEN)[..., :3]], vae)


def test_cut_outs_of_the_videos_own_size_are_placed_too():
    model, _, vae = SaberLoadDemo.execute().args
    whole = [torch.nn.functional.pad(disc(colour), (0, 0, 13, 13, 3, 3)) for colour in (RED, BLUE)]
    encoded = graph.encode(model, whole, vae, width=96, height=96, positive=graph.prompt("a cup and a robot"))
    left, right = carried_by(encoded.positive[0][1]).streams[0][0, 16]
    assert not left[:, 6:].any() and not right[:, :6].any()


def test_any_negative_prompt_runs():
    negative = graph.prompt("blurry, two heads, a cat chasing a dog, 静态")
    assert encode("a cup", [RED], negative=negative).negative[0][0].isfinite().all()


@pytest.mark.parametrize(
    ("words", "left", "right"),
    [
        ("@ball on the left and @toy on the right", RED, BLUE),
        ("@ball on the right and @toy on the left", BLUE, RED),
        ("@toy on the left and a thing @0 on the right", BLUE, GREEN),
    ],
)
def test_the_demo_draws_saved_characters_where_the_prompt_puts_them(cast, words, left, right):
    model, _, vae = SaberLoadDemo.execute().args
    graph.save_character("ball", "a ball", disc(RED))
    graph.save_character("toy", "a toy", disc(BLUE), disc(BLUE))
    sockets = [disc(GREEN)] if "@0" in words else []
    encoded = graph.encode_text(model, f"{words}, standing still, on snow", sockets, vae, width=96, height=96, length=0)
    frame = vae.decode(graph.sample(model, encoded, **graph.OWN | {"steps": 6}))[0, 8]
    assert graph.gap(frame[48, [24, 72]], torch.tensor([left, right])) < 0.15
