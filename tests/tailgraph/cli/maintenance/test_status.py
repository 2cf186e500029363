"""`tailgraph status`: the entries, sizes and states that it lists."""

import json
import re

import pytest

from graphstore.steps.dataset_builder import open_leased_store
from graphstore.store.state import DatasetState, write_state
from graphstore.workspace import Workspace
from tests.tailgraph.cli.maintenance.cli_helpers import (
    AWING_RUN_NAME,
    HYCOREC_RUN_NAME,
    SNAPSHOT_NAME,
    copy_directory,
    get_cli_json,
    get_cli_output,
    get_entry_states,
    unpack_fixture,
)


def test_status_creates_no_workspace_and_skips_slow_imports(shell):
    paths_before = sorted(shell.working_directory.iterdir())
    assert shell.run_json_command("status")["runs"] == []
    assert sorted(shell.working_directory.iterdir()) == paths_before
    unpack_fixture("snapshot-and-runs-1", shell.home)
    unpack_fixture("store-2", shell.home)
    result = shell.run_expecting_success("tailgraph", "status", PYTHONPROFILEIMPORTTIME="1")
    imported_packages = set(re.findall(r"^import time:.*\| +(\w+)", result.stderr, re.MULTILINE))
    assert "ladybug" in imported_packages
    assert not imported_packages & {"torch", "prefect", "dgl"}
    assert re.search(rf"{AWING_RUN_NAME} +latest +R@20 0\.809 +8\d\d\.\d kB", result.stdout)


def test_status_lists_each_entry_kind_with_size(home):
    for file in ("studies/reports/first/report.html", "studies/trials/a.json", "studies/runs/b/c", "cache/downloads/d"):
        (home / file).parent.mkdir(parents=True)
        (home / file).write_text("12345")
    status = get_cli_json("status")
    assert status["store"]["bytes"] == (home / "graph.lbug").stat().st_size
    assert [(entry["name"], entry["state"], entry["nodes"]) for entry in status["datasets"]] == [("shop", "ready", 17)]
    (snapshot,) = status["snapshots"]
    assert snapshot["bytes"] == sum(file.stat().st_size for file in (home / "snapshots" / SNAPSHOT_NAME).iterdir())
    assert [(run["name"], run["model"], run["snapshot"], *run["metric"]) for run in status["runs"]] == [
        (AWING_RUN_NAME, "awing", SNAPSHOT_NAME, "recall@20"),
        (HYCOREC_RUN_NAME, "hycorec", SNAPSHOT_NAME, "recall@10"),
    ]
    sizes = {entry["name"]: entry["bytes"] for entry in status["studies"] + status["caches"]}
    assert (status["latest"], sizes) == (AWING_RUN_NAME, {"first": 5, "downloads": 5, "trials": 10})
    assert all(name in get_cli_output("status") for name in sizes)


def test_status_distinguishes_run_states(home):
    run_names = "unfinished", "candidate", "not promoted", "finished"
    unfinished_run, *retrained_runs = (copy_directory(home / "runs" / AWING_RUN_NAME, name, 1) for name in run_names)
    (unfinished_run / "run.json").unlink()
    for run, accepted in zip(retrained_runs, (None, False, True), strict=True):
        (run / "candidate").touch()
        if accepted is not None:
            (run / "promotion.json").write_text(json.dumps({"accepted": accepted, "latest": False}))
    assert get_entry_states("runs") == {name: name for name in run_names} | {
        AWING_RUN_NAME: "latest",
        HYCOREC_RUN_NAME: "finished",
    }


@pytest.mark.parametrize(
    ("file", "content"),
    [
        (f"runs/{AWING_RUN_NAME}/plan.json", "[]"),
        (f"runs/{AWING_RUN_NAME}/plan.json", '{"format": 1}'),
        (f"runs/{AWING_RUN_NAME}/metrics.json", "{"),
        (f"runs/{AWING_RUN_NAME}/weights.safetensors", "truncated"),
        (f"snapshots/{SNAPSHOT_NAME}/snapshot.json", '{"format": "one"}'),
        (f"snapshots/{SNAPSHOT_NAME}/graph.safetensors", ""),
    ],
)
def test_damaged_entry_is_marked_and_other_entries_are_listed(home, file, content):
    (home / file).write_text(content)
    states = get_entry_states("runs") | get_entry_states("snapshots") | get_entry_states("datasets")
    assert len(states) == 4
    assert [name for name, state in states.items() if state == "damaged"] == [file.split("/")[1]]
    assert f"{file.split('/')[1]}: " in get_cli_output("status")


def test_runs_are_listed_when_store_is_unreadable(home, monkeypatch, free_ports):
    def get_store_json():
        status = get_cli_json("status")
        assert (len(status["runs"]), status["datasets"]) == (2, [])
        return json.dumps(status["store"])

    with Workspace.at().acquire_lock("store"):
        assert "Another process" in get_store_json()
    (home / "graph.lbug").write_text("not a database" * 1000)
    assert "does not open" in get_store_json()
    monkeypatch.setenv("NEO4J_URI", f"bolt://127.0.0.1:{free_ports(1)[0]}")
    assert "is not available" in get_store_json()
    monkeypatch.setenv("NEO4J_URI", f"bolt://neo4j:secret@127.0.0.1:{free_ports(1)[0]}")
    assert "secret" not in get_store_json()


def test_status_follows_dataset_state_transitions(workspace, shop):
    get_cli_json("ingest", shop)
    assert get_entry_states("datasets") == {"shop": "ingested"}
    snapshot_name = get_cli_json("export", shop)["snapshot"].rpartition("/")[2]
    assert get_entry_states("datasets") | get_entry_states("snapshots") == {"shop": "ready", snapshot_name: "current"}
    with open_leased_store(workspace, "shop") as store:
        write_state(store, "shop", DatasetState())
        assert not store.is_shared or get_entry_states("datasets") == {"shop": "building"}
    assert get_entry_states("datasets") == {"shop": "interrupted"}
    with open_leased_store(workspace, "shop") as store:
        store.run_query("MATCH (d:Dataset) SET d.contents = 'no JSON'")
    assert get_entry_states("datasets") == {"shop": "damaged"}
    assert get_cli_json("remove", "dataset", "shop", "--yes")["removed"]
    assert get_entry_states("datasets") == {}
