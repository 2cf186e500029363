"""The guarantees of the tail penalty on seeded random scores, and the choice of its default."""

import numpy as np
import pytest
import torch

from graphstore.snapshot import Ragged
from models.advisor.selection import Selection, select_lists
from models.ranking.tail_penalty import apply_tail_penalty, choose_tail, compute_profile_popularity

TAILS = (0, 1e-6, 0.1, 0.25, 0.5, 0.75, 0.999, 1, 1.5, 2.5, 5, 100, 1e300)
SCORE_KINDS = ("normal", "tiny", "offset", "tied", "sparse", "popularity")
SAMPLE_COUNT = 24


def generate_case(score_kind, item_count, max_popularity):
    """Return scores, popularity and profiles. The rows exclude from none to all of the items."""
    rng = np.random.default_rng([SCORE_KINDS.index(score_kind), item_count])
    popularity = max_popularity // rng.permutation(np.arange(1, item_count + 1)) - 1  # Zipf's law
    noise, log_popularity = rng.normal(size=(SAMPLE_COUNT, item_count)), np.log1p(popularity)
    scores = {
        "normal": noise + 0.5 * log_popularity,
        "tiny": 1e-9 * (noise + log_popularity),
        "offset": noise - 1e4,
        "tied": noise.round(),
        "sparse": (noise - 2.2).clip(min=0) + 1e-6 * log_popularity,  # like EASE
        "popularity": 0 * noise + log_popularity,
    }[score_kind]
    scores[rng.random(scores.shape) < np.linspace(0, 1, SAMPLE_COUNT)[:, None] ** 3] = -np.inf
    profiles = Ragged.from_lists([rng.choice(item_count, row % 4, False).tolist() for row in range(SAMPLE_COUNT)])
    return torch.from_numpy(scores).float(), popularity, profiles.matrix(item_count)


def rank_items(scores, k):
    top = scores.topk(min(k, len(scores)))
    return top.indices[top.values.isfinite()].numpy()


def assert_popularity_never_rises(lists, popularity):
    """Assert that the n-th most popular item of the list never gets more popular, for every n.

    This covers the mean popularity and the count of tail items, wherever the tail begins.
    """
    assert (np.diff([np.sort(popularity[items]) for items in lists], axis=0) <= 0).all()


@pytest.mark.parametrize("score_kind", SCORE_KINDS)
@pytest.mark.parametrize(("item_count", "max_popularity"), [(7, 7), (120, 150), (900, 10**6)])
def test_lists_never_get_more_popular_and_reach_profile_at_one(score_kind, item_count, max_popularity):
    scores, popularity, profiles = generate_case(score_kind, item_count, max_popularity)
    scores_by_tail = {tail: apply_tail_penalty(scores, popularity, profiles, tail) for tail in TAILS}
    assert scores_by_tail[0].equal(scores)
    assert all(penalized.isfinite().equal(scores.isfinite()) for penalized in scores_by_tail.values())
    for row, profile_popularity in enumerate(compute_profile_popularity(profiles, popularity)):
        for k in (1, 3, 10, 100):
            lists = [rank_items(penalized[row], k) for penalized in scores_by_tail.values()]
            assert_popularity_never_rises(lists, popularity)
        items = rank_items(scores_by_tail[1][row], 10)
        min_total = np.sort(popularity[scores[row].isfinite().numpy()])[:10].sum()
        assert popularity[items].sum() <= max(len(items) * profile_popularity + 1e-6, min_total)


