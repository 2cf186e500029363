"""The graph API accepts any form of a path or an id, and names the parameter of a value of the wrong type."""

import os

import numpy as np
import pandas as pd
import pytest

from graphstore import steps
from graphstore.errors import InputError
from graphstore.manifest import load_manifest
from graphstore.snapshot import Snapshot
from graphstore.workspace import Workspace
from tailgraph.notebook import Explorer


class CustomPath(os.PathLike):
    """A path-like object whose `str` is not its path."""

    def __init__(self, path):
        self.path = path

    def __fspath__(self):
        return self.path


@pytest.fixture(scope="module", autouse=True)
def home_directory(tmp_path_factory):
    """Set HOME to a directory that has a dataset in `shop`, and an ingested workspace in `workspace`."""
    directory = tmp_path_factory.mktemp("user")
    (directory / "shop").mkdir()
    (directory / "shop/dataset.toml").write_text('name = "shop"\nitems = "items.csv"\ninteractions = "orders.csv"\n')
    (directory / "shop/items.csv").write_text("item_id,title,genres\n1,Alien,horror\n12,Heat,crime\n")
    (directory / "shop/orders.csv").write_text("user_id,item_id\n7,1\n7,12\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(directory))
        steps.ingest("~/workspace", "~/shop")
        steps.export(CustomPath("~/workspace"), CustomPath("~/shop"))
        yield directory


@pytest.fixture(scope="module")
def explorer():
    return Explorer(CustomPath("~/shop"), "~/workspace")


@pytest.mark.parametrize("make_path", [str, CustomPath])
def test_path_may_be_text_or_path_like_with_tilde(home_directory, make_path):
    workspace = Workspace.at(make_path("~/workspace"))
    assert workspace.home == home_directory / "workspace"
    assert load_manifest(make_path("~/shop")).name == "shop"
    (snapshot_directory,) = workspace.snapshots_directory.iterdir()
    snapshot = Snapshot.load(make_path(f"~/workspace/snapshots/{snapshot_directory.name}"))
    assert sorted(snapshot.graph.titles) == ["Alien", "Heat"]


def test_explorer_accepts_integer_ids_and_iterables(explorer):
    assert "Heat" in explorer.hyperedges(12, "item", np.int64(1))["name"].tolist()
    cypher = "MATCH (i:Item) WHERE i.id IN $series AND i.id IN $generator RETURN i.name AS name LIMIT $limit"
    rows = explorer.query(cypher, series=pd.Series(["1", "12"]), generator=iter(["12"]), limit=np.int64(5))
    assert rows["name"].tolist() == ["Heat"]


@pytest.mark.parametrize(
    ("call", "parameter"),
    [
        (lambda _: Workspace.at(7), "home"),
        (lambda _: load_manifest(None), "dataset"),
        (lambda _: load_manifest("sample", overrides=["graph.hops=1"]), "overrides"),
        (lambda _: load_manifest("sample").with_graph("ontology.owl"), "graph"),
        (lambda _: Snapshot.load(None), "folder"),
        (lambda _: steps.ingest(load_manifest("sample"), Workspace.at()), "workspace"),
        (lambda _: Explorer(["shop"], "~/workspace"), "dataset"),
        (lambda _: Explorer("shop", "~/workspace", None), "seconds"),
        (lambda _: Explorer("shop", "~/workspace", 0), "seconds"),
        (lambda explorer: explorer.query(None), "cypher"),
        (lambda explorer: explorer.hyperedges(None), "name"),
        (lambda explorer: explorer.hyperedges("Heat", ["item"]), "type"),
        (lambda explorer: explorer.draw("Heat", limit=2.5), "limit"),
        (lambda explorer: explorer.subgraph(["shop:Item:1", None]), r"around\[1\]"),
    ],
)
def test_wrong_type_names_parameter(explorer, call, parameter):
    with pytest.raises(InputError, match=f"^{parameter} must be"):
        call(explorer)
