"""Accuracy metrics of top-k lists.

`top_items` is always `[sample_count, k]`: item indices, best first, padded with -1.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from graphstore.snapshot import IntArray, Ragged

CUTOFFS = (1, 10, 50)
USER_CUTOFFS = (10, 20, 50)
_NORMAL_QUANTILE = 1.96  # of a two-sided 95% interval

MetricValues = dict[str, float]
Gains = dict[str, NDArray[np.float64]]  # by metric name: the values whose mean is the metric


def compute_target_gains(top_items: IntArray, targets: Ragged) -> Gains:
    """Return each target's recall, MRR and NDCG at every cutoff in `CUTOFFS`, as `[target_count]` arrays."""
    is_hit = top_items[targets.row_indices] == targets.values[:, None]
    ranks = np.where(is_hit.any(1), is_hit.argmax(1) + 1, np.inf)
    gains = {"recall": np.ones_like(ranks), "mrr": 1 / ranks, "ndcg": 1 / np.log2(ranks + 1)}
    return {f"{name}@{k}": gain * (ranks <= k) for k in CUTOFFS for name, gain in gains.items()}


def compute_user_gains(top_items: IntArray, targets: Ragged, cutoffs: Sequence[int] = USER_CUTOFFS) -> Gains:
    """Return each user's recall, MRR and NDCG at each of `cutoffs`, as `[user_count]` arrays.

    Every row of `targets` must be non-empty.
    """
    rows, hits = targets.row_indices, np.zeros(top_items.shape)
    target_indices, ranks = np.nonzero(top_items[rows] == targets.values[:, None])
    np.add.at(hits, (rows[target_indices], ranks), 1)
    discounts, target_counts = 1 / np.log2(np.arange(max(cutoffs)) + 2), targets.lengths
    gains: Gains = {}
    for k in cutoffs:
        top_hits = hits[:, :k]
        gains[f"recall@{k}"] = top_hits.sum(1) / target_counts
        gains[f"mrr@{k}"] = top_hits.any(1) / (top_hits.argmax(1) + 1)
        ideal_dcg = discounts.cumsum()[target_counts.clip(max=k) - 1]
        gains[f"ndcg@{k}"] = top_hits @ discounts[: top_hits.shape[1]] / ideal_dcg
    return gains


def _average_gains(gains: Gains) -> MetricValues:
    return {name: float(gain.sum() / max(len(gain), 1)) for name, gain in gains.items()}


def compute_sampling_margins(gains: Gains, population_size: int) -> MetricValues:
    """Return the half-width of each metric's 95% interval, for `gains` that are drawn without replacement."""
    return {
        name: _NORMAL_QUANTILE * float(gain.var() / max(len(gain) - 1, 1) * (1 - len(gain) / population_size)) ** 0.5
        for name, gain in gains.items()
    }


def compute_ranking_metrics(top_items: IntArray, targets: Ragged) -> MetricValues:
    """Return the target count and the accuracy metrics, averaged over targets."""
    return {"targets": len(targets.values)} | _average_gains(compute_target_gains(top_items, targets))


def compute_user_metrics(top_items: IntArray, targets: Ragged, cutoffs: Sequence[int] = USER_CUTOFFS) -> MetricValues:
    """Return the user count and the accuracy metrics, averaged over users."""
    return {"users": len(top_items)} | _average_gains(compute_user_gains(top_items, targets, cutoffs))
