"""Short runs of the scenarios in benchmarks/etl_faults.py: random edits, killed builds and a Neo4j restart."""

import pytest

from benchmarks import etl_faults
from graphstore.workspace import Workspace


# This is the first test that uses Neo4j, because a restart discards the query plans that later tests would reuse.
@pytest.mark.slow
def test_snapshot_matches_fresh_build_after_neo4j_is_killed_during_load(use_neo4j, neo4j_server, tmp_path):
    use_neo4j()
    workspace = Workspace.at(tmp_path / "workspace")
    outcome_counts = etl_faults.run_restart_scenario(workspace, tmp_path / "shop", neo4j_server, 1, size=60)
    assert sum(outcome_counts.values()) == 1


# Seven edits cover each source and the options. The choice of what an edit invalidates is the same for both engines.
@pytest.mark.parametrize(("workspace", "edit_count"), [("ladybug", 7), ("neo4j", 2)], indirect=["workspace"])
def test_snapshot_matches_fresh_build_after_random_edits(workspace, edit_count, tmp_path):
    snapshot_names = etl_faults.run_edit_scenario(workspace, tmp_path / "shop", edit_count)
    assert len(set(snapshot_names)) > 0.75 * edit_count


def test_snapshot_matches_fresh_build_after_killed_build(workspace, tmp_path):
    kill_counts_by_phase = etl_faults.run_kill_scenario(workspace, tmp_path / "shop", 1)
    assert sum(kill_counts_by_phase.values()) == 1
