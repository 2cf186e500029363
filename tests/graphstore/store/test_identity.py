"""Different datasets with one name never overwrite each other, but a dataset can be moved or mounted elsewhere."""

import shutil

import pytest

from graphstore import steps
from graphstore.errors import InputError
from graphstore.manifest import load_manifest
from graphstore.workspace import Workspace
from tests.tailgraph.cli.maintenance.cli_helpers import unpack_fixture
from tests.tiny_shop import append_order, write_shop

NO_CHANGES = {"added": 0, "updated": 0, "removed": 0}
ONE_NEW_CUSTOMER = {"added": 2, "updated": 0, "removed": 0}


def ingest_directory(workspace, directory, **options):
    return steps.ingest(workspace, load_manifest(directory), **options)["changes"]


def test_other_dataset_is_rejected_and_moved_dataset_is_updated(workspace, tmp_path):
    north, south = (write_shop(tmp_path / region / "shop", seed, "shop") for seed, region in enumerate(["n", "s"]))
    ingest_directory(workspace, north)
    for run_step in (steps.ingest, steps.materialize_dataset, steps.build_dataset):
        with pytest.raises(InputError, match=f"different dataset named 'shop', loaded from {north}"):
            run_step(workspace, load_manifest(south))
    moved_directory = north.rename(tmp_path / "moved")
    with pytest.raises(InputError, match=r"only \d+ of its 80 interactions"):
        ingest_directory(workspace, south)
    append_order(moved_directory)
    assert ingest_directory(workspace, moved_directory) == ONE_NEW_CUSTOMER
    assert ingest_directory(workspace, south, force=True)["removed"] > 40
    with pytest.raises(InputError, match=f"loaded from {south}"):
        ingest_directory(workspace, moved_directory)


def test_edited_copy_does_not_overwrite_its_original(tmp_path):
    workspace, original = Workspace.at(tmp_path / "home"), write_shop(tmp_path / "shop", name="shop")
    ingest_directory(workspace, original)
    copy = shutil.copytree(original, tmp_path / "copy")
    assert ingest_directory(workspace, copy) == NO_CHANGES
    append_order(copy)
    with pytest.raises(InputError, match="still exists"):
        ingest_directory(workspace, copy)
    shutil.copy(write_shop(tmp_path / "next-month", seed=1) / "orders.csv", original)
    assert ingest_directory(workspace, original)["removed"] > 40


def test_second_host_updates_only_the_same_dataset(empty_neo4j, tmp_path, monkeypatch):
    for name, value in empty_neo4j.items():
        monkeypatch.setenv(name, value)
    ingest_directory(Workspace.at(tmp_path / "first"), write_shop(tmp_path / "shop", name="shop"))
    monkeypatch.setattr("graphstore.store.identity.socket.gethostname", lambda: "second")
    workspace, mounted_directory = Workspace.at(tmp_path / "second"), write_shop(tmp_path / "mount", name="shop")
    append_order(mounted_directory)
    assert ingest_directory(workspace, mounted_directory) == ONE_NEW_CUSTOMER
    monkeypatch.setattr("graphstore.store.identity.socket.gethostname", lambda: "third")
    items_path = mounted_directory / "items.csv"
    items_path.write_text("item_id,title\n" + "".join(f"{index},Book {index}\n" for index in range(12)))
    with pytest.raises(InputError, match=r"on second\. These files have only 0 of its 12 items"):
        ingest_directory(workspace, mounted_directory)


def test_released_store_without_location_is_protected(tmp_path):
    unpack_fixture("store-2", tmp_path)
    with pytest.raises(InputError, match="only 0 of its 3 items"):
        ingest_directory(Workspace.at(tmp_path), write_shop(tmp_path / "south", name="shop"))
