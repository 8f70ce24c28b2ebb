"""Correcting a cut-out with real mouse events, on two versions of the UI and in both of its node renderers."""

import itertools
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from saber_r2v.saber_core.launch.paths import PACK
from saber_r2v.tools import browser

SEGMENT = "app.graph.findNodesByType('SaberSegmentReference')[0]"
LOAD = "app.graph.findNodesByType('SaberLoadReference')[0]"
BUILD = """async file => {
    await app.loadGraphData({nodes: [], links: [], groups: [], version: 0.4, extra: {}});
    const add = (kind, x) => {
        const node = LiteGraph.createNode(kind);
        node.pos = [x, 60];
        app.graph.add(node);
        return node;
    };
    const [load, segment, sam, preview] = [
        add("SaberLoadReference", 0), add("SaberSegmentReference", 400), add("SaberLoadSAM", 800),
        add("PreviewImage", 1600),
    ];
    load.widgets[0].value = file;
    load.widgets[0].callback(file);
    load.connect(0, segment, "image");
    sam.connect(0, segment, "segmenter");
    segment.connect(0, preview, 0);
    Object.assign(app.canvas.ds, {scale: 1, offset: [120, 110]});
    app.canvas.setDirty(true, true);
}"""
numbers = itertools.count()
expect.set_options(timeout=browser.PATIENCE_MS)


@pytest.fixture(scope="module", params=["pinned canvas", "pinned vue", "newest canvas", "newest vue"])
def page(request, server):
    frontend = browser.newest_frontend() if "newest" in request.param else None
    with browser.web_ui(server.url, 1400, 1000, "vue" in request.param, frontend) as page:
        yield page


def marks(page):
    return page.evaluate(f"['points', 'box'].map(name => {SEGMENT}.widgets.find(w => w.name === name).value)")


def result_of(page, server, action):
    """The outputs of the run that an action in the UI starts."""
    with page.expect_response(lambda reply: reply.url.endswith("/prompt") and reply.request.method == "POST") as reply:
        action()
    job = reply.value.json()["prompt_id"]
    while job not in (history := page.request.get(f"{server.url}/history/{job}").json()):
        page.wait_for_timeout(50)
    assert history[job]["status"]["status_str"] == "success", history[job]["status"]
    return history[job]["outputs"]


def reference_of_a_run(page, server):
    outputs = result_of(page, server, lambda: page.evaluate("app.queuePrompt(0, 1)"))
    (entry,) = next(output["images"] for output in outputs.values() if "text" not in output)
    return np.array(Image.open(server.base / "temp" / entry["filename"]))


def on_screen(locator, size, x, y):
    """Of a pixel of a picture that is fitted into the element."""
    box = locator.bounding_box()
    zoom = min(box["width"] / size[0], box["height"] / size[1])
    return box["x"] + box["width"] / 2 + (x - size[0] / 2) * zoom, box["y"] + box["height"] / 2 + (
        y - size[1] / 2
    ) * zoom


def test_clicks_a_drag_undo_clear_and_a_new_upload(page, server):
    page.evaluate(BUILD, "saber_astronaut.jpg")
    picker = page.locator(".saber-picker")
    expect(picker).to_contain_text("Click to take")

    def at(x, y):
        return on_screen(picker.locator("canvas"), (512, 512), x, y)

    def numbers_in(text):
        return [int(number) for number in text.replace("!", "").replace(";", ",").split(",")]

    outputs = result_of(page, server, lambda: page.mouse.click(*at(100, 280)))
    assert [output["text"] for output in outputs.values()] == [["found from the points or box"]], "only this node ran"
    result_of(page, server, lambda: page.mouse.click(*at(400, 440), button="right"))
    page.keyboard.down("Alt")
    result_of(page, server, lambda: page.mouse.click(*at(180, 350)))
    page.keyboard.up("Alt")
    points = marks(page)[0]
    assert numbers_in(points) == pytest.approx([100, 280, 400, 440, 180, 350], abs=4) and points.count("!") == 2
    drawn = picker.locator("canvas").evaluate("c => [...c.getContext('2d').getImageData(400, 449, 1, 1).data]")
    assert drawn == [230, 40, 40, 255]
    page.evaluate("() => app.loadGraphData(app.graph.serialize())")
    expect(picker).to_contain_text("Click to take")
    result_of(page, server, picker.get_by_role("button", name="Undo").click)
    alpha = reference_of_a_run(page, server)[..., 3]
    assert [bool(alpha[y, x]) for x, y in ((222, 120), (180, 350), (400, 440))] == [True, True, False]

    page.mouse.move(*at(348, 5))
    page.mouse.down()
    page.mouse.move(*at(470, 307), steps=3)
    result_of(page, server, page.mouse.up)
    assert numbers_in(marks(page)[1]) == pytest.approx([348, 5, 470, 307], abs=4)
    result_of(page, server, picker.get_by_role("button", name="Clear").click)
    assert marks(page) == ["", ""]

    result_of(page, server, lambda: page.mouse.click(*at(100, 280)))
    assert marks(page)[0].startswith("+"), "a click adds to the cut-out that is shown"
    expect(page.locator(".saber-preview img")).to_be_visible()
    menu = page.evaluate(f"app.canvas.getNodeMenuOptions({SEGMENT}).map(option => option?.content)")
    assert not re.search("mask ?editor", str(menu), re.IGNORECASE)
    with page.expect_file_chooser() as chooser:
        page.mouse.click(5, 500)  # A browser opens a file chooser only after a real click.
        page.evaluate(f"{LOAD}.widgets.find(w => w.name.includes('HEIC')).callback()")
    chooser.value.set_files(PACK / "samples/saber_robot_back.png")
    page.wait_for_function(f"{SEGMENT}.widgets.find(w => w.name === 'points').value === ''")
    expect(page.locator(".saber-preview img")).to_be_hidden()


