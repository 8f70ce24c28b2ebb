"""What the Comfy Registry gets: the files that .comfyignore leaves, on a server of their own."""

import re
import shutil
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from pathspec import GitIgnoreSpec

from saber_r2v.saber_core.batch import graphs
from saber_r2v.saber_core.batch.chains import UploadedReference
from saber_r2v.saber_core.batch.client import Client
from saber_r2v.saber_core.demo.settings import FRAMES, SIDE
from saber_r2v.saber_core.errors import SaberError
from saber_r2v.saber_core.launch import comfyui
from saber_r2v.saber_core.launch import server as launch
from saber_r2v.saber_core.launch.paths import PACK
from support.server import saved_video

pytestmark = pytest.mark.slow
# The scanner's rules are not published. These follow the findings that publishers have reported.
FLAGGED = {
    "a program": r"subprocess|os\.(system|popen|exec|spawn|startfile)",
    "the environment": r"os\.environ|getenv|putenv",
    "code from text": r"import_module|__import__|(?<![.\w])(eval|exec)\(",
    "the network": r"urlopen|requests\.\w+\(|ClientSession|import socket|hf_hub_download|\.(connect|bind|send)\(",
}
MEDIA = (".jpg", ".png", ".webp", ".safetensors")


def findings(root, names):
    texts = {name: (root / name).read_text("utf-8") for name in names if not name.endswith(MEDIA)}
    return {(name, what) for name, text in texts.items() for what, rule in FLAGGED.items() if re.search(rule, text)}


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    rules = [line for name in (".gitignore", ".comfyignore") for line in (PACK / name).read_text().splitlines()]
    folder = tmp_path_factory.mktemp("published")
    for name in GitIgnoreSpec.from_lines([".git", *rules]).match_tree_files(PACK, negate=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PACK / name, folder / name)
    return folder


def test_it_holds_nothing_that_the_scanner_flags(published):
    names = [str(path.relative_to(published)) for path in published.rglob("*") if path.is_file()]
    assert findings(published, [name for name in names if "__pycache__" not in name]) == set()
    left_out = ["run.py", "saber_core/launch/paths.py", "saber_core/launch/server.py"]
    assert {what for _, what in findings(PACK, left_out)} == set(FLAGGED), "each rule can find something"


def test_it_says_what_to_install_and_then_makes_the_demos_video(published, tmp_path, monkeypatch):
    """Modules that cannot be imported hide the two packages. Deleting them stands for installing those."""
    hiding = tmp_path / "hiding"
    hiding.mkdir()
    for module in ("pillow_heif", "segment_anything"):
        (hiding / f"{module}.py").write_text("raise ModuleNotFoundError")
    monkeypatch.setenv("PYTHONPATH", str(hiding))
    launch.add_sam(tmp_path)
    graph = graphs.fill(graphs.load_graph("demo"), references=[UploadedReference("saber_robot_front.png")])
    remedy = r" .*Run this, and start again:\n\".*python.*\" -m pip install -r \".*requirements\.txt\""

    with launch.running(comfyui.require(), tmp_path, launch.CPU_OPTIONS, pack=published) as server:
        with pytest.raises(HTTPError, match="422") as refusal:
            urlopen(f"{server.url}/saber/picture?name=saber_cat.jpg")
        assert re.match(f"Saber needs pillow-heif{remedy}", refusal.value.read().decode())
        (hiding / "pillow_heif.py").unlink()
        with pytest.raises(SaberError, match=f"Load SAM: Saber needs segment-anything{remedy}"):
            Client(server.url).run(graph)
        (hiding / "segment_anything.py").unlink()
        frames = saved_video(server, Client(server.url).run(graph))

    assert frames.shape == (FRAMES, SIDE, SIDE, 3) and frames.std() > 10
    assert (tmp_path / "custom_nodes" / launch.PACK_NAME).resolve() == published.resolve()
