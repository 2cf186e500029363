"""The statistical tests behind promotion, on simulated scores and baskets of 150 users."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from models.runs.promotion import compare_scores
from models.runs.turnover import describe_corruption

USER_COUNT, ITEM_COUNT, DEPARTMENT_COUNT = 150, 120, 8
USER_IDS = [f"u{user}" for user in range(USER_COUNT)]


def simulate_scores(rng, loss):
    """Return two runs' scores of about 0.52, which agree on most users. The second has lost the fraction `loss`."""
    shared_scores = rng.beta(0.55, 0.5, USER_COUNT)
    old, new = (np.where(rng.random(USER_COUNT) < 0.2, rng.permutation(shared_scores), shared_scores) for _ in "ab")
    return pd.Series(old, USER_IDS), pd.Series(new * (rng.random(USER_COUNT) >= loss), USER_IDS)


def test_small_loss_is_accepted_and_reported_with_paired_interval():
    old, new = simulate_scores(np.random.default_rng(0), 0)
    old, new = old + 0.523 - old.mean(), new + 0.514 - new.mean()
    decision = compare_scores(old, new.iloc[::-1], "incumbent")
    low, high = stats.ttest_rel(new, old).confidence_interval()
    assert decision["accepted"] and decision["interval"] == pytest.approx([low, high])
    assert f"difference is -0.0090, with a 95% interval of {low:+.4f} to {high:+.4f}" in decision["reason"]


@pytest.mark.parametrize(("loss", "min_rate", "max_rate"), [(0, 0, 0.025), (0.3, 0.95, 1)])
def test_rejection_rate(loss, min_rate, max_rate):
    rng = np.random.default_rng(0)
    rejections = [not compare_scores(*simulate_scores(rng, loss), "incumbent")["accepted"] for _ in range(120)]
    assert min_rate <= np.mean(rejections) <= max_rate


@pytest.mark.parametrize(("ratio", "expected"), [(0.99, True), (0.9, False)])
def test_uniform_loss_is_accepted_only_within_training_noise(ratio, expected):
    old, _ = simulate_scores(np.random.default_rng(0), 0)
    assert compare_scores(old, old * ratio, "incumbent")["accepted"] is expected


def simulate_baskets(rng, prefix, popularity, department_weight=30):
    """Return the pairs of users who each buy ten items, mostly from one department."""
    departments = np.arange(len(popularity)) % DEPARTMENT_COUNT
    weights = popularity * np.where(departments == rng.choice(departments, (USER_COUNT, 1)), department_weight, 1)
    items = np.argsort(rng.exponential(size=weights.shape) / weights)[:, :10]
    return pd.DataFrame({"basket": np.repeat([prefix + user_id for user_id in USER_IDS], 10), "item": items.ravel()})


def test_turnover_is_told_from_shuffled_items():
    rng = np.random.default_rng(0)
    popularity = rng.permutation(np.arange(1, ITEM_COUNT + 1)) ** -0.7
    old = simulate_baskets(rng, "old", popularity)
    next_season, with_new_products = rng.permutation(popularity), np.append(popularity * 0.3, popularity)
    for new_popularity in (popularity, next_season, with_new_products):
        assert describe_corruption(old, simulate_baskets(rng, "new", new_popularity)) is None
    assert describe_corruption(old, old.assign(item=old["item"] + ITEM_COUNT)) is None
    for items in (rng.permutation(old["item"]), rng.permutation(ITEM_COUNT)[old["item"]]):
        assert "occur together" in describe_corruption(old, old.assign(item=items).drop_duplicates())


def test_renumbered_items_are_detected_by_popularity_alone():
    rng = np.random.default_rng(0)
    popularity = rng.permutation(np.arange(1, ITEM_COUNT + 1)) ** -0.7
    turnover_count = renumbering_count = 0
    for _ in range(10):
        old, new = (simulate_baskets(rng, prefix, popularity, department_weight=1) for prefix in ("old", "new"))
        turnover_count += bool(describe_corruption(old, new))
        renumbering_count += bool(describe_corruption(old, old.assign(item=rng.permutation(ITEM_COUNT)[old["item"]])))
    assert turnover_count <= 1 and renumbering_count >= 8
