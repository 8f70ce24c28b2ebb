"""Marks edit what is shown. Whole figures need no SAM, so these tests run without one."""

from types import SimpleNamespace

import pytest
import torch
from comfy_execution.utils import CurrentNodeContext

from saber_r2v.nodes.references import SaberPadReference, SaberSegmentReference
from saber_r2v.saber_core.batch.graphs import load_graph
from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.graph import PAD, SEGMENT
from saber_r2v.saber_core.references.cutout import Segmenter

pytestmark = [pytest.mark.host, pytest.mark.usefixtures("as_a_node")]
PHOTO = torch.eye(3).repeat_interleave(100, 0).expand(1, 100, 300, 3)
"""A red, a green and a blue third."""
MATTE = torch.zeros(1, 100, 300)
for left in (20, 120, 220):
    MATTE[0, 20:80, left : left + 60], MATTE[0, 20:25, left : left + 60] = 1, 0.4
SOURCES = {
    "alpha": {"image": torch.cat([PHOTO, MATTE[..., None]], dim=-1)},
    "mask": {"image": PHOTO, "mask": MATTE},
    "first_try": {"image": PHOTO, "segmenter": SimpleNamespace(encode_image=lambda _: MATTE)},
}


def segment(mode="subject", **inputs):
    return SaberSegmentReference.execute(mode, "auto", **inputs)


def figures_in(references):
    """The letters of the figures in each."""
    opaque = [reference[reference[..., 3] == 1][:, :3].amax(0) for reference in references]
    return ["".join(letter for letter, level in zip("rgb", colours, strict=True) if level) for colours in opaque]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize(
    ("points", "box", "left"),
    [
        ("", "", "rgb"),
        ("!150,50", "", "rb"),
        ("!5,5", "", "rgb"),
        ("!150,50; !50,50; 150,50", "", "gb"),
        ("250,50", "", "b"),
        ("+250,50; 50,50", "", "br"),
        ("", "10,10,90,90; 210,10,290,90", "rb"),
    ],
)
def test_marks_take_and_drop_whole_figures_with_their_soft_edges(source, split, points, box, left):
    references, masks = segment(**SOURCES[source], points=points, box=box, split=split).args
    assert figures_in(references) == (list(left) if split else ["".join(sorted(left, reverse=True))])
    assert (masks == 0.4).sum() == 5 * 60 * len(left)


def test_a_click_chooses_a_part_of_a_cut_out_and_reveals_nothing_transparent():
    top, cutout = (torch.arange(100) < 40)[:, None].expand(100, 100), SOURCES["alpha"]["image"][:, :, :100]
    sam = Segmenter(sam=lambda _: SimpleNamespace(thing_at=lambda *_: top))
    assert torch.equal(segment(image=cutout, segmenter=sam, points="50,30")[1], MATTE[:, :, :100] * top)
    with pytest.raises(SaberError, match="transparent part"):
        segment(image=cutout, segmenter=sam, points="5,5")
    with pytest.raises(SaberError, match="need SAM"):
        segment(image=cutout, points="!50,30")


def test_a_part_comes_back_alone_and_to_its_own_figure():
    def band(point, *_):
        return ((torch.arange(100) // 20) == int(point.y * 5))[:, None].expand(100, 300)

    sam = SimpleNamespace(thing_at=band, part_at=lambda point, whole, _: band(point) & whole)
    inputs = {**SOURCES["alpha"], "segmenter": Segmenter(sam=lambda _: sam), "split": True}
    (mask,) = segment(**inputs, points="50,50; !50,30; !50,70; 50,30")[1]
    assert torch.equal(mask[:, :100], MATTE[0, :, :100] * (torch.arange(100) < 60)[:, None])


def test_marks_that_are_not_used_are_named_in_the_caption():
    assert "uses no marks" in segment("scene", image=PHOTO, points="5,5").ui["text"][0]
    tie = segment(**SOURCES["mask"]).ui["saber_source"][0]["id"]
    assert figures_in(segment(**SOURCES["mask"], points=f"!50,50 #{tie}")[0]) == ["gb"]
    other = segment(image=PHOTO.flip(-1), mask=MATTE, points=f"!50,50 #{tie}")
    assert figures_in(other[0]) == ["rgb"] and "for another picture" in other.ui["text"][0]


@pytest.mark.parametrize(
    ("name", "kind"), [("stock_minimax_h3", SEGMENT), ("stock_vace", SEGMENT), ("stock_vace", PAD)]
)
def test_a_stock_node_that_reads_one_picture_is_not_given_several(monkeypatch, name, kind):
    graph = load_graph(name)
    key = next(key for key, node in graph.items() if node["class_type"] == kind)
    del graph[key]["inputs"]["image"]
    for node in SaberSegmentReference, SaberPadReference:
        monkeypatch.setattr(node, "hidden", SimpleNamespace(prompt=graph))
    with CurrentNodeContext("run", key), pytest.raises(SaberError, match=r"3 references, and .* only the first"):
        if kind == PAD:
            SaberPadReference.execute(64, 64, False, 1.0, "grey", PHOTO.expand(3, -1, -1, -1))
        else:
            segment(**SOURCES["alpha"], split=True)


def test_a_small_figure_is_its_own_and_a_crumb_goes_whole_to_the_nearest():
    matte = torch.zeros(1, 100, 300)
    matte[0, 10:90, 10:90], matte[0, 70:90, 140:160], matte[0, 10:90, 210:290], matte[0, 2:4, 100:190] = 1, 1, 1, 1
    areas = segment(image=PHOTO, mask=matte, split=True)[1].sum((1, 2))
    assert areas.tolist() == [6400 + 180, 400, 6400]
