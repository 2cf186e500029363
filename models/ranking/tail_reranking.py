"""Rerank a model's best items in favour of the less popular ones, to a degree that `tail` controls.

Each candidate gets the bonus `weight · (√maximum popularity - √popularity)`, and `weight` never decreases with `tail`.
The candidates do not depend on `tail`. An item therefore only ever overtakes more popular items, so that for every k,
raising `tail` can only replace an item of the top k with a less popular one.

With a logarithm in place of the root, scores that are close to log popularity would all swap at the same weight.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from graphstore.snapshot import BoolArray, IntArray
from models.ranking.top_items import find_top_items
from models.tensors.device import to_device
from models.tensors.top_k import find_top_columns

DoubleArray = NDArray[np.float64]

_MIN_TOP_CANDIDATES_PER_RANK = 2.5
_MAX_TOP_CANDIDATES = 200
_SCORES_PER_BLOCK = 2**19  # keeps the temporaries of candidate selection in the CPU's cache
_SEARCH_STEPS = 8  # the search covers 2**_SEARCH_STEPS weights
_WEIGHT_OCTAVES = 36  # log2 of the ratio between the largest and the smallest of those weights
_RELATIVE_WEIGHTS = np.logspace(-_WEIGHT_OCTAVES, 0, 2**_SEARCH_STEPS + 1, base=2)
_HALFWAY_TAIL = 3  # at which a list is halfway to the least popular one, unless the popularity limit moves it further
_BONUS_CAP = 3  # times max(tail, 1), in units of the score difference between the list and the worst candidate
_LAST_RANK_DISCOUNT = 0.8
_TIE_BREAK_WEIGHT = 1e-14  # relative to the row's largest absolute score; below the resolution of float32
_MIN_MAGNITUDE = 1e-30  # of a row's largest absolute score
_POPULARITY_TOLERANCE = 1e-6  # covers rounding errors in sums of popularities


class TailCandidates:
    """The items that can reach each sample's top k, with the part of their bonus that does not depend on `tail`.

    A list's cost is the sum of the roots of its items' popularities, with later ranks discounted so that reordering
    counts too. The weight is solved so that the cost falls linearly up to `tail` = 1. There it has covered a quarter of
    the distance to its minimum, or more if the popularity limit requires it. The remaining distance is then inversely
    proportional to `tail + _HALFWAY_TAIL`. Unless the limit requires more, the bonus is capped, so that an item whose
    score is far above the others keeps its rank.
    """

    def __init__(
        self,
        items: IntArray,
        scores: DoubleArray,
        popularity: IntArray,
        is_promotable: BoolArray,
        max_popularity: DoubleArray,
        list_lengths: IntArray,
    ) -> None:
        """The first four arguments are `[sample_count, width]`, and the others `[sample_count, 1]`."""
        self.items, self.scores = items, scores  # padding has the score -inf
        magnitude = np.abs(scores).max(1, keepdims=True, initial=_MIN_MAGNITUDE, where=is_promotable)
        self._untied_scores = scores - _TIE_BREAK_WEIGHT * magnitude * popularity
        self._negated_scores = np.where(is_promotable, -self._untied_scores, np.inf)
        self._popularity, self._roots = popularity * is_promotable, np.sqrt(popularity * is_promotable)
        self._row_offsets = np.arange(len(items))[:, None] * items.shape[1]
        ranks = np.arange(min(list_lengths.max(initial=1), items.shape[1]))
        self._is_listed = ranks < list_lengths
        self._discounts = self._is_listed * (1 - (1 - _LAST_RANK_DISCOUNT) * ranks / np.maximum(list_lengths - 1, 1))

        min_score = self._untied_scores.min(1, keepdims=True, initial=np.inf, where=is_promotable)
        top_scores = np.maximum(-np.sort(self._negated_scores)[:, : len(ranks)] - min_score, 0)
        max_root = self._roots.max(1, keepdims=True)
        # Distinct roots differ by at least 1 / (2 · max_root), so with this bonus popularity alone decides the order.
        self._max_bonus = 4 * top_scores[:, :1] * max_root * (max_root - self._roots) * is_promotable

        first_index = np.zeros_like(list_lengths)
        last_index = first_index + 2**_SEARCH_STEPS
        valid_length = np.minimum(is_promotable.sum(1, keepdims=True), list_lengths)
        max_total = np.maximum(self._compute_total(last_index), max_popularity * valid_length)
        self._limit_index = _find_first_within(self._compute_total, max_total)

        # The median of the list's scores does not depend on a few outliers.
        bonus_cap = _BONUS_CAP * top_scores[np.arange(len(items))[:, None], np.maximum(valid_length - 1, 0) // 2]
        largest_bonus = self._max_bonus.max(1, keepdims=True)
        weight_cap = np.divide(bonus_cap, largest_bonus, out=np.ones_like(bonus_cap), where=largest_bonus > 0)
        self._weight_cap = np.maximum(weight_cap, _RELATIVE_WEIGHTS[self._limit_index])

        self._first_cost, self._last_cost = self._compute_cost(first_index), self._compute_cost(last_index)
        default_cost = self._first_cost + (self._last_cost - self._first_cost) / (1 + _HALFWAY_TAIL)
        capped_cost = np.maximum(default_cost, self._compute_cost(_find_weight_index(self._weight_cap)))
        self._cost_at_one = np.minimum(capped_cost, self._compute_cost(self._limit_index))

    def apply_tail(self, tail: ArrayLike) -> DoubleArray:
        """Return the scores of `items` with their bonus. `tail` is one number or `[sample_count]`; 0 gives `scores`."""
        tails = np.reshape(np.asarray(tail, np.float64), (-1, 1))
        remaining_fraction = (1 + _HALFWAY_TAIL) / (tails + _HALFWAY_TAIL)
        target_cost = np.where(
            tails < 1,
            self._first_cost + np.minimum(tails, 1) * (self._cost_at_one - self._first_cost),
            self._last_cost + remaining_fraction * (self._cost_at_one - self._last_cost),
        )
        weight_index = _find_first_within(self._compute_cost, target_cost)
        max_index = _find_weight_index(np.minimum(tails, 2.0**_WEIGHT_OCTAVES) * self._weight_cap)
        weight_index = np.where(tails < 1, weight_index, weight_index.clip(self._limit_index, max_index))
        return np.where(tails > 0, self._untied_scores + _RELATIVE_WEIGHTS[weight_index] * self._max_bonus, self.scores)

    def _find_list_entries(self, weight_index: IntArray) -> IntArray:
        """Return the flat index of each rank's candidate at `weight_index`, `[sample_count, 1]`."""
        keys = self._negated_scores - _RELATIVE_WEIGHTS[weight_index] * self._max_bonus
        entries: IntArray = keys.argsort()[:, : self._is_listed.shape[1]] + self._row_offsets
        return entries

    def _compute_total(self, weight_index: IntArray) -> DoubleArray:
        popularity = self._popularity.take(self._find_list_entries(weight_index))
        return np.add.reduce(popularity * self._is_listed, 1, np.float64, keepdims=True)

    def _compute_cost(self, weight_index: IntArray) -> DoubleArray:
        roots = self._roots.take(self._find_list_entries(weight_index))
        return np.add.reduce(roots * self._discounts, 1, np.float64, keepdims=True)


