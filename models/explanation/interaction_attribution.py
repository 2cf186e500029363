"""Attribution for interaction models: the amount by which each score term exceeds its mean over the catalogue."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch

from graphstore.snapshot import Ragged
from models.interactions.splits import Profiles
from models.interfaces.attribution import AttributedScores, Attribution, DecomposedScores, PathKind, ScoreTerm
from models.ranking.interaction_ranker import UserRanker

_MAX_TERMS_PER_ITEM = 10
_TIE_BREAK_WEIGHT = 1e-4  # of the model's scores for an empty profile
MAX_SOURCE_ITEMS = 200  # the latest of a profile
# A model that reads the order weights the latest item 1 + 3 times as much as an old one; the 3 decays over 10 items.
_RECENCY_GAIN, _RECENCY_SCALE = 3, 10
_EASE_TERM = ScoreTerm("ease", PathKind.COOCCURRENCE)


def score_profiles(ranker: UserRanker, profiles: Profiles) -> AttributedScores:
    """Return the scores `[user_count, item_count]` of `profiles`, with a function that attributes them.

    A model with per-user embeddings cannot score an unknown user, so the run's EASE scores any batch that has one.
    A blend's reranker and time signals are never fitted on an empty profile, and favour arbitrary rare items for it.
    Popularity scores it in their place.
    """
    if (profiles.users < 0).any() and not ranker.supports_unknown_users:
        decomposed = DecomposedScores.from_dense_terms([_EASE_TERM], ranker.ease.scores(profiles)[None])
    else:
        decomposed = ranker.decompose_scores(profiles)
    scores, is_empty = decomposed.scores, profiles.items.lengths == 0
    uses_order = bool(ranker.blend and ranker.blend.signals.uses_time)
    if is_empty.any() and ranker.blend and (ranker.blend.reranker or uses_order):
        popularity_scores = ranker.popularity.counts.log1p() + _TIE_BREAK_WEIGHT * scores
        scores = popularity_scores.where(torch.from_numpy(is_empty)[:, None], scores)

    def compute_attributions(lists: Sequence[Sequence[int]]) -> list[list[Attribution]]:
        if not any(lists):
            return [[] for _ in lists]
        lifts = decomposed.compute_lifts(torch.from_numpy(Ragged.from_lists(lists).to_padded(0)))
        top = lifts.topk(min(_MAX_TERMS_PER_ITEM, lifts.shape[2]), sorted=False)
        top_lifts = lifts.new_zeros(lifts.shape).scatter_(2, top.indices, top.values).numpy()
        return [
            [Attribution(decomposed.terms, list_lifts[: len(items)], sources, weights)] if items and sources else []
            for items, list_lifts, (sources, weights) in zip(
                lists, top_lifts, _list_sources(profiles, uses_order), strict=True
            )
        ]

    return AttributedScores(profiles, scores, compute_attributions)


def _list_sources(profiles: Profiles, uses_order: bool) -> list[tuple[tuple[int, ...], tuple[float, ...]]]:
    """Return the latest items of each profile, oldest first, and their weights if `uses_order`."""
    order = np.lexsort((-profiles.ages, profiles.items.row_indices))
    items = (*profiles.items.values[order].tolist(),)
    weights = (*(1 + _RECENCY_GAIN * np.exp(-profiles.ages[order] / _RECENCY_SCALE)).tolist(),) if uses_order else ()
    ranges = (
        slice(max(start, end - MAX_SOURCE_ITEMS), end) for start, end in pairwise(profiles.items.offsets.tolist())
    )
    return [(items[entries], weights[entries]) for entries in ranges]
