"""The tail penalty, which controls the popularity of any model's recommendations, and the choice of its default.

At `tail` = 0 the ranking is the model's own. Raising `tail` never makes the top k more popular, for any k, and from
`tail` = 1 the top 10 is no more popular than the profile. `tail_reranking` has the method.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from graphstore.snapshot import IntArray
from models.matrices import Matrix
from models.metrics.bias import BIAS_CUTOFF
from models.ranking.tail_reranking import rerank_by_popularity

_TAIL_GRID_STEPS = 20  # `choose_tail` returns a multiple of 1 / _TAIL_GRID_STEPS
_MAX_RELATIVE_RECALL_LOSS = 0.02


def compute_score_spread(scores: Tensor) -> Tensor:
    """Return `[sample_count]`: the range of the finite scores in each row's top 50, or 1 if that range is 0."""
    top_scores = scores.topk(min(5 * BIAS_CUTOFF, scores.shape[1])).values
    spread = (top_scores[:, :1] - top_scores).nan_to_num(0, 0, 0).amax(1)
    return torch.where(spread > 0, spread, 1)


def compute_profile_popularity(profiles: Matrix, popularity: IntArray) -> NDArray[np.float64]:
    """Return `[sample_count]`: the mean popularity of each row of `profiles`, `[sample_count, item_count]`.

    An empty profile gets the mean over all item occurrences in the training data.
    """
    counts = popularity.astype(np.float64)
    profile_sizes = profiles @ np.ones_like(counts)
    default_popularity = counts @ counts / max(counts.sum(), 1)
    means = np.where(profile_sizes > 0, profiles @ counts / np.maximum(profile_sizes, 1), default_popularity)
    return np.asarray(means, np.float64)


def apply_tail_penalty(scores: Tensor, popularity: IntArray, profiles: Matrix, tail: float) -> Tensor:
    """Return `scores` adjusted for `tail`, as float64 unless `tail` is 0.

    `scores` and `profiles` are `[sample_count, item_count]`, and an excluded item has the score -inf.
    """
    if tail == 0:
        return scores
    return rerank_by_popularity(scores, popularity, compute_profile_popularity(profiles, popularity), tail, BIAS_CUTOFF)


def choose_tail(compute_recalls: Callable[[float], list[float]]) -> float:
    """Return the largest `tail` up to 1 that lowers no value of `compute_recalls` by more than 2%, by bisection."""
    min_recalls = [(1 - _MAX_RELATIVE_RECALL_LOSS) * recall for recall in compute_recalls(0)]
    low, high = 0, _TAIL_GRID_STEPS + 1
    while high - low > 1:
        middle = (low + high) // 2
        recalls = compute_recalls(middle / _TAIL_GRID_STEPS)
        if all(recall >= min_recall for recall, min_recall in zip(recalls, min_recalls, strict=True)):
            low = middle
        else:
            high = middle
    return low / _TAIL_GRID_STEPS