def _find_weight_index(weight: DoubleArray) -> IntArray:
    return _RELATIVE_WEIGHTS[:-1].searchsorted(weight)


def _find_first_within(compute_values: Callable[[IntArray], DoubleArray], limits: DoubleArray) -> IntArray:
    """Return each row's first positive weight index whose value is within its limit, or the last, by binary search.

    `compute_values` must not increase with the index. All arrays are `[sample_count, 1]`.
    """
    index, limits = np.zeros(limits.shape, np.int64), limits + _POPULARITY_TOLERANCE
    for bit in reversed(range(_SEARCH_STEPS)):
        index += 2**bit * (compute_values(index + 2**bit) > limits)
    return index + 1


@torch.no_grad()
def select_tail_candidates(
    scores: Tensor,
    popularity: IntArray,
    max_popularity: DoubleArray,
    list_length: int | IntArray,
    k: int = 1,
    item_counts: IntArray | None = None,
) -> TailCandidates:
    """Return the items of `scores`, `[sample_count, item_count]`, that are in the top `k` at any `tail`, and others.

    `popularity` is `[item_count]`. From `tail` = 1, the mean popularity of the top `list_length` is at most
    `max_popularity`, or else the lowest that the items with a finite score allow. Both are `[sample_count]`, or
    `list_length` is one number. `item_counts`, `[sample_count]`, replaces `item_count` if rows cover only some items.

    The items that may be promoted are the model's top items, which keeps the list relevant at any `tail`, and its best
    `list_length` items within `max_popularity`, which makes that limit reachable.
    """
    limits, list_lengths = max_popularity[:, None], np.full(len(scores), list_length)[:, None]
    sizes = np.full(len(scores), scores.shape[1] if item_counts is None else item_counts)[:, None]
    top_counts = np.maximum(2 * np.floor(np.sqrt(sizes)), np.ceil(_MIN_TOP_CANDIDATES_PER_RANK * list_lengths))
    top_counts = np.minimum(top_counts, _MAX_TOP_CANDIDATES)
    top_items, top_scores = find_top_items(scores, int(top_counts.max(initial=k)), popularity)
    is_promotable = (np.arange(top_items.shape[1]) < top_counts) & (top_scores > -np.inf)

    rare_items = np.zeros((len(scores), min(list_lengths.max(initial=1), scores.shape[1])), np.int64)
    rare_scores = np.full(rare_items.shape, -np.inf)
    # Most samples have enough items within the limit among their top items.
    rows, _ = np.nonzero((is_promotable & (popularity[top_items] <= limits)).sum(1, keepdims=True) < list_lengths)
    block_size = _SCORES_PER_BLOCK // scores.shape[1] + 1
    for block in (rows[start : start + block_size] for start in range(0, len(rows), block_size)):
        block_scores = scores[to_device(block, scores.device)]
        columns = _find_rare_items(block_scores, popularity, limits[block], rare_items.shape[1])
        rare_items[block], values = columns.cpu().numpy(), block_scores.gather(1, columns).cpu().numpy()
        is_rare = (np.arange(rare_items.shape[1]) < list_lengths[block]) & np.isfinite(values)
        is_duplicate = (rare_items[block, :, None] == top_items[block, None]) & is_rare[:, :, None]
        is_promotable[block] |= is_duplicate.any(1)
        rare_scores[block] = np.where(is_rare & ~is_duplicate.any(2), values, -np.inf)

    items, is_promotable = np.hstack([top_items, rare_items]), np.hstack([is_promotable, rare_scores > -np.inf])
    item_scores = np.hstack([top_scores, rare_scores])
    return TailCandidates(items, item_scores, popularity[items], is_promotable, limits, list_lengths)


