"""The templates as an artist meets them: in ComfyUI's own web UI. Without a Chromium these fail; they never skip."""

import json
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from saber_r2v.saber_core.batch import graphs
from saber_r2v.saber_core.demo import settings as demo_settings
from saber_r2v.saber_core.launch.paths import PACK
from saber_r2v.saber_core.launch.server import PACK_NAME
from saber_r2v.tools import browser
from saber_r2v.tools.workflows.templates import FIRST_CHOICE, TEMPLATES
from support.browser import layout_faults
from support.server import saved_video

EVERY = [template.name for template in TEMPLATES]
DEMOS = [template.name for template in TEMPLATES if template.is_demo]
ENCODE = "app.graph.findNodesByType('SaberEncodeReferences')[0]"
PROMPT = f"{ENCODE}.widgets.find(w => w.name === 'prompt')"
FEW_STEPS = "app.graph.findNodesByType('SaberSampler').forEach(n => n.widgets.find(w => w.name === 'steps').value = 2)"
PREVIEWING = ["SaberSegmentReference", "SaberPadReference", "SaberEncodeReferences"]

expect.set_options(timeout=browser.PATIENCE_MS)


@pytest.fixture(scope="module")
def page(server):
    with browser.web_ui(server.url, 1440, 790) as page:
        yield page


def open_two_views(page):
    browser.open_template(page, "demo_multi_subject")
    page.evaluate("app.graph.findNodeByTitle('Reference 0').widgets[0].value = 'saber_robot_back.png'")
    page.evaluate(f"{PROMPT}.value = 'a robot turning around, on sand'")


def exported(page):
    return page.evaluate("async () => (await app.graphToPrompt()).output")


def assert_the_note_is_readable(page):
    note = page.locator(".comfy-markdown:visible").first
    expect(note).to_be_in_viewport(ratio=1)
    assert not page.evaluate("app.canvas.low_quality")
    spare = note.evaluate("""note => {
        const bottom = element => element.getBoundingClientRect().bottom;
        return (bottom(note) - Math.max(...[...note.querySelectorAll("p")].map(bottom))) / app.canvas.ds.scale;
    }""")
    hidden = "note => Math.max(...[note, ...note.children].map(part => part.scrollHeight - part.clientHeight))"
    assert note.evaluate(hidden) <= 1, "the note, or its text while it is edited, is cut off"
    assert spare > 50, "the note needs room for about three more lines, which a wider font may take"


def outputs_of_a_run(page, server):
    job = browser.run_graph(page)
    # The job's record is written a moment after its success is announced.
    while job not in (history := page.request.get(f"{server.url}/history/{job}").json()):
        page.wait_for_timeout(50)
    return history[job]["outputs"]


def test_the_template_browser_lists_each_template_with_its_thumbnail_and_opens_one(page):
    page.get_by_role("button", name="Templates").first.click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_text(PACK_NAME, exact=True).first.click()
    first = dialog.get_by_test_id(re.compile("^template-workflow-")).first
    expect(first).to_have_attribute("data-testid", f"template-workflow-{FIRST_CHOICE}")
    for name in EVERY:
        card = dialog.get_by_test_id(f"template-workflow-{name}")
        card.scroll_into_view_if_needed()
        expect(card.locator("img").first).to_have_js_property("naturalWidth", 512)
    dialog.get_by_test_id("template-workflow-demo_multi_subject").click()
    page.wait_for_function("app.graph.nodes.some(node => node.title === 'Reference 1')")
    expect(dialog).to_be_hidden()
    assert exported(page) == graphs.load_graph("demo_multi_subject")
    assert_the_note_is_readable(page)


@pytest.mark.parametrize("name", EVERY)
def test_a_template_opens_whole_and_tidy_and_exports_its_api_twin(page, name):
    browser.open_template(page, name)
    # Load Reference shows its sample.
    page.wait_for_function(
        "app.graph.nodes.every(node => node.type !== 'SaberLoadReference' || node.imgs?.[0].naturalWidth)"
    )
    assert page.evaluate("app.graph.nodes.map(n => n.type).filter(t => !LiteGraph.registered_node_types[t])") == []
    blank = "[...document.querySelectorAll('.saber-picker canvas')].some(canvas => canvas.width < 100)"
    page.wait_for_function(f"!{blank}")
    assert layout_faults(page) == []
    assert_the_note_is_readable(page)
    assert exported(page) == graphs.load_graph(name)


@pytest.mark.parametrize("name", DEMOS)
def test_a_demo_template_runs_and_shows_its_previews_and_video_without_overlap(page, name):
    browser.open_template(page, name)
    # A space changes no word, and keeps the server from answering with what another test left in its cache.
    page.evaluate(f"{ENCODE}.widgets.find(w => w.name === 'negative_prompt').value += ' '")
    page.evaluate(FEW_STEPS)
    browser.run_graph(page)
    assert browser.wait_for_video(page) == pytest.approx((29 if name == "demo_continue" else 17) / 8, abs=0.01)
    expect(page.locator(".dom-widget video")).to_be_in_viewport(ratio=1)
    previewing = page.evaluate("kinds => app.graph.nodes.filter(node => kinds.includes(node.type)).length", PREVIEWING)
    shown = "count => [...document.querySelectorAll('.saber-preview img')].filter(i => i.naturalWidth).length === count"
    page.wait_for_function(shown, arg=previewing)
    assert layout_faults(page) == []