@pytest.mark.parametrize("between", ["a node", "a bypassed node", "a subgraph"])
def test_marks_stay_with_their_picture_behind_another_node(page, server, between):
    page.evaluate(BUILD, "saber_robot_front.png")
    page.evaluate(
        f"""between => {{
            const [load, flip] = [window.loader = {LOAD}, LiteGraph.createNode("ImageFlip")];
            flip.pos = [0, 620];
            app.graph.add(flip);
            load.connect(0, flip, 0);
            flip.connect(0, {SEGMENT}, "image");
            if (between !== "a node") flip.mode = 4;
            if (between === "a subgraph") app.graph.convertToSubgraph(new Set([Object.assign(flip, {{mode: 0}})]));
        }}""",
        between,
    )
    picker = page.locator(".saber-picker")
    expect(picker).to_contain_text("Run once")
    reference_of_a_run(page, server)
    expect(picker).to_contain_text("Click to take")
    page.evaluate(f"{SEGMENT}.widgets.find(w => w.name === 'points').value = '!1,1'")
    assert "then marked" in str(result_of(page, server, lambda: page.evaluate("app.queuePrompt(0, 1)")))
    page.evaluate("loader.widgets[0].value = 'saber_robot_back.png'")
    assert "for another picture" in str(result_of(page, server, lambda: page.evaluate("app.queuePrompt(0, 1)")))
    page.wait_for_function(f"{SEGMENT}.widgets.find(w => w.name === 'points').value === ''")


def test_the_picture_grows_with_the_node_and_a_scene_takes_no_clicks(page):
    page.evaluate(BUILD, "saber_cat.jpg")
    picker = page.locator(".saber-picker")
    expect(picker).to_contain_text("Click to take")
    before = picker.locator("canvas").bounding_box()["height"]
    page.evaluate(f"{SEGMENT}.setSize([{SEGMENT}.size[0], 950]); app.canvas.setDirty(true, true)")
    page.wait_for_function(f"document.querySelector('.saber-picker canvas').clientHeight > {before + 50}")
    page.evaluate(f"{SEGMENT}.widgets[0].value = 'scene'")
    expect(picker).to_contain_text("A scene is used whole")
    picker.locator("canvas").click()
    assert marks(page) == ["", ""]


def test_the_reason_that_a_click_failed_is_shown_within_the_node(page, server):
    name = f"with_a_{'long_' * 12}name.pth"  # It sorts after the real file, which a new Load SAM must go on choosing.
    (server.base / "models/sams" / name).write_text("no weights")
    page.evaluate("app.refreshComboInNodes()")
    page.evaluate(BUILD, "saber_robot_front.png")
    page.evaluate("name => app.graph.findNodesByType('SaberLoadSAM')[0].widgets[0].value = name", name)
    picker = page.locator(".saber-picker")
    expect(picker).to_contain_text("Click to take")
    page.mouse.click(*on_screen(picker.locator("canvas"), (2, 2), 1, 1))
    problem = picker.get_by_role("alert")
    expect(problem).to_contain_text("Download it again")
    assert problem.evaluate(
        "box => box.scrollWidth <= box.clientWidth && box.offsetWidth <= box.parentNode.offsetWidth"
    )
    page.evaluate(f"{LOAD}.widgets[0].value = 'saber_robot_back.png'")
    expect(problem).to_be_hidden()


