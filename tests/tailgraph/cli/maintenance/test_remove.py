"""`tailgraph remove`, and the pruning that a schedule does."""

import gc
import os
import pty
import shutil
import subprocess
from itertools import pairwise

import pytest

from flows.maintenance.pruning import prune_dataset_artifacts
from graphstore.engines.neo4j import Neo4jStore
from graphstore.errors import StoreUnavailableError
from graphstore.snapshot import Snapshot
from graphstore.workspace import Workspace
from models.advisor import Advisor
from tests.tailgraph.cli.maintenance.cli_helpers import (
    AWING_RUN_NAME,
    HYCOREC_RUN_NAME,
    SNAPSHOT_NAME,
    copy_directory,
    get_cli_error,
    get_cli_json,
    get_cli_output,
    get_entry_states,
    list_paths,
    update_json_file,
)

SHOP_NODE_COUNT_QUERY = "MATCH (n) WHERE n.dataset = 'shop' AND n.hash >= 0 RETURN count(*) AS nodes"


def get_entry_names(report):
    return {entry["name"] for entry in report["entries"]}


def test_dry_run_missing_confirmation_and_invalid_arguments_remove_nothing(home):
    get_cli_json("status")
    paths_before = list_paths(home)
    assert "Pass --yes" in get_cli_error("remove", "run", "*")
    report = get_cli_json("remove", "run", "*", "--dry-run", "--yes")
    assert (report["removed"], get_entry_names(report)) == (False, {AWING_RUN_NAME, HYCOREC_RUN_NAME})
    assert "no run 'other'" in get_cli_error("remove", "run", AWING_RUN_NAME, "other", "--yes")
    assert "Name the run" in get_cli_error("remove", "run", "--yes")
    assert "--keep applies only to" in get_cli_error("remove", "run", "*", "--keep=1", "--yes")
    assert list_paths(home) == paths_before


@pytest.mark.parametrize(
    ("user_input", "expected_runs"), [(b"\n", {AWING_RUN_NAME, HYCOREC_RUN_NAME}), (b"y\n", {HYCOREC_RUN_NAME})]
)
def test_removal_asks_for_confirmation_on_tty(home, shell, user_input, expected_runs):
    master_fd, slave_fd = pty.openpty()
    os.write(master_fd, user_input)
    environment = os.environ | shell.environment
    result = subprocess.run(
        ["tailgraph", "remove", "run", "latest"], stdin=slave_fd, capture_output=True, env=environment
    )
    os.close(master_fd)
    os.close(slave_fd)
    assert b"[y/N]" in result.stderr
    assert f"newest finished run that stays is {HYCOREC_RUN_NAME}" in result.stdout.decode()
    assert {run.name for run in (home / "runs").iterdir()} == expected_runs


def test_snapshot_removal_warns_about_its_runs_which_still_recommend(home):
    (entry,) = get_cli_json("remove", "snapshot", home / "snapshots" / SNAPSHOT_NAME, "--yes")["entries"]
    assert AWING_RUN_NAME in entry["warnings"][0] and HYCOREC_RUN_NAME in entry["warnings"][0]
    assert not list((home / "snapshots").iterdir())
    assert "no longer exists" in get_cli_error("evaluate", AWING_RUN_NAME)
    assert get_cli_json("recommend", AWING_RUN_NAME, "--user=u41")["items"]


def test_export_recreates_removed_snapshot(home):
    snapshot = get_cli_json("export", home / "shop")["snapshot"]
    get_cli_output("remove", "snapshot", "shop-*", "--yes")
    assert not list((home / "index").iterdir())
    assert get_cli_json("export", home / "shop")["snapshot"] == snapshot