def test_muting_a_loader_switches_its_reference_off(page, server):
    def sheet_after(change):
        """What the model was shown. The videos cannot be compared: x264 does not encode the same way twice."""
        open_two_views(page)
        page.evaluate(FEW_STEPS)
        change()
        outputs = outputs_of_a_run(page, server)
        assert len(saved_video(server, outputs)) == demo_settings.FRAMES
        (entry,) = outputs[page.evaluate(f"String({ENCODE}.id)")]["images"]
        with Image.open(server.base / "temp" / entry["filename"]) as sheet:
            return sheet.tobytes()

    def mute():
        page.evaluate("app.canvas.selectNode(app.graph.findNodeByTitle('Reference 1'))")
        page.locator("#graph-canvas").press("Control+m")

    muted = sheet_after(mute)
    assert muted == sheet_after(lambda: page.evaluate(f"{ENCODE}.disconnectInput('references.reference1')"))
    assert muted != sheet_after(lambda: None)


def test_every_node_has_a_help_page_where_the_ui_looks_for_it(page, server):
    kinds = page.evaluate("Object.keys(LiteGraph.registered_node_types).filter(kind => kind.startsWith('Saber'))")
    assert len(kinds) == 10
    for kind in kinds:
        reply = page.request.get(f"{server.url}/extensions/{PACK_NAME}/docs/{kind}.md")
        assert reply.ok, kind
        assert reply.text().strip(), kind


def test_the_address_that_serve_prints_opens_the_demo(page, server):
    page.evaluate("app.loadGraphData({nodes: [], links: [], groups: [], version: 0.4, extra: {}})")
    page.goto(f"{server.url}/?template=demo&source={PACK_NAME}")
    page.wait_for_function("window.app?.rootGraph?.nodes.some(node => node.type === 'SaberLoadDemo')")
    assert exported(page) == graphs.load_graph("demo")
    assert_the_note_is_readable(page)


def test_an_error_shows_our_sentence_at_once(page):
    open_two_views(page)
    page.evaluate(f"{ENCODE}.widgets.find(w => w.name === 'strengths').value = 'much'")
    failure = page.evaluate("""() => new Promise(resolve => {
        app.api.addEventListener("execution_error", event => resolve(event.detail), {once: true});
        app.queuePrompt(0, 1);
    })""")
    assert failure["exception_type"] == "SaberError"
    page.get_by_role("button", name=re.compile("details|see errors", re.I)).first.click()
    expect(page.get_by_text(re.compile("strengths is 'much'")).first).to_be_in_viewport()


@pytest.mark.parametrize(
    ("words", "node"),
    [
        ("phantom", "Load Saber Model"),
        ("bernini", "Load Saber Model"),
        ("reference to video", "Saber R2V Sampler"),
        ("cut out", "Segment Reference"),
    ],
)
def test_node_search_finds_the_pack(page, words, node):
    page.evaluate("app.extensionManager.command.execute('Workspace.SearchBox.Toggle')")
    page.get_by_role("dialog").locator("input").first.fill(words)
    expect(page.get_by_role("dialog").get_by_text(node).first).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()


@pytest.mark.parametrize(
    ("saved", "exports"),
    [
        ("format1/demo_scene.json", PACK / "tests/format1/workflows.json"),
        ("format2/demo_multi_subject.json", PACK / "tests/format2/workflows.json"),
    ],
)
def test_a_workflow_saved_with_a_release_keeps_its_values_and_wires(page, saved, exports):
    path = PACK / "tests" / saved
    page.evaluate("graph => app.loadGraphData(graph)", json.loads(path.read_text()))
    now = exported(page)
    for key, node in json.loads(exports.read_text())[path.stem].items():
        assert node["inputs"].items() <= now[key]["inputs"].items()


def test_the_sheet_never_shows_an_earlier_picture(page):
    sheet = f"{ENCODE}.widgets.find(w => w.name === 'preview').element.firstChild"

    def sheet_of(file):
        page.evaluate("file => app.graph.findNodeByTitle('Reference 1').widgets[0].value = file", file)
        page.wait_for_function(f"{sheet}.style.display === 'none'")
        browser.run_graph(page)
        shown = page.wait_for_function(f"!{sheet}.style.display && {sheet}.src").json_value()
        return page.request.get(shown).body()

    open_two_views(page)
    page.evaluate(FEW_STEPS)
    back, front, cached = (sheet_of(f"saber_robot_{view}.png") for view in ("back", "front", "back"))
    assert back == cached != front
