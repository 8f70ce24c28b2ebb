"""Putting a job into each shipped workflow."""

import copy
import json

import pytest

from saber_r2v.saber_core.batch import graphs
from saber_r2v.saber_core.batch.chains import UploadedReference, with_load_reference
from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.graph import ENCODE, H3, LOAD, PAD, SEGMENT, starved
from saber_r2v.saber_core.launch.paths import PACK

RELEASED = json.loads((PACK / "tests/format1/workflows.json").read_text())
NAMES = sorted(path.stem for path in graphs.SHIPPED.glob("*.json"))


def nodes(graph, *kinds):
    return [node["inputs"] for node in graph.values() if node["class_type"] in kinds]


def chains(graph):
    """For each filled socket, the inputs of the nodes on the way back to its picture, by class."""
    encoder = [node for node in graph.values() if node["class_type"] in graphs.SOCKETS][-1]
    found = []
    for socket in graphs.SOCKETS[encoder["class_type"]]:
        if link := encoder["inputs"].get(socket):
            found.append({})
            while isinstance(link, list):
                found[-1][graph[link[0]]["class_type"]] = graph[link[0]]["inputs"]
                link = graph[link[0]]["inputs"]["image"]
    return found


@pytest.mark.parametrize("name", [name for name in NAMES if name != "demo_character"])
@pytest.mark.parametrize("kinds", ["S", "B", "BSS", "SSSSSBB"])
def test_a_job_replaces_every_picture_of_a_template(name, kinds):
    template = graphs.load_graph(name)
    graphs.check_template(template)
    untouched = copy.deepcopy(template)
    references = [UploadedReference(f"{index}.png", scene=kind == "B") for index, kind in enumerate(kinds)]
    if name == "stock_vace" and len(kinds) > 1:
        with pytest.raises(SaberError, match="takes one picture"):
            graphs.fill(template, references=references)
        return
    graph = graphs.fill(template, prompt="new", references=references, seed=9, width=64, height=96, length=5)

    assert template == untouched
    assert len(nodes(graph, LOAD)) == len(nodes(graph, SEGMENT)) == len(references)
    for reference, chain in zip(references, chains(graph), strict=True):
        assert chain[LOAD]["image"] == reference.name
        assert chain[SEGMENT]["mode"] == ("scene" if reference.scene else nodes(template, SEGMENT)[0]["mode"])
        assert reference.scene or ("segmenter" in chain[SEGMENT]) == ("segmenter" in nodes(template, SEGMENT)[0])
        if reference.scene and PAD in chain:
            assert chain[PAD]["scale"] == 1
    assert {(inputs["width"], inputs["height"]) for inputs in nodes(graph, PAD, *graphs.SOCKETS)} == {(64, 96)}
    encoder = nodes(graph, *graphs.SOCKETS)[0]
    assert encoder["length"] == 5
    prefix = "You are a helpful assistant specialized in subject-to-video generation." * (name == "stock_bernini")
    text = encoder["prompt"] if nodes(graph, H3, ENCODE) else graph[encoder["positive"][0]]["inputs"]["text"]
    assert text == prefix + "new"
    assert {node["inputs"][key] for node in graph.values() for key in node["inputs"] if key.endswith("seed")} == {9}


def test_a_row_sets_the_negative_prompt_sampler_inputs_marks_and_a_start_frame():
    settings, references = {"cfg": 2.5, "speed": "draft", "strengths": "2"}, [UploadedReference("a.png", points="1,2")]
    graph = graphs.fill(
        graphs.load_graph("demo"), negative="no", start_frame="s.png", references=references, settings=settings
    )
    (encoder,), (sampler,) = nodes(graph, "SaberEncodeReferences"), nodes(graph, "SaberSampler")
    assert encoder["negative_prompt"] == "no" and encoder["strengths"] == "2"
    assert graph[encoder["start_frames"][0]]["inputs"] == {"image": "s.png"}
    assert (sampler["cfg"], sampler["speed"], nodes(graph, SEGMENT)[0]["points"]) == (2.5, "draft", "1,2")
    with pytest.raises(SaberError, match="has an input named speed"):
        graphs.fill(graphs.load_graph("stock_vace"), settings=settings)


def test_every_shot_with_the_first_ones_prompt_gets_the_jobs():
    graph = graphs.fill(graphs.load_graph("demo_continue"), prompt="new", references=[UploadedReference("a.png")])
    assert [inputs["prompt"] for inputs in nodes(graph, ENCODE)] == ["new", "new"]


def test_a_later_shot_with_a_prompt_of_its_own_keeps_it():
    template = graphs.load_graph("demo_continue")
    nodes(template, ENCODE)[1]["prompt"] = "its own"
    assert [inputs["prompt"] for inputs in nodes(graphs.fill(template, prompt="new"), ENCODE)] == ["new", "its own"]