def test_files_outside_workspace_are_never_removed(home, tmp_path, monkeypatch):
    external_directory = shutil.copytree(home / "runs" / AWING_RUN_NAME, tmp_path / "outside")
    (home / "runs" / "linked").symlink_to(external_directory)
    (home / "runs" / AWING_RUN_NAME / "inner").symlink_to(external_directory)
    paths_before = list_paths(external_directory)
    for name in (external_directory, "../../outside", "..", ".", "", home):
        assert "There is no run" in get_cli_error("remove", "run", name, "--yes")
    get_cli_output("remove", "run", "*", "--yes")
    assert (list_paths(home / "runs"), list_paths(external_directory)) == ([], paths_before)

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TAILGRAPH_HOME")
    (tmp_path / "user-cache").mkdir()
    (tmp_path / "user-cache" / "tailgraph").symlink_to(external_directory)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))
    assert get_entry_states("caches") == {"downloads": "shared"}
    assert "outside the workspace" in get_cli_error("remove", "cache", "downloads", "--yes")


def test_studies_and_caches_are_removed(home):
    for file in ("studies/reports/first/report.html", "studies/trials/a.json", "studies/runs/b/c", "cache/downloads/d"):
        (home / file).parent.mkdir(parents=True)
        (home / file).touch()
    with Workspace.at().acquire_lock("dataset shop"):
        assert "in use" in get_cli_error("remove", "cache", "downloads", "--yes")
    get_cli_output("remove", "cache", "downloads", "trials", "--yes")
    assert get_entry_states("caches") | get_entry_states("studies") == {"first": "finished"}
    get_cli_output("remove", "study", "first", "--yes")
    assert list_paths(home / "studies") == [home / "studies" / "reports"]


def test_loaded_entries_are_not_removed_until_released(home):
    (home / "runs" / HYCOREC_RUN_NAME / "run.json").unlink()  # the run now looks as if it were still training
    loaded_objects = Advisor(home / "runs" / AWING_RUN_NAME), Snapshot.load(home / "snapshots" / SNAPSHOT_NAME)
    entries = [("run", AWING_RUN_NAME), ("run", HYCOREC_RUN_NAME), ("snapshot", SNAPSHOT_NAME)]
    for entry in entries:
        assert "is in use" in get_cli_error("remove", *entry, "--yes")
    del loaded_objects
    gc.collect()
    assert all(get_cli_json("remove", *entry, "--yes")["removed"] for entry in entries)


@pytest.fixture
def retrained_home(home):
    """The `home` workspace with six newer snapshots, each with a retrained run. Only r1 and r2 were promoted."""
    for number in range(1, 7):
        copy_directory(home / "snapshots" / SNAPSHOT_NAME, f"s{number}", number)
        run_directory = copy_directory(home / "runs" / AWING_RUN_NAME, f"r{number}", number)
        update_json_file(run_directory / "plan.json", snapshot=f"s{number}")
        (run_directory / "promotion.json").write_text('{"accepted": false, "latest": false}')
        if number > 2:
            (run_directory / "candidate").touch()
    return home


def test_remove_old_deletes_outdated_runs_and_unreferenced_snapshots(retrained_home):
    assert "No run or snapshot belongs to the dataset 'shop'" in get_cli_error("remove", "old", "shop", "--yes")
    assert get_entry_names(get_cli_json("remove", "old", "--dry-run")) == {"r3", "s3"}
    (retrained_home / "runs" / "r3" / "metrics.json").write_text("")
    loaded_snapshot = Snapshot.load(retrained_home / "snapshots" / "s4")
    assert get_cli_json("remove", "old", "sample", "--keep=1", "--yes")["removed"]
    assert get_entry_states("runs") == {
        "r6": "not promoted",
        "r3": "damaged",
        "r2": "latest",
        HYCOREC_RUN_NAME: "finished",
    }
    assert set(get_entry_states("snapshots")) == {"s6", "s4", "s3", "s2", loaded_snapshot.name}


def test_scheduled_pruning_keeps_manually_trained_runs(retrained_home):
    prune_dataset_artifacts(Workspace.at(), "sample", 1)
    assert set(get_entry_states("runs")) == {"r6", "r2", AWING_RUN_NAME, HYCOREC_RUN_NAME}
    assert set(get_entry_states("snapshots")) == {"s6", "s2", SNAPSHOT_NAME}


