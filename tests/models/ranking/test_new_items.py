"""The prior for items without interactions."""

import numpy as np
import pytest
import torch

from graphstore.snapshot import Ragged
from models.ranking.new_items import NewItemPrior, estimate_new_share


@pytest.mark.parametrize(
    ("item_counts", "expected"),
    [([10, 0, 0, 90], 1), ([100, 10, 4, 20], 0.8), ([100, 60, 30, 10], 0), ([0, 5, 5], 0)],
    ids=["gap", "excess", "long tail", "no cold item"],
)
def test_share_counts_the_cold_items_that_the_popularity_series_does_not_explain(item_counts, expected):
    assert estimate_new_share(np.arange(len(item_counts)).repeat(item_counts)) == pytest.approx(expected)


def test_cold_item_gains_its_share_of_the_content_probability():
    prior = NewItemPrior(["content"])
    prior.share.fill_(0.5)
    scores, content = torch.tensor([[9, 90, 1.0]]).log(), torch.tensor([[0.3, 0.3, 0.4]]).log()
    increase = prior(scores, prior.blend([content], Ragged.from_lists([[]])), torch.tensor([False, False, True]))
    assert (scores + increase).exp()[0].tolist() == pytest.approx([9, 90, 1 + 0.5 * 0.4 * 100])


@pytest.mark.parametrize(("cost", "expected"), [(0.01, 0.8), (0.08, 0.2), (10, 0)])
def test_share_is_halved_until_it_costs_at_most_two_percent(cost, expected):
    prior = NewItemPrior(["content"])
    prior.limit_share(0.8, lambda: 1 - cost * float(prior.share))
    assert float(prior.share) == pytest.approx(expected)