@pytest.mark.parametrize("kind", ["a rotated phone photo", "a cut-out"])
def test_the_mask_editor_gives_the_painted_part(page, server, kind):
    """The stored picture is red on the left and blue on the right, and is painted in the middle of the red."""
    pixels = np.zeros((200, 300 + next(numbers), 4), np.uint8)
    pixels[:, :150, 0], pixels[:, 150:, 2], pixels[30:170, 30:270, 3] = 255, 255, 255
    picture, name = Image.fromarray(pixels), f"edit{pixels.shape[1]}.{'png' if kind == 'a cut-out' else 'jpg'}"
    exif = Image.Exif()
    exif[0x0112] = 1 if kind == "a cut-out" else 6
    (picture if kind == "a cut-out" else picture.convert("RGB")).save(server.base / "input" / name, exif=exif)
    page.evaluate("app.refreshComboInNodes()")
    page.evaluate(BUILD, name)
    page.wait_for_function(f"{LOAD}.imgs?.length")
    page.evaluate(
        f"app.canvas.selectItems([{LOAD}]); app.extensionManager.command.execute('Comfy.MaskEditor.OpenMaskEditor')"
    )
    surface = page.locator("#maskEditorCanvasContainer canvas").first
    expect(surface).to_have_js_property("width", picture.width)
    surface.element_handle().wait_for_element_state("stable")  # The dialog opens with an animation.
    page.mouse.move(*on_screen(surface, picture.size, 60, 100))
    page.mouse.down()
    page.mouse.move(*on_screen(surface, picture.size, 90, 100), steps=5)
    page.mouse.up()
    with page.expect_response(re.compile("/saber/original")):
        page.get_by_role("dialog").get_by_role("button", name="Save").click()
    (server.base / "input" / name).unlink()  # What it was painted on has been recorded.

    reference = reference_of_a_run(page, server)
    assert reference.shape[:2] == ((200, picture.width) if kind == "a cut-out" else (picture.width, 200))
    painted = reference[reference[..., 3] > 0]
    assert 50 < len(painted) < 10_000 and (painted[:, 0] > 240).all() and (painted[:, 2] < 15).all()


def test_typing_an_at_sign_offers_the_cast_with_thumbnails(page, server):
    for name in ("zeb", "zoe"):
        (folder := server.base / "input/cast" / name).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (30, 20), "red").save(folder / "1.png")
        (folder / "description.txt").write_text("a <b>cup</b>")
    browser.open_template(page, "demo")
    is_vue = page.evaluate("LiteGraph.vueNodesMode")
    box = page.get_by_label("prompt", exact=True) if is_vue else page.get_by_placeholder("Type @ for")
    options = page.get_by_role("listbox", name="The cast").get_by_role("option")
    box.fill("")
    box.press_sequentially("me@z")
    box.press_sequentially(" @z")
    expect(options).to_have_text(["@zeba <b>cup</b>", "@zoea <b>cup</b>"])
    expect(options.first.locator("img")).to_have_js_property("naturalWidth", 30)
    box.press("ArrowDown")
    box.press("Enter")
    box.press_sequentially("and @ze")
    expect(options).to_have_count(1)
    options.click()
    expect(options).to_have_count(0)
    exported = page.evaluate("async () => Object.values((await app.graphToPrompt()).output).map(n => n.inputs.prompt)")
    assert "me@z @zoe and @zeb " in exported


@pytest.mark.parametrize(("typed", "kept"), [("0", 0), ("80", 81)])
def test_a_typed_length_snaps_to_whole_latent_frames_but_0_stays(page, typed, kept):
    length = "app.graph.nodes[0].widgets.find(widget => widget.name === 'length')"
    page.evaluate("""async () => {
        await app.loadGraphData({nodes: [], links: [], groups: [], version: 0.4, extra: {}});
        const node = LiteGraph.createNode("SaberEncodeReferences");
        node.widgets.find(widget => widget.name === "length").value = 33;
        app.graph.add(node);
        Object.assign(app.canvas.ds, {scale: 1, offset: [300, 200]});
        app.canvas.draw(true, true);
    }""")
    if page.evaluate("LiteGraph.vueNodesMode"):
        field = page.locator("[aria-label=length] input, input[aria-label=length]")
    else:
        x, y = page.evaluate(f"app.canvasPosToClientPos([100, 10 + app.graph.nodes[0].pos[1] + {length}.y])")
        page.mouse.click(x, y)
        field = page.locator(".graphdialog input")
    field.fill(typed)
    field.press("Enter")
    page.wait_for_function(f"{length}.value !== 33")
    assert page.evaluate(f"{length}.value") == kept