@pytest.mark.parametrize("template", [RELEASED["demo"], graphs.load_graph("stock_bernini")])
def test_a_workflow_with_text_nodes_refuses_mentions(template):
    with pytest.raises(SaberError, match="cannot read @ mentions"):
        graphs.fill(template, prompt="a cup @0")


def test_load_image_gives_way_to_load_reference():
    graph = graphs.fill(RELEASED["demo"], references=[UploadedReference("a.heic")])
    with_load_reference(graph)
    assert nodes(graph, LOAD) == [{"image": "a.heic"}] and "mask" not in nodes(graph, SEGMENT)[0]


def test_a_workflow_that_saves_only_pictures_is_refused():
    template = graphs.load_graph("demo")
    template[graphs.savers(template)[0]]["class_type"] = "SaveImage"
    with pytest.raises(SaberError, match="saves 0 videos"):
        graphs.check_template(template)


def test_what_was_said_of_the_sample_picture_goes_with_it():
    template = graphs.load_graph("demo")
    (segment,) = nodes(template, SEGMENT)
    segment.update(points="5,5", box="0,0,9,9", mask_marks="subject")
    template["preview"] = {"class_type": "PreviewImage", "inputs": {"images": segment["image"]}}
    graph = graphs.fill(template, references=[UploadedReference("a.png")])
    (segment,) = nodes(graph, SEGMENT)
    assert (segment["points"], segment["box"], segment["mask_marks"]) == ("", "", "auto")
    assert nodes(graph, LOAD) == [{"image": "a.png"}] and "preview" not in graph


def test_a_muted_reference_and_a_custom_sampler():
    template = graphs.load_graph("demo_multi_subject")
    del nodes(template, SEGMENT)[0]["image"]
    (sampler,) = nodes(template, "SaberSampler")
    del sampler["seed"]
    sampler["noise"] = ["noise", 0]
    template["noise"] = {"class_type": "RandomNoise", "inputs": {"noise_seed": 0}}
    graph = graphs.fill(template, references=[UploadedReference("a.png")], seed=3)
    assert len(nodes(graph, SEGMENT)) == 1 and nodes(graph, "RandomNoise") == [{"noise_seed": 3}]


def test_a_subject_is_never_sent_whole_by_a_workflow_that_cannot_cut_it_out():
    template = graphs.load_graph("demo")
    nodes(template, *graphs.SOCKETS)[0]["references.reference0"] = nodes(template, SEGMENT)[0]["image"]
    assert chains(graphs.fill(template, references=[UploadedReference("a.png", scene=True)])) == [
        {LOAD: {"image": "a.png"}}
    ]
    with pytest.raises(SaberError, match="cannot prepare a subject"):
        graphs.fill(template, references=[UploadedReference("a.png")])


@pytest.mark.parametrize(
    ("values", "cause"), [({"width": 100}, "Use 96"), ({"length": 80}, "Use 77 or 81"), ({"seed": -1}, "from 0")]
)
def test_numbers_that_a_stock_node_would_round_are_refused(values, cause):
    with pytest.raises(SaberError, match=cause):
        graphs.fill(graphs.load_graph("stock_vace"), **values)


def test_a_ui_file_or_an_unknown_name_says_what_to_give():
    with pytest.raises(SaberError, match=r"Export \(API\)"):
        graphs.load_graph(graphs.SHIPPED.parent / "demo.json")
    with pytest.raises(SaberError, match=r"one of: .* demo, "):
        graphs.load_graph("dmeo")


def test_a_second_pass_takes_the_videos_shape_and_keeps_its_own_steps():
    graph = graphs.fill(graphs.load_graph("bernini_1.3b_second_pass"), width=480, height=848, settings={"steps": 7})
    assert [(inputs["width"], inputs["height"]) for inputs in nodes(graph, "ImageScale")] == [(720, 1280)]
    assert [inputs["steps"] for inputs in nodes(graph, "SaberSampler")] == [7, 12]


def test_every_shot_gets_the_rows_settings():
    graph = graphs.fill(graphs.load_graph("demo_continue"), settings={"steps": 7, "cfg": 2.5})
    assert [(inputs["steps"], inputs["cfg"]) for inputs in nodes(graph, "SaberSampler")] == [(7, 2.5)] * 2


def test_a_shot_whose_reference_is_an_earlier_shots_frame_is_not_starved():
    graph = graphs.fill(graphs.load_graph("demo_continue"), references=[UploadedReference("a.png")] * 2)
    second = nodes(graph, ENCODE)[1]
    second["references.reference0"] = second.pop("start_frames")
    del second["references.reference1"], nodes(graph, SEGMENT)[0]["image"]
    assert starved(graph) == []
    del nodes(graph, SEGMENT)[1]["image"]
    assert len(starved(graph)) == 1
