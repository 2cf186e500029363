"""The wheel, installed without the dev extra, and used outside the checkout beside the user's own `models.py`."""

import json
import shutil
import sys
import zipfile
from pathlib import Path

import httpx
import pytest
from packaging.tags import platform_tags
from uv import find_uv_bin

import hatch_build
from tests.tailgraph.shell import Shell, interrupt_process_group

ROOT = Path(__file__).parent.parent
PACKAGES = ("queries", "graphstore", "models", "flows", "tailgraph")


@pytest.fixture(scope="module")
def installed_shell(wheel_variables, copy_prefect_database, tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("demo"))
    shell.environment |= wheel_variables
    copy_prefect_database(shell.prefect_home)
    return shell


@pytest.fixture(scope="module")
def demo_report(installed_shell):
    return installed_shell.run_json_command("demo")


def test_wheel_contains_only_package_files_and_dgl(wheel):
    files = [file for package in PACKAGES for file in (ROOT / package).rglob("*.*") if file.suffix != ".pyc"]
    with zipfile.ZipFile(wheel) as archive:
        entries = [entry for entry in archive.infolist() if not entry.filename.startswith(("dgl/", "tailgraph-"))]
    assert {entry.filename for entry in entries} == {file.relative_to(ROOT).as_posix() for file in files}
    weights_size = sum(entry.compress_size for entry in entries if entry.filename.endswith(".safetensors"))
    assert weights_size < 3 * 2**20, "the word vectors and the taggers are the only models in the wheel"
    other_size = sum(entry.compress_size for entry in entries) - weights_size
    assert other_size < 1.25 * 2**20, "the sample is the only dataset in the wheel"


def test_wheel_has_dgl_platform_tag_and_licence(wheel):
    assert wheel.stem.endswith(f"-py3-none-{hatch_build.select_platform(platform_tags())}")
    with zipfile.ZipFile(wheel) as archive:
        assert b"Apache License" in archive.read("dgl/LICENSE")


@pytest.mark.filterwarnings("error")
def test_bundled_dgl_compiles_without_warnings(wheel):
    with zipfile.ZipFile(wheel) as archive:
        module_names = [name for name in archive.namelist() if name.startswith("dgl/") and name.endswith(".py")]
        assert "dgl/backend/backend.py" in module_names
        for name in module_names:
            compile(archive.read(name), name, "exec")


def test_unsupported_platform_is_rejected():
    with pytest.raises(RuntimeError, match=r"no wheel for this platform\. Supported platforms: manylinux1_x86_64"):
        hatch_build.select_platform(["musllinux_1_2_x86_64", "linux_x86_64"])


def test_build_fails_on_dgl_hash_mismatch(tmp_path, monkeypatch):
    """The index is a local directory whose only wheel is an empty archive."""
    index_directory, project_directory = tmp_path / "index", tmp_path / "project"
    index_directory.mkdir()
    zipfile.ZipFile(
        index_directory / f"dgl-1.1.3-cp311-cp311-{hatch_build.select_platform(platform_tags())}.whl", "w"
    ).close()
    project_directory.mkdir()
    for name in ("pyproject.toml", "hatch_build.py", "README.md"):
        shutil.copy(ROOT / name, project_directory)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index_directory))
    result = Shell(tmp_path / "shell").run_command(
        find_uv_bin(), "build", "--wheel", "--python", sys.executable, project_directory
    )
    assert result.returncode != 0
    assert "DO NOT MATCH THE HASHES" in result.stderr


def test_demo_recommends_with_reasons(demo_report):
    assert Path(demo_report["run"], "metrics.json").is_file()
    examples = demo_report["recommendations"]
    horror_titles, animation_titles, comedy_titles = (
        [item["title"] for item in example["items"]] for example in examples
    )
    assert "Aliens (1986)" in horror_titles
    assert "Toy Story 2 (1999)" in animation_titles
    assert "Back to the Future (1985)" in comedy_titles and "The Matrix (1999)" not in comedy_titles
    assert all(item["reasons"] for example in examples for item in example["items"])


def test_serve_returns_page_and_demo_recommendations(installed_shell, demo_report):
    with installed_shell.start_process("tailgraph", "serve", demo_report["run"], "--port=0", "--json") as process:
        ready_line = process.stdout.readline()
        assert ready_line, process.stderr.read()
        example = demo_report["recommendations"][0]
        with httpx.Client(base_url=json.loads(ready_line)["url"], timeout=60) as client:
            assert "<html" in client.get("/").raise_for_status().text
            response = client.post("/recommend", json={"messages": [{"role": "user", "text": example["said"]}], "k": 5})
        assert [item["title"] for item in response.json()["items"]] == [item["title"] for item in example["items"]]
        interrupt_process_group(process)
