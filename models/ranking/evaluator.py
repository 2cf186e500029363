"""Evaluate any scoring function by ranking the full catalogue for every sample of a split."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from graphstore.filesystem.progress import track_progress
from graphstore.snapshot import IntArray, Ragged
from models.interfaces.recommender import Scorer
from models.matrices import Matrix
from models.metrics.accuracy import CUTOFFS, MetricValues
from models.metrics.bias import BIAS_CUTOFF, compute_bias_metrics
from models.metrics.item_groups import compute_group_masks
from models.ranking.tail_penalty import compute_profile_popularity
from models.ranking.tail_reranking import TailCandidates, select_tail_candidates
from models.tensors.device import to_tensor_index

_SCORES_PER_CHUNK = 2**21  # sample_count × item_count
# On a large catalogue a chunk has more, so that reading the item vectors does not dominate, but stays under the 32 MB
# from which the allocator maps fresh pages.
_MIN_CHUNK_SAMPLES, _MAX_SCORES_PER_CHUNK = 64, 8_000_000
_LIST_LENGTH = max(CUTOFFS)

Rankings = dict[str, IntArray]  # by track: item indices [sample_count, min(50, item_count)], padded with -1


def mask_items(scores: Tensor, items: Ragged) -> Tensor:
    """Return a copy of `scores`, `[sample_count, item_count]`, with -inf for each row's `items`."""
    return scores.index_put(to_tensor_index(items, scores.device), scores.new_tensor(-torch.inf))


def select_top_items(scores: Tensor, targets: Ragged) -> IntArray:
    """Return each row's top items up to the largest cutoff, padded with -1. Ties are broken against `targets`."""
    return _sort_top_items(_break_ties(scores, targets))


def _break_ties(scores: Tensor, targets: Ragged) -> Tensor:
    """Return a copy of `scores` in which each of `targets` has the next lower value."""
    target_index = to_tensor_index(targets, scores.device)
    return scores.index_put(target_index, scores[target_index].nextafter(scores.new_tensor(-torch.inf)))


def _sort_top_items(scores: Tensor) -> IntArray:
    top = scores.topk(min(_LIST_LENGTH, scores.shape[1]))  # stored metrics depend on its order of tied items
    return top.indices.masked_fill(top.values == -torch.inf, -1).cpu().numpy()


class _RankedChunk(NamedTuple):
    """What the rankings of one chunk on one track need of its scores."""

    track: str
    top_items: IntArray  # without a tail penalty
    candidates: TailCandidates | None

    def rank_items(self, tail: float) -> IntArray:
        """Return the top items after the tail penalty `tail`, which needs `candidates` unless it is 0."""
        if not (tail and self.candidates):
            return self.top_items
        scores = self.candidates.apply_tail(tail)
        order = np.argsort(-scores, kind="stable")[:, : self.top_items.shape[1]]
        return np.take_along_axis(np.where(scores > -np.inf, self.candidates.items, -1), order, 1)


