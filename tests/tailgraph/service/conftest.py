"""Fixtures: small runs on ReDial and on the sample plus an item with special characters, and HTTP servers for them."""

import csv
import shutil
import threading
from contextlib import contextmanager
from itertools import islice

import pytest

from graphstore import steps
from graphstore.manifest import list_built_in_manifests, load_manifest
from graphstore.workspace import Workspace
from models.metadata.plan import make_plan
from models.train import train_run
from tailgraph.service.binding import AccessPolicy, bind_socket, get_socket_url
from tailgraph.service.run_manager import RunManager
from tailgraph.service.server import make_server
from tests.tailgraph.service.run_copies import add_latest_run
from tests.tailgraph.service.special_characters import SPECIAL_CHARACTER_ID, SPECIAL_CHARACTER_TITLE
from tests.tailgraph.shell import TINY_OVERRIDES
from tests.tiny_shop import append_order, write_shop

REDIAL_MANIFEST = """
name = "redial"
items = [
    { path = "movies_with_mentions.csv", columns = { item_id = "movieId", title = "movieName" } },
    { path = "movie_details.csv" },
]
dialogues = { path = "dialogues.jsonl", format = "redial" }
graph = { hops = 1 }
"""


@pytest.fixture(scope="session")
def served_workspace(tmp_path_factory):
    return Workspace.at(tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="session")
def snapshot(served_workspace):
    dataset_directory = shutil.copytree(list_built_in_manifests()["sample"].parent, served_workspace.home / "films")
    with (dataset_directory / "items.csv").open("a", newline="", encoding="utf-8") as items_file:
        csv.writer(items_file).writerow([SPECIAL_CHARACTER_ID, SPECIAL_CHARACTER_TITLE, "", "horror|<i>noir</i>", ""])
    manifest = load_manifest(dataset_directory, overrides={"graph.hops": 1})
    steps.ingest(served_workspace, manifest)
    return steps.export(served_workspace, manifest)


@pytest.fixture(scope="session")
def hycorec_run(snapshot, served_workspace):
    return train_run(
        snapshot, served_workspace.runs_directory, make_plan(overrides=TINY_OVERRIDES | {"refit": False}, tail=0), "cpu"
    )


@pytest.fixture(scope="session")
def awing_run(snapshot, served_workspace):
    return train_run(
        snapshot,
        served_workspace.runs_directory,
        make_plan("awing", overrides={"epochs": 1, "refit": False}, tail=0),
        "cpu",
    )


@pytest.fixture(scope="session")
def redial_run(real_data, tmp_path_factory):
    """An EASE run on ReDial's whole catalogue and its first 100 dialogues, in a workspace of its own."""
    workspace, source_directory = Workspace.at(tmp_path_factory.mktemp("redial")), real_data / "redial"
    dataset_directory = tmp_path_factory.mktemp("redial-files")
    with (source_directory / "train_data.jsonl").open("rb") as dialogue_file:
        (dataset_directory / "dialogues.jsonl").write_bytes(b"".join(islice(dialogue_file, 100)))
    for name in ["movies_with_mentions.csv", "movie_details.csv"]:
        shutil.copyfile(source_directory / name, dataset_directory / name)
    (dataset_directory / "dataset.toml").write_text(REDIAL_MANIFEST)
    snapshot_directory = steps.build_dataset(workspace, load_manifest(dataset_directory))
    plan = make_plan("ease", overrides={"refit": False}, tail=0)
    return train_run(snapshot_directory, workspace.runs_directory, plan, "cpu")


@pytest.fixture(scope="session")
def serve_run(served_workspace):
    """Return a context manager that serves a run directory or a `RunManager`, and yields the server's URL.

    The server binds to 127.0.0.1 regardless of `access`.
    """

    @contextmanager
    def start_server(run, access=None, **options):
        listener, _ = bind_socket("127.0.0.1", 0)
        run_manager = run if isinstance(run, RunManager) else RunManager(served_workspace, str(run))
        server = make_server(run_manager, access or AccessPolicy(), **options)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield get_socket_url(listener)
        finally:
            server.should_exit = True
            thread.join()

    return start_server


@pytest.fixture(scope="session")
def base_url(serve_run, hycorec_run):
    with serve_run(hycorec_run) as server_url:
        yield server_url


@pytest.fixture(scope="session")
def shop_run(tmp_path_factory):
    """A run of the dataset `shop`, which has the customers c0 to c19 and ann@example.com."""
    workspace = Workspace.at(tmp_path_factory.mktemp("shop"))
    directory = write_shop(workspace.home / "files", name="shop")
    append_order(directory, "ann@example.com")
    snapshot_directory = steps.build_dataset(workspace, load_manifest(directory))
    return train_run(snapshot_directory, workspace.runs_directory, make_plan("item-knn", tail=0), "cpu")


@pytest.fixture
def shop_workspace(shop_run, tmp_path):
    """A new workspace with a copy of `shop_run`, named `first`, and no events."""
    workspace = Workspace.at(tmp_path / "shop-workspace")
    add_latest_run(shop_run, workspace, "first")
    return workspace