@pytest.mark.parametrize("is_sorted_by_tier", [True, False])
def test_tiers_keep_their_ranks_and_together_reach_profile(is_sorted_by_tier):
    scores, popularity, profiles = generate_case("normal", 120, 150)
    tiers = np.random.default_rng(0).choice(3, 120, p=[0.05, 0.35, 0.6])
    scores -= is_sorted_by_tier * 100 * torch.from_numpy(tiers)
    profile_popularities = compute_profile_popularity(profiles, popularity)
    for row in range(SAMPLE_COUNT - 1, 0, -2):
        selections = [Selection(10, tail, profile_popularities[row], tiers) for tail in (0, 0.3, 1, 2.5, 100)]
        lists = [top.rows for top in select_lists(scores[[row] * 5].numpy(), selections, popularity)]
        assert all(tiers[items].tolist() == tiers[lists[0]].tolist() for items in lists)
        for k in (1, 3, 10):
            assert_popularity_never_rises([items[:k] for items in lists], popularity)
        min_total = sum(
            np.sort(popularity[scores[row].isfinite().numpy() & (tiers == tier)])[:rank_count].sum()
            for tier, rank_count in enumerate(np.bincount(tiers[lists[0]], minlength=3))
        )
        assert popularity[lists[2]].sum() <= max(10 * profile_popularities[row] + 1e-6, min_total)


@pytest.mark.parametrize("score_kind", ["normal", "tiny", "popularity"])
@pytest.mark.parametrize("profile_quantile", [0.98, 1])
def test_lists_move_steadily_and_stay_relevant(score_kind, profile_quantile):
    """The quantile 1 gives a profile that is more popular than every list."""
    scores, popularity, _ = generate_case(score_kind, 2500, 10**4)
    scores, profile_item = scores[:12], popularity.argsort()[int(profile_quantile * 2499)]
    profiles = Ragged.from_lists([[profile_item]] * len(scores)).matrix(2500)
    lists = [
        apply_tail_penalty(scores, popularity, profiles, tail).topk(10).indices
        for tail in (0, 0.25, 0.5, 0.75, 1, 1.5, 2.5, 5, 100)
    ]
    steps = -np.diff([np.sqrt(popularity[items.numpy()]).mean() for items in lists])
    # With scores of popularity alone, all rows share one list, and a single swap can cover two steps.
    assert steps.min() >= 0 and np.count_nonzero(steps) >= len(steps) - 2 * (score_kind == "popularity")
    assert steps.max() < 0.45 * steps.sum()
    rare_scores = scores.masked_fill(torch.from_numpy(popularity > popularity[profile_item]), -torch.inf)
    min_scores = scores.topk(100).values[:, -1:].minimum(rare_scores.topk(10).values[:, -1:])
    assert (scores.gather(1, lists[-1]) >= min_scores).all()


def test_outstanding_item_keeps_first_rank_unless_profile_is_less_popular():
    rng = np.random.default_rng(0)
    popularity = np.r_[60, 60, 4, rng.integers(3, 9, 80)]
    scores = torch.from_numpy(np.r_[-np.inf, 18, -np.inf, rng.normal(4, 0.5, 80)]).float().expand(2, -1)
    profiles = Ragged.from_lists([[0], [2]]).matrix(83)
    lists = [apply_tail_penalty(scores, popularity, profiles, tail).topk(10).indices for tail in (0, 0.5, 1, 2.5)]
    assert [items[0, 0] for items in lists] == [1] * 4
    assert popularity[lists[2][0]].sum() < popularity[lists[0][0]].sum()
    assert 1 not in lists[2][1]


def test_sample_is_independent_of_its_batch():
    scores, popularity, profiles = generate_case("normal", 120, 150)
    expected = apply_tail_penalty(scores, popularity, profiles, 0.7)[[5]]
    assert apply_tail_penalty(scores[[5]], popularity, profiles[[5]], 0.7).equal(expected)


def test_empty_profile_has_mean_popularity_of_training_occurrences():
    profiles = Ragged.from_lists([[0, 2], []]).matrix(3)
    assert compute_profile_popularity(profiles, np.array([3, 1, 0])).tolist() == [1.5, 2.5]


def test_choose_tail_returns_largest_value_within_two_percent_of_each_recall():
    assert choose_tail(lambda tail: [0.5 - 0.001 * tail, 0.5 * (1 - 0.06 * tail)]) == 0.3
    assert choose_tail(lambda tail: [0.5, 0.5]) == 1
    assert choose_tail(lambda tail: [0.5 - tail, 0.5]) == 0