def split_into_chunks(samples: IntArray, item_count: int) -> list[IntArray]:
    """Split `samples` into chunks of nearly equal size, whose score matrices have a bounded size."""
    chunk_size = max(_SCORES_PER_CHUNK // item_count, min(_MIN_CHUNK_SAMPLES, _MAX_SCORES_PER_CHUNK // item_count), 1)
    return np.array_split(samples, max(math.ceil(len(samples) / chunk_size), 1))


@dataclass(frozen=True)
class EvaluationChunk:
    """The samples that one call of a scorer covers."""

    contexts: Any
    profiles: Matrix  # [sample_count, item_count]
    seen_items: Ragged  # excluded from the `new` track
    targets: Ragged


@dataclass(frozen=True)
class Evaluator:
    """The samples and targets of one split, prepared once for the evaluation of any number of scorers."""

    samples: IntArray  # message indices or user indices
    chunks: Sequence[EvaluationChunk]
    targets: dict[str, Ragged]  # by track
    popularity: IntArray  # [item_count], counted on the splits that precede this one
    compute_list_metrics: Callable[[IntArray, Ragged], MetricValues]
    selection_metric_names: Iterable[str]

    @cached_property
    def profiles(self) -> Matrix:
        """Return the profiles of all samples, `[sample_count, item_count]`."""
        return Matrix(sparse.vstack([chunk.profiles for chunk in self.chunks]))

    def rank_items(self, scorer: Scorer, tail: float = 0.0) -> Rankings:
        """Return the top items of every sample on each track, after the tail penalty `tail`."""
        return self.rank_items_by_tail(scorer, [tail])[tail]

    def rank_items_by_tail(self, scorer: Scorer, tails: Collection[float]) -> dict[float, Rankings]:
        """Return the rankings for each tail penalty in `tails`, scoring each chunk only once."""
        return self._join_rankings(self._iter_ranked_chunks(scorer, with_candidates=any(tails)), tails)

    def make_tail_ranker(self, scorer: Scorer) -> Callable[[float], Rankings]:
        """Return a function from a tail penalty to the rankings. It keeps each sample's candidates in memory."""
        chunks = list(self._iter_ranked_chunks(scorer, with_candidates=True))
        return lambda tail: self._join_rankings(chunks, [tail])[tail]

    @torch.no_grad()
    def _iter_ranked_chunks(self, scorer: Scorer, *, with_candidates: bool) -> Iterator[_RankedChunk]:
        for chunk in track_progress(self.chunks, "Ranking"):
            scores, candidates = _break_ties(scorer(chunk.contexts), chunk.targets), None
            for track in sorted(self.targets):  # `all` precedes `new`, which masks the scores in place
                if track == "new":
                    scores[to_tensor_index(chunk.seen_items, scores.device)] = -torch.inf
                if with_candidates:
                    limits = compute_profile_popularity(chunk.profiles, self.popularity)
                    candidates = select_tail_candidates(scores, self.popularity, limits, BIAS_CUTOFF, _LIST_LENGTH)
                yield _RankedChunk(track, _sort_top_items(scores), candidates)

    def _join_rankings(self, chunks: Iterable[_RankedChunk], tails: Collection[float]) -> dict[float, Rankings]:
        parts: dict[float, dict[str, list[IntArray]]] = {tail: {track: [] for track in self.targets} for tail in tails}
        for chunk in chunks:
            for tail, parts_by_track in parts.items():
                parts_by_track[chunk.track].append(chunk.rank_items(tail))
        return {tail: {track: np.concatenate(parts[tail][track]) for track in self.targets} for tail in parts}

    def compute_accuracy(self, rankings: Rankings) -> dict[str, MetricValues]:
        """Return the accuracy metrics of each track."""
        return {track: self.compute_list_metrics(rankings[track], targets) for track, targets in self.targets.items()}

    def split_targets_by_group(self, track: str) -> dict[str, Ragged]:
        """Return the head, tail and cold targets of `track`, each with one row per sample."""
        targets, masks = self.targets[track], compute_group_masks(self.popularity)
        return {group: targets.filter_values(mask[targets.values]) for group, mask in masks.items()}

    def compute_group_recalls(self, rankings: Rankings, track: str) -> MetricValues:
        """Return the target count and the recalls of each item group on `track`. An empty group has no recalls."""
        metrics: MetricValues = {}
        for group, targets in self.split_targets_by_group(track).items():
            metrics[f"{group}_targets"] = len(targets.values)
            if len(rows := np.flatnonzero(targets.lengths)):
                accuracy = self.compute_list_metrics(rankings[track][rows], targets.take_rows(rows))
                metrics |= {f"{group}_{name}": accuracy[name] for name in accuracy if name.startswith("recall@")}
        return metrics

    def compute_metrics(self, rankings: Rankings) -> dict[str, MetricValues]:
        """Return each track's accuracy, recall by item group and bias, over the samples that have a target on it."""
        metrics = self.compute_accuracy(rankings)
        for track, targets in self.targets.items():
            rows = np.flatnonzero(targets.lengths)
            metrics[track] |= self.compute_group_recalls(rankings, track)
            metrics[track] |= compute_bias_metrics(rankings[track][rows], self.popularity, self.profiles[rows])
        return metrics

    def compute_metric_values(self, scorer: Scorer, metric_names: Iterable[str], tail: float = 0.0) -> list[float]:
        """Return the accuracy metrics `metric_names` of `scorer`, concatenated over the tracks."""
        return self.measure_rankings(self.rank_items(scorer, tail), metric_names)

    def measure_rankings(self, rankings: Rankings, metric_names: Iterable[str]) -> list[float]:
        """Return the accuracy metrics `metric_names` of `rankings`, concatenated over the tracks."""
        return [metrics[name] for metrics in self.compute_accuracy(rankings).values() for name in metric_names]

    def compute_quality(self, scorer: Scorer) -> float:
        """Return the mean of the selection metrics over all tracks. Tuning and early stopping maximize it."""
        return float(np.mean(self.compute_metric_values(scorer, self.selection_metric_names)))
