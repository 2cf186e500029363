"""The names that `init` gives to datasets."""

import re
import shutil
from pathlib import Path

import pytest

from graphstore.discovery.dataset_name import derive_dataset_name
from graphstore.manifest import load_manifest
from tests.engines import embedded_store_only
from tests.tailgraph.cli.maintenance.cli_helpers import get_cli_json, get_entry_states
from tests.tiny_shop import write_shop


@pytest.fixture
def project_directory(tmp_path, monkeypatch):
    (directory := tmp_path / "project").mkdir()
    monkeypatch.chdir(directory)
    return directory


def initialize_dataset(directory, *options):
    get_cli_json("init", directory, *options)
    return load_manifest(directory).name


@pytest.mark.parametrize(
    ("path", "expected_pattern"),
    [
        ("/x/shop", "shop"),
        ("/x/Café Nord", "Cafe-Nord"),
        ("/x/north/data", "north-data"),
        ("/x/north/Data/raw", "north-Data-raw"),
        ("/x/north/sample", "north-sample"),
        ("/x/north/ReDial", "north-ReDial"),
        ("/data", "data-[0-9a-f]{8}"),
        ("/x/北/data", "data-[0-9a-f]{8}"),
        ("/x/商店", "dataset-[0-9a-f]{8}"),
        ("/x/" + "a" * 80, "a{55}-[0-9a-f]{8}"),
    ],
)
def test_name_is_derived_from_path(path, expected_pattern):
    assert re.fullmatch(expected_pattern, derive_dataset_name(Path(path)))


@embedded_store_only
def test_directories_of_one_name_coexist_in_one_store(workspace, project_directory):
    directories = [write_shop(Path(region, "data"), seed) for seed, region in enumerate(["north", "south"])]
    assert list(map(initialize_dataset, directories)) == ["north-data", "south-data"]
    for directory in directories:
        get_cli_json("ingest", directory)
    assert get_entry_states("datasets") == {"north-data": "ingested", "south-data": "ingested"}
    assert get_cli_json("ingest", directories[0])["changes"] == {"added": 0, "updated": 0, "removed": 0}


def test_reserved_name_is_unique_and_stable(project_directory):
    north, south = write_shop(Path("north/shop")), write_shop(Path("south/shop"), seed=1)
    assert [initialize_dataset(north), initialize_dataset(south)] == ["shop", "south-shop"]
    (south / "dataset.toml").unlink()
    assert initialize_dataset(south) == "south-shop"
    moved_directory = north.rename("store")
    assert initialize_dataset(moved_directory, "--force") == "shop"
    assert initialize_dataset(shutil.copytree(moved_directory, "outlet"), "--force") == "outlet"
