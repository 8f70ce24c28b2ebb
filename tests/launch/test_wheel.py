"""The wheel holds the whole pack and works away from the checkout."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from saber_r2v.saber_core.launch.paths import PACK

pytestmark = pytest.mark.slow
SHIPPED = ["nodes", "recipes", "saber_core", "samples", "web", "workflows"]


def files_under(root):
    paths = (path for folder in SHIPPED for path in (root / folder).rglob("*"))
    return {path.relative_to(root) for path in paths if path.is_file() and "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    # Built from a copy, since setuptools leaves folders behind in the source.
    source = shutil.copytree(PACK, folder / "source", ignore=shutil.ignore_patterns(".*", "runs"))
    shutil.rmtree(source / "build", ignore_errors=True)
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--target", folder / "site"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    return folder / "site"


def test_the_wheel_holds_every_file_of_the_pack_under_one_name(site):
    assert files_under(site / "saber_r2v") == files_under(PACK)
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"saber_r2v", "bin"}
    # `saber demo` sets itself up with these.
    assert all((site / "saber_r2v" / name).is_file() for name in ("pyproject.toml", "constraints.txt", "run.py"))


def test_the_installed_command_runs(site):
    command = [site / "bin" / "saber", "demo", "--reference", "absent.jpg"]
    result = subprocess.run(
        command, cwd=site, env=os.environ | {"PYTHONPATH": str(site)}, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (
        1,
        "saber: --reference absent.jpg is not a file. Give the path of a photo.\n",
    )


def test_the_registry_and_a_clone_get_the_same_dependencies():
    project = tomllib.loads((PACK / "pyproject.toml").read_text())["project"]
    lines = (PACK / "requirements.txt").read_text().splitlines()
    assert project["dependencies"] == [line for line in lines if line and not line.startswith("#")]