def _find_rare_items(scores: Tensor, popularity: IntArray, limits: DoubleArray, count: int) -> Tensor:
    """Return the first `count` items of each row by their popularity above its limit, and then by score."""
    item_popularity, max_popularity = (to_device(array, scores.device).double() for array in (popularity, limits))
    excess = (item_popularity - max_popularity.floor()).clamp_(min=0)
    keys = excess.mul_(4).add_(_TIE_BREAK_WEIGHT * item_popularity).mul_(-_compute_magnitude(scores)).add_(scores)
    columns = find_top_columns(keys, count)
    return columns.gather(1, keys.gather(1, columns).argsort(descending=True))


def _compute_magnitude(scores: Tensor) -> Tensor:
    """Return `[sample_count, 1]`: each row's largest finite absolute score."""
    return scores.nan_to_num(0, 0, 0).abs_().amax(1, keepdim=True).double().clamp(min=_MIN_MAGNITUDE)


@torch.no_grad()
def rerank_by_popularity(
    scores: Tensor, popularity: IntArray, max_popularity: DoubleArray, tail: float, list_length: int
) -> Tensor:
    """Return all `scores` as float64 and with the bonus for a positive `tail`. See `select_tail_candidates`.

    Ties are broken by popularity, because `topk` could order tied items differently for each `tail`.
    """
    candidates, device = select_tail_candidates(scores, popularity, max_popularity, list_length), scores.device
    item_popularity = to_device(popularity, device).double()
    scores = scores.double().addcmul(_compute_magnitude(scores), item_popularity, value=-_TIE_BREAK_WEIGHT)
    candidate_scores = torch.from_numpy(candidates.apply_tail(tail)).to(device)
    return scores.scatter_reduce_(1, to_device(candidates.items, device), candidate_scores, "amax")
