"""Recall on head, tail and cold targets."""

import numpy as np
import pytest

from graphstore.snapshot import Ragged
from models.metadata.results import build_result_table, describe_item_groups
from models.metrics.accuracy import compute_ranking_metrics, compute_user_metrics
from models.ranking.evaluator import Evaluator

POPULARITY = np.array([9, 8, 3, 3, 2, 1, 1, 1, 0, 0])  # items 0 and 1 are the head, and items 8 and 9 are cold
RANKINGS = {"new": np.array([[0, 2, 8], [3, 1, 4], [0, 5, 6]])}


def compute_group_recalls(targets, compute_list_metrics):
    evaluator = Evaluator(np.arange(3), [], {"new": Ragged.from_lists(targets)}, POPULARITY, compute_list_metrics, ())
    return evaluator.compute_group_recalls(RANKINGS, "new")


def test_dialogue_recall_is_mean_over_targets_of_group():
    assert compute_group_recalls([[0, 2, 7, 8], [9], [1]], compute_ranking_metrics) == pytest.approx(
        {"head_targets": 2, "head_recall@1": 1 / 2, "head_recall@10": 1 / 2, "head_recall@50": 1 / 2}
        | {"tail_targets": 4, "tail_recall@1": 0, "tail_recall@10": 2 / 4, "tail_recall@50": 2 / 4}
        | {"cold_targets": 2, "cold_recall@1": 0, "cold_recall@10": 1 / 2, "cold_recall@50": 1 / 2}
    )


def test_user_recall_is_mean_over_users_with_target_in_group():
    metrics = compute_group_recalls([[0, 2, 7, 8], [9], [0]], compute_user_metrics)
    assert [metrics[f"{group}_targets"] for group in ("head", "tail", "cold")] == [2, 4, 2]
    assert [metrics[f"{group}_recall@20"] for group in ("head", "tail", "cold")] == pytest.approx([1, 1 / 3, 1 / 2])


def test_group_without_targets_has_no_recall_and_no_column():
    recalls = compute_group_recalls([[0, 2, 7], [3], [1]], compute_user_metrics)
    assert {name: value for name, value in recalls.items() if name.startswith("cold")} == {"cold_targets": 0}
    metrics = {"model": "ease", "tail": 0, "new": recalls, "beside": {}}
    assert build_result_table(metrics) == [
        {"system": "ease, tail 0", "head R@20": 0.5, "head R@50": 0.5, "tail R@20": 0.75, "tail R@50": 0.75}
    ]
    assert describe_item_groups(metrics) == "Targets: 2 head and 3 tail, of which 0 cold."
