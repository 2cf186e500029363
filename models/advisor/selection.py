"""Selection of the top items of a batch of requests under the tail penalty, without weakening their constraints."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch

from graphstore.snapshot import FloatArray, IntArray
from models.metrics.bias import BIAS_CUTOFF
from models.ranking.tail_reranking import DoubleArray, select_tail_candidates
from models.ranking.top_items import find_top_items

_MIN_PARTS_PER_BATCH = 16


class TopItems(NamedTuple):
    """The rows and the scores of a list's items, best first."""

    rows: list[int]
    scores: list[float]


class Selection(NamedTuple):
    """How one request's items are selected."""

    k: int
    tail: float = 0
    profile_popularity: float = 0  # the mean popularity that the list may have from `tail` = 1
    tiers: IntArray | None = None  # [item_count]; the items of one tier satisfy the same constraints


class _Part(NamedTuple):
    """The items of a request that the tail penalty may exchange for one another, and their ranks in its list."""

    request: int
    max_popularity: float
    list_length: int = BIAS_CUTOFF
    items: IntArray | None = None  # None for all items, at all ranks
    ranks: Sequence[int] = ()


def select_lists(scores: FloatArray, selections: Sequence[Selection], popularity: IntArray) -> list[TopItems]:
    """Return each request's top items that have a finite score. `scores` is `[request_count, item_count]`.

    With tiers, each rank keeps the tier and the score that it has without the penalty, and is filled from that tier's
    penalized ranking. The list therefore satisfies the same constraints at any `tail`, and never becomes more popular.
    """
    max_k = min(max(selection.k for selection in selections), len(popularity))
    lists, parts, unpenalized_requests = [TopItems([], [])] * len(selections), list[_Part](), []
    for request, selection in enumerate(selections):
        if selection.tail and selection.tiers is None:
            parts.append(_Part(request, selection.profile_popularity))
        else:
            unpenalized_requests.append(request)
    if unpenalized_requests:
        top = find_top_items(torch.from_numpy(_take_rows(scores, unpenalized_requests)), max(max_k, BIAS_CUTOFF))
        for request, (rows, row_scores) in zip(unpenalized_requests, _remove_padding(*top), strict=True):
            selection = selections[request]
            lists[request] = TopItems(rows[: selection.k], row_scores[: selection.k])
            if selection.tail and rows:
                parts += _divide_by_tier(request, selection, scores[request], rows, popularity)
    for batch in batched(parts, max(len(selections), _MIN_PARTS_PER_BATCH)):
        tails = [selections[part.request].tail for part in batch]
        for part, (rows, row_scores) in zip(batch, _rank_parts(scores, batch, tails, popularity, max_k), strict=True):
            if part.items is None:
                k = selections[part.request].k
                lists[part.request] = TopItems(rows[:k], row_scores[:k])
            for rank, row in zip(part.ranks, rows, strict=False):
                lists[part.request].rows[rank] = row
    return lists


def _take_rows(scores: FloatArray, rows: list[int]) -> FloatArray:
    """Return `scores[rows]`, without a copy if that is all of `scores`."""
    return scores if rows == list(range(len(scores))) else scores[rows]


def _remove_padding(items: IntArray, scores: FloatArray | DoubleArray) -> Iterator[TopItems]:
    lengths = (scores > -np.inf).sum(1).tolist()
    for rows, row_scores, length in zip(items.tolist(), scores.tolist(), lengths, strict=True):
        yield TopItems(rows[:length], row_scores[:length])


def _rank_parts(
    scores: FloatArray, parts: Sequence[_Part], tails: list[float], popularity: IntArray, k: int
) -> Iterator[TopItems]:
    """Return the top `k` items of each of `parts`, after its tail penalty. Ties are ordered by row."""
    requests, item_counts = [part.request for part in parts], np.full(len(parts), len(popularity))
    part_scores = _take_rows(scores, requests) if all(part.items is None for part in parts) else scores[requests]
    for index, part in enumerate(parts):
        if part.items is not None:
            part_scores[index], item_counts[index] = -np.inf, len(part.items)
            part_scores[index, part.items] = scores[part.request, part.items]
    limits = np.array([part.max_popularity for part in parts])
    list_lengths = np.array([part.list_length for part in parts])
    candidates = select_tail_candidates(torch.from_numpy(part_scores), popularity, limits, list_lengths, k, item_counts)
    penalized_scores = candidates.apply_tail(tails)
    order = np.arange(len(parts))[:, None], np.lexsort((candidates.items, -penalized_scores))[:, :k]
    return _remove_padding(candidates.items[order], penalized_scores[order])


def _divide_by_tier(
    request: int, selection: Selection, scores: FloatArray, top_rows: list[int], popularity: IntArray
) -> Iterator[_Part]:
    """Yield a part for each tier of the list. `top_rows` are the best of `scores`, `[item_count]`.

    The popularity limits of the tiers in the top `BIAS_CUTOFF` together give it the mean `profile_popularity`. Each
    gives up the same fraction of the popularity that it can give up, so a small tier of popular items is offset by the
    others.
    """
    assert selection.tiers is not None
    tiers, is_recommendable = selection.tiers, np.isfinite(scores)
    ranks_by_tier: dict[int, list[int]] = {}
    for rank, tier in enumerate(tiers[top_rows[: max(selection.k, BIAS_CUTOFF)]].tolist()):
        ranks_by_tier.setdefault(tier, []).append(rank)
    items_by_tier = {tier: np.flatnonzero((tiers == tier) & is_recommendable) for tier in ranks_by_tier}
    counts = {tier: sum(rank < BIAS_CUTOFF for rank in ranks) for tier, ranks in ranks_by_tier.items()}
    min_totals = {
        tier: int(np.partition(popularity[items_by_tier[tier]], count - 1)[:count].sum())
        for tier, count in counts.items()
        if count
    }
    top_popularity, min_total = popularity[top_rows[:BIAS_CUTOFF]].tolist(), sum(min_totals.values())
    allowed_excess = max(len(top_popularity) * selection.profile_popularity - min_total, 0)
    kept_fraction = allowed_excess / max(sum(top_popularity) - min_total, 1)
    for tier, ranks in ranks_by_tier.items():
        max_popularity, count = selection.profile_popularity, counts[tier]
        if count:
            reducible_total = sum(top_popularity[rank] for rank in ranks[:count]) - min_totals[tier]
            max_popularity = (min_totals[tier] + kept_fraction * reducible_total) / count
        if listed_ranks := [rank for rank in ranks if rank < selection.k]:
            yield _Part(request, max_popularity, count or BIAS_CUTOFF, items_by_tier[tier], listed_ranks)
