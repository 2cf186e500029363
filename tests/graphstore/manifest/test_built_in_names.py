"""Directories that are named like a built-in dataset."""

import shutil
from pathlib import Path

import pytest

from flows.deployments import list_available_datasets, make_deployments
from graphstore import steps
from graphstore.errors import InputError
from graphstore.manifest import list_built_in_manifests, load_manifest
from graphstore.workspace import Workspace
from tailgraph.notebook import Explorer
from tests.tiny_shop import write_shop


@pytest.fixture(autouse=True)
def use_empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["sample", "redial"])
def test_directory_with_manifest_takes_precedence(name):
    write_shop(Path(name), name="mine")
    for dataset in (name, f"{name}/", f"./{name}", Path(name)):
        assert load_manifest(dataset).name == "mine"
    assert load_manifest(f"name:{name}").name == name


@pytest.mark.parametrize("name", ["sample", "redial"])
def test_directory_of_other_files_without_manifest_is_rejected(name):
    write_shop(Path(name))
    for dataset in (name, f"{name}/", f"./{name}"):
        with pytest.raises(InputError, match=f"tailgraph init .*name:{name}"):
            load_manifest(dataset)


@pytest.mark.parametrize("data_directory", [".", "redial"])
def test_directory_of_built_in_files_means_built_in(data_directory):
    Path(data_directory, "redial").mkdir(parents=True)
    Path(data_directory, "redial", "train_data.jsonl").touch()
    assert load_manifest("redial", data_directory).reference == "name:redial"
    Path("sample").mkdir()
    shutil.copy(list_built_in_manifests()["sample"].with_name("items.csv"), "sample")
    assert load_manifest("sample").reference == "name:sample"


def test_deployments_distinguish_directory_from_built_in(tmp_path):
    write_shop(Path("sample"), name="mine")
    built_in_names = list_available_datasets(str(tmp_path / "empty"), allow_download=False)
    deployments = make_deployments(["sample", *built_in_names], None, None)
    assert {deployment.name: deployment.parameters["dataset"] for deployment in deployments} == {
        "mine": str(tmp_path / "sample"),
        "sample": "name:sample",
    }


def test_explorer_does_not_resolve_stored_name_as_directory():
    steps.ingest(Workspace.at(), load_manifest(write_shop(Path("north/shop"), name="shop")))
    steps.ingest(Workspace.at(), load_manifest(write_shop(Path("sample"), name="mine")))
    write_shop(Path("shop"), name="other")
    assert Explorer("sample").dataset == "mine"
    assert len(Explorer("north/shop").subgraph(["shop:Item:0"]).nodes) == 1
