"""Stores, snapshots and runs in a released format still open, and those in a newer format are rejected."""

import json

import pytest

import models.train
from graphstore.engines import open_store
from graphstore.export.heterograph import load_graph
from graphstore.snapshot import Snapshot
from graphstore.workspace import Workspace
from models.metadata.plan import make_plan
from tests.tailgraph.cli.maintenance.cli_helpers import (
    AWING_RUN_NAME,
    HYCOREC_RUN_NAME,
    SNAPSHOT_NAME,
    get_cli_error,
    get_cli_json,
    get_entry_states,
    load_released_advisor,
    read_released_results,
    update_json_file,
)

NEWER_FORMAT_MESSAGE = "is in format 99, and this tailgraph reads up to"


def test_snapshot_format_1_loads_and_trains(home):
    snapshot_directory = home / "snapshots" / SNAPSHOT_NAME
    snapshot = Snapshot.load(snapshot_directory)
    assert (snapshot.graph.items, len(snapshot.dialogues.ids), len(snapshot.interactions.user)) == (120, 700, 2710)
    assert load_graph(snapshot_directory / "graph.dgl").num_nodes("Hyperedge") == 1657
    run_directory = models.train.train_run(snapshot_directory, home / "runs", make_plan("popularity", tail=0), "cpu")
    stored_metrics = json.loads((home / "runs" / HYCOREC_RUN_NAME / "metrics.json").read_bytes())["beside"][
        "popularity"
    ]
    assert (
        json.loads((run_directory / "metrics.json").read_bytes())["new"]["recall@10"]
        == stored_metrics["new"]["recall@10"]
    )


@pytest.mark.parametrize("run_name", [HYCOREC_RUN_NAME, AWING_RUN_NAME], ids=["hycorec", "awing"])
def test_run_format_1_reproduces_metrics_and_recommendations(home, run_name):
    released_results = read_released_results(run_name)
    stored_metrics = released_results["metrics"]["new"]
    metrics = get_cli_json("evaluate", run_name, "--device=cpu", "--tail=0")["metrics"]["new"]
    # The tolerance allows for near-ties that rank in the other order.
    assert {name: metrics[name] for name in stored_metrics} == pytest.approx(stored_metrics, rel=0.01, abs=0.002)
    advisor = load_released_advisor(home / "runs" / run_name)
    for case in released_results["recommendations"]:
        assert [item.item_id for item in advisor.recommend(k=5, tail=0, **case["request"])] == [*case["scores"]]


def test_store_format_2_is_read_exported_and_updated(home):
    title_query = "MATCH (i:Item) RETURN i.name AS title ORDER BY title"
    assert [row["title"] for row in get_cli_json("query", title_query)] == [
        "Alien (1979)",
        "The Thing (1982)",
        "Toy Story (1995)",
    ]
    snapshot_directory = get_cli_json("export", home / "shop", "--as-stored")["snapshot"]
    assert Snapshot.load(home / snapshot_directory).interactions.user_ids == ["ann", "bob"]
    with (home / "shop" / "interactions.csv").open("a") as file:
        file.write("cyd,2\n")
    assert get_cli_json("ingest", home / "shop")["changes"] == {"added": 2, "updated": 0, "removed": 0}


def test_commands_reject_newer_store_format(workspace, shop):
    get_cli_json("ingest", shop)
    with open_store(workspace) as store:
        store.run_query("MATCH (d:Dataset) SET d.format = 99")
    for command in [
        *([step, shop] for step in ("ingest", "materialize", "export", "train", "run", "schedule")),
        ["ingest", "sample"],
        ["query", "MATCH (i:Item) RETURN count(*)"],
        ["query", "--saved", "datasets"],
        ["show", "shop", "Alien"],
        ["remove", "dataset", "shop", "--yes"],
    ]:
        assert f"The store's dataset 'shop' {NEWER_FORMAT_MESSAGE} 3. Upgrade tailgraph." in get_cli_error(*command), (
            command
        )
    assert get_entry_states("datasets") == {"shop": "newer format"}


@pytest.mark.parametrize("file_name", ["plan.json", "run.json"])
def test_commands_reject_newer_run_format(home, file_name):
    update_json_file(home / "runs" / AWING_RUN_NAME / file_name, format=99)
    for command in [
        *([name, "latest"] for name in ("evaluate", "recommend", "chat")),
        ["serve", AWING_RUN_NAME, "--port=0"],
        ["compare", AWING_RUN_NAME, HYCOREC_RUN_NAME],
        ["train", "--resume", AWING_RUN_NAME],
        ["remove", "run", AWING_RUN_NAME, "--yes"],
    ]:
        assert f"{AWING_RUN_NAME} {NEWER_FORMAT_MESSAGE} 2" in get_cli_error(*command), command
    assert get_entry_states("runs") == {AWING_RUN_NAME: "newer format", HYCOREC_RUN_NAME: "finished"}


def test_commands_reject_newer_snapshot_format(home):
    (home / "runs" / AWING_RUN_NAME / "run.json").unlink()
    get_cli_json("export", home / "shop")
    for snapshot in Workspace.at().snapshots_directory.iterdir():
        update_json_file(snapshot / "snapshot.json", format=99)
    for command in [
        ["evaluate", HYCOREC_RUN_NAME],
        ["train", "--resume", AWING_RUN_NAME],
        ["train", home / "shop"],
        ["export", home / "shop"],
        ["remove", "snapshot", SNAPSHOT_NAME, "--yes"],
    ]:
        assert f"{NEWER_FORMAT_MESSAGE} 2" in get_cli_error(*command), command
    assert set(get_entry_states("snapshots").values()) == {"newer format"}
