"""`evaluate` and `compare` report recall by item group, also for released runs, whose metrics.json lacks it."""

import json
import shutil
from collections import Counter

import pytest
from scipy import stats

from graphstore.snapshot import Snapshot
from models.metadata.results import read_metrics
from tests.tailgraph.cli.maintenance.cli_helpers import (
    AWING_RUN_NAME,
    SNAPSHOT_NAME,
    get_cli_error,
    get_cli_json,
    get_cli_output,
)


def read_tail_item_ids(home):
    snapshot = Snapshot.load(home / "snapshots" / SNAPSHOT_NAME)
    interactions, item_ids = snapshot.interactions, snapshot.graph.item_ids
    counts = Counter(interactions.item[interactions.fold != 0].tolist())
    ranked_items = sorted(range(len(item_ids)), key=lambda item: -counts[item])
    return {item_ids[item] for item in ranked_items[len(item_ids) // 5 :]}


def compute_user_recalls(run_directory, item_ids):
    rows = map(json.loads, (run_directory / "rankings.jsonl").read_text().splitlines())
    pairs = ((row["items"][:20], item_ids & {*row["held_out"]}) for row in rows)
    return [len(targets & {*top_items}) / len(targets) for top_items, targets in pairs if targets]


def test_evaluate_and_compare_report_tail_recall_of_released_run(home):
    released_run, penalized_run = home / "runs" / AWING_RUN_NAME, home / "runs" / "penalized"
    shutil.copytree(released_run, penalized_run)
    table = get_cli_output("evaluate", penalized_run, "--device=cpu", "--tail=2")
    metrics, tail_item_ids = read_metrics(penalized_run)["new"], read_tail_item_ids(home)
    released, penalized = (compute_user_recalls(run, tail_item_ids) for run in (released_run, penalized_run))
    assert metrics["tail_recall@20"] == pytest.approx(sum(penalized) / len(penalized))
    assert "tail R@20" in table and f"{metrics['tail_recall@20']:.3f}" in table and "cold R@20" not in table
    assert f"Targets: {metrics['head_targets']} head and {metrics['tail_targets']} tail, of which 0 cold." in table

    differences = {row["metric"]: row for row in get_cli_json("compare", released_run, penalized_run)["differences"]}
    expected_interval = stats.ttest_rel(penalized, released).confidence_interval()
    assert [differences["tail_recall@20"][bound] for bound in ("low", "high")] == pytest.approx(list(expected_interval))
    assert "head_recall@20" in differences and "cold_recall@20" not in differences
    assert "Tail recall@20" in get_cli_output("compare", released_run, penalized_run)
    assert "has no cold targets" in get_cli_error("compare", released_run, penalized_run, "--metric=cold_recall@20")
