"""Popularity bias and diversity metrics of top-k lists.

`top_items` is always `[sample_count, k]`: item indices, best first, padded with -1.
"""

import numpy as np
from numpy.typing import NDArray

from graphstore.snapshot import IntArray, Ragged
from models.matrices import Matrix, normalized
from models.metrics.accuracy import MetricValues

BIAS_CUTOFF = 10  # the list length at which popularity bias is measured
_COVERAGE_CUTOFFS = (5, BIAS_CUTOFF, 15, 20)
_MAX_ISO_INDEX_LISTS = 2_000  # Iso-Index compares all pairs of lists, so it subsamples them evenly above this count


def count_exposures(top_items: IntArray, item_count: int, k: int = BIAS_CUTOFF) -> IntArray:
    """Return `[item_count]`: the number of lists that have each item in their top `k`."""
    return np.bincount(top_items[:, :k][top_items[:, :k] >= 0], minlength=item_count)


def compute_gini(counts: IntArray) -> float:
    """Return the Gini coefficient of `counts`: 0 if all are equal, and close to 1 if only one is non-zero."""
    return float(
        (2 * np.arange(len(counts)) + 1 - len(counts)) @ np.sort(counts) / (len(counts) * np.maximum(counts.sum(), 1))
    )


def compute_head_mask(popularity: IntArray) -> NDArray[np.bool_]:
    """Return `[item_count]`: whether each item is in the most popular 20% of the catalogue.

    Ties are broken by item index. An item with popularity 0 is always in the tail.
    """
    is_head = np.zeros(len(popularity), bool)
    is_head[np.argsort(-popularity, kind="stable")[: len(popularity) // 5]] = True
    return is_head & (popularity > 0)


def compute_bias_metrics(top_items: IntArray, popularity: IntArray, profiles: Matrix) -> MetricValues:
    """Return aggregate diversity (`ad`), tail share, Gini, Iso-Index, ΔGAP and coverage.

    `profiles` is `[sample_count, item_count]`. ΔGAP is the relative change in mean popularity from the profiles to the
    lists. It is reported for three groups of non-empty profiles, split 20/60/20 by their share of head items.
    """
    truncated_lists = top_items[:, :BIAS_CUTOFF]
    lists = Ragged.from_lengths((truncated_lists >= 0).sum(1), truncated_lists[truncated_lists >= 0])
    exposures = count_exposures(top_items, len(popularity))
    item_count, recommendation_count, is_head = len(exposures), max(len(lists.values), 1), compute_head_mask(popularity)
    incidence = lists.matrix(item_count)
    metrics = {
        "ad": int(np.count_nonzero(exposures)),
        "tail_share": float((~is_head[lists.values]).sum() / recommendation_count),
        "gini": compute_gini(exposures),
        "iso_index": _compute_mean_jaccard(incidence[:: len(lists) // _MAX_ISO_INDEX_LISTS + 1]),
    }
    profile_rows = np.flatnonzero(np.diff(profiles.indptr))
    normalized_profiles = normalized(profiles)[profile_rows]
    list_popularity = normalized(incidence)[profile_rows] @ popularity
    head_share_order = np.argsort(normalized_profiles @ is_head, kind="stable")
    quintile_size, profile_popularity = len(profile_rows) // 5, normalized_profiles @ popularity
    groups = np.split(head_share_order, [quintile_size, len(profile_rows) - quintile_size])
    for name, group in zip(("niche", "diverse", "blockbuster"), groups, strict=True):
        if profile_popularity[group].sum() > 0:
            metrics[f"delta_gap_{name}"] = float(list_popularity[group].sum() / profile_popularity[group].sum() - 1)
    coverage = {
        f"coverage@{k}": np.count_nonzero(count_exposures(top_items, item_count, k)) / item_count
        for k in _COVERAGE_CUTOFFS
    }
    return {f"{name}@{BIAS_CUTOFF}": value for name, value in metrics.items()} | coverage


def _compute_mean_jaccard(incidence: Matrix) -> float:
    """Return the mean Jaccard similarity over all pairs of distinct rows."""
    row_count, sizes = incidence.shape[0], np.diff(incidence.indptr)
    intersections = (incidence @ incidence.T).tocoo()
    jaccard = intersections.data / (sizes[intersections.row] + sizes[intersections.col] - intersections.data)
    return float(jaccard[intersections.row != intersections.col].sum() / max(row_count * (row_count - 1), 1))
