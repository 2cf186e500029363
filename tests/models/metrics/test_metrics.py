"""Tests of the accuracy and bias metrics, and of top-k selection."""

import numpy as np
import pytest
import torch

from graphstore.snapshot import Ragged
from models.metrics.accuracy import compute_ranking_metrics
from models.metrics.bias import compute_bias_metrics
from models.ranking.evaluator import select_top_items


def test_ranking_metrics_match_manual_calculation():
    metrics = compute_ranking_metrics(np.array([[4, 2, 7], [1, 0, -1]]), Ragged.from_lists([[7, 4], [5]]))
    assert metrics["targets"] == 3
    assert metrics["recall@1"] == pytest.approx(1 / 3)
    assert metrics["recall@10"] == pytest.approx(2 / 3)
    assert metrics["mrr@10"] == pytest.approx((1 + 1 / 3) / 3)
    assert metrics["ndcg@10"] == pytest.approx((1 + 0.5) / 3)


def test_top_items_break_ties_against_target_and_omit_masked_items():
    scores = torch.tensor([[0.0, 0.0, 0.0, -torch.inf], [2.0, 2.0, 1.0, 3.0]])
    top_items = select_top_items(scores, Ragged.from_lists([[0], [0]]))
    assert top_items[0, 2:].tolist() == [0, -1]
    assert top_items[1].tolist() == [3, 1, 0, 2]


def test_bias_metrics_match_manual_calculation():
    popularity = np.array([10, 4, 2, 2, 0])
    top_items = np.array([[0, 1], [0, 1], [0, 1], [0, 1], [0, 2]])
    profiles = Ragged.from_lists([[2], [0, 3], [0, 3], [0, 3], [0]]).matrix(5)
    assert compute_bias_metrics(top_items, popularity, profiles) == pytest.approx(
        {
            **{f"coverage@{k}": 3 / 5 for k in (5, 10, 15, 20)},
            "ad@10": 3,
            "tail_share@10": 1 / 2,
            "gini@10": (2 * 4 + 4 * 5) / 50,
            "iso_index@10": (6 * 1 + 4 / 3) / 10,
            "delta_gap_niche@10": 7 / 2 - 1,
            "delta_gap_diverse@10": 7 / 6 - 1,
            "delta_gap_blockbuster@10": 6 / 10 - 1,
        }
    )
