"""Tests of the selection of a batch's top items."""

import numpy as np
import pytest
import torch

from models.advisor.selection import Selection, select_lists
from models.ranking.tail_reranking import rerank_by_popularity


@pytest.mark.parametrize("tail", [0, 1])
@pytest.mark.parametrize("tiers", [None, np.zeros(500, np.int64)])
def test_excluding_tied_item_keeps_order_of_other_items(tail, tiers):
    scores, selections, popularity = np.ones((1, 500), np.float32), [Selection(4, tail, 1, tiers)], np.ones(500, int)
    scores[0, 400] = 2
    assert select_lists(scores, selections, popularity)[0].rows == [400, 0, 1, 2]
    scores[0, 1] = -np.inf
    assert select_lists(scores, selections, popularity)[0].rows == [400, 0, 2, 3]


def generate_batch():
    """Return scores, selections and popularity. The rows exclude from none to all of the items."""
    rng = np.random.default_rng(0)
    popularity = 2000 // rng.permutation(np.arange(1, 401))
    scores = (rng.normal(size=(20, 400)) + np.log(popularity)).astype(np.float32)
    scores[rng.random(scores.shape) < np.linspace(0, 1, 20)[:, None] ** 0.2] = -np.inf
    selections = [Selection([3, 10, 150][row % 3], [0, 0.4, 1, 3][row % 4], rng.uniform(4, 90)) for row in range(20)]
    return scores, selections, popularity


def test_lists_equal_those_of_the_sorted_catalogue():
    scores, selections, popularity = generate_batch()
    lists = select_lists(scores, selections, popularity)
    for row, (k, tail, limit, _), top in zip(scores, selections, lists, strict=True):
        if tail:
            row = rerank_by_popularity(torch.from_numpy(row)[None], popularity, np.array([limit]), tail, 10)[0].numpy()
        expected_rows = [item for item in np.argsort(-row)[:k] if np.isfinite(row[item])]
        assert top.rows == expected_rows
        assert top.scores == pytest.approx(row[expected_rows])


def test_list_with_tiers_is_independent_of_its_batch():
    scores, selections, popularity = generate_batch()
    tiers = np.random.default_rng(1).choice(3, 400, p=[0.05, 0.35, 0.6])
    selections = [selection._replace(tiers=tiers if row % 5 else None) for row, selection in enumerate(selections)]
    expected = [select_lists(scores[[row]], [selection], popularity)[0] for row, selection in enumerate(selections)]
    assert select_lists(scores, selections, popularity) == expected