def test_dataset_removal_keeps_other_datasets(workspace, shop):
    other_directory = shutil.copytree(shop, shop.with_name("other"))
    (other_directory / "dataset.toml").write_text((shop / "dataset.toml").read_text().replace('"shop"', '"other"'))
    get_cli_json("ingest", shop)
    get_cli_json("ingest", other_directory)
    snapshot = get_cli_json("export", other_directory)["snapshot"]
    assert "no dataset '*'" in get_cli_error("remove", "dataset", "*", "--yes")
    get_cli_output("remove", "dataset", "shop", "--yes")
    assert get_entry_states("datasets") == {"other": "ready"}
    assert get_cli_json("query", SHOP_NODE_COUNT_QUERY) == [{"nodes": 0}]
    get_cli_output("remove", "snapshot", "*", "--yes")
    assert get_cli_json("export", other_directory)["snapshot"] == snapshot


def test_foreign_nodes_are_kept_and_foreign_relationships_require_force(run_cypher, shop):
    get_cli_json("ingest", shop)
    get_cli_json("materialize", shop)
    run_cypher(
        "CREATE (:Item {key: 'shop:Item:1', dataset: 'shop'})-[:SAME_AS]->(:Entity), (:Dataset {dataset: 'shop'})"
    )
    assert get_entry_names(get_cli_json("remove", "dataset", "shop", "--dry-run")) == {"shop"}
    run_cypher(
        "MATCH (a:Item {id: '1'}), (b:Item {id: '2'}), (u:User {id: 'ann'}) "
        "CREATE (:Order)-[:OF]->(a), (a)-[:SAME_AS]->(:Entity), (a)-[:LIKE]->(b), (u)-[:INTERACTED]->(b)"
    )
    assert "have 4 relationships that tailgraph did not create" in get_cli_error("remove", "dataset", "shop", "--yes")
    get_cli_output("remove", "dataset", "shop", "--yes", "--force")
    assert run_cypher("MATCH (n) OPTIONAL MATCH (n)-[r]->() RETURN count(n), count(r)") == [[5, 1]]


def test_high_degree_node_is_deleted_in_bounded_transactions(run_cypher, shop, monkeypatch):
    def execute_and_count(*arguments):
        result = execute_query(*arguments)
        relationship_counts.append(run_cypher("MATCH ()-[r]->() RETURN count(r)")[0][0])
        return result

    get_cli_json("ingest", shop)
    run_cypher("MATCH (i:Item {id: '1'}) UNWIND range(1, 400) AS fan CREATE (:Fan)-[:LIKES]->(i)")
    execute_query, relationship_counts = Neo4jStore.execute_query, []
    monkeypatch.setattr(Neo4jStore, "batch_size", 20)
    monkeypatch.setattr(Neo4jStore, "execute_query", execute_and_count)
    get_cli_output("remove", "dataset", "shop", "--yes", "--force")
    assert max(before - after for before, after in pairwise(relationship_counts)) == 100
    assert run_cypher("MATCH (n) RETURN labels(n), count(*)") == [[["Fan"], 400]]


def test_interrupted_removal_blocks_queries_on_partial_graph(run_cypher, shop, monkeypatch):
    def raise_unavailable(*_):
        raise StoreUnavailableError("The connection was lost.")

    get_cli_json("ingest", shop)
    with monkeypatch.context() as patch:
        patch.setattr(Neo4jStore, "delete_nodes", raise_unavailable)
        get_cli_error("remove", "dataset", "shop", "--yes")
    assert "half-written" in get_cli_error("query", SHOP_NODE_COUNT_QUERY)
    get_cli_output("remove", "dataset", "shop", "--yes")
    assert run_cypher("MATCH (n) RETURN count(*)") == [[0]]
