"""Construction of ranked lists with reasons, for a batch of requests and one state of the catalogue."""

from collections.abc import Iterable, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch

from graphstore.snapshot import BoolArray, FloatArray, IntArray
from models.advisor.adapters import ScoringRequest
from models.advisor.catalogue_view import ContentIndexes
from models.advisor.list_options import ListSettings
from models.advisor.live_data import LiveUser
from models.advisor.scoring import score_requests
from models.advisor.search import apply_search, cite_anchor_items
from models.advisor.selection import Selection, TopItems, select_lists
from models.advisor.steering import apply_dialogue_state
from models.chat.state import DialogueState
from models.explanation.paths import ListToExplain
from models.explanation.reason_builder import Reason
from models.explanation.types import Ranking, Recommendation
from models.interfaces.attribution import Attribution

_SCORES_PER_BATCH = 2**21  # request_count × item_count
_MIN_BATCH_SIZE = 64  # with fewer requests, reading a large catalogue's item vectors takes longer than multiplying them


class ListRequest(NamedTuple):
    """A validated request for one list."""

    scoring: ScoringRequest
    settings: ListSettings
    tail: float
    unknown_ids: Sequence[str] = ()


class RankedList(NamedTuple):
    """The list for one request."""

    ranking: Ranking
    item_rows: list[int]  # aligned with `ranking`


def build_request(
    state: DialogueState, user: LiveUser, history: Sequence[int] = (), *, allow_repeats: bool = False
) -> ScoringRequest:
    """Return the request of `user`, whose posted items precede `history`."""
    items = [*user.positive_items, *history]
    return ScoringRequest(state, user.stored_index, items, user.negative_items, allow_repeats)


def get_batch_size(content: ContentIndexes) -> int:
    """Return the number of requests that `build_lists` scores at a time."""
    return max(_SCORES_PER_BATCH // content.graph.items, _MIN_BATCH_SIZE)


@torch.no_grad()
def build_lists(content: ContentIndexes, requests: Sequence[ListRequest]) -> list[RankedList]:
    """Return the list of each of `requests`, which does not depend on the others, apart from rounding errors.

    The tail penalty uses the graph's popularity, whose levels a client sees.
    """
    indices_by_model: dict[bool, list[int]] = {}
    for index, request in enumerate(requests):
        indices_by_model.setdefault(content.adapter.needs_fallback_model(request.scoring), []).append(index)
    list_by_index: dict[int, RankedList] = {}
    for indices in indices_by_model.values():
        for batch in batched(indices, get_batch_size(content)):
            list_by_index.update(zip(batch, _build_batch(content, [requests[index] for index in batch]), strict=True))
    return [list_by_index[index] for index in range(len(requests))]


def build_similar_list(content: ContentIndexes, item: int, settings: ListSettings) -> Ranking:
    """Return the items that are most similar to `item`."""
    scores = content.similarity.compute_scores(item)
    settings.mask_scores(scores)
    (top,) = select_lists(scores[None], [Selection(settings.k)], content.graph.popularity)
    attributions = content.similarity.build_attributions(item, top.rows)
    entry = _describe_list(settings, top, attributions, DialogueState(), None)
    return _build_ranking(content, settings, top, _explain_lists(content, [entry])[0])


def _build_batch(content: ContentIndexes, requests: Sequence[ListRequest]) -> list[RankedList]:
    scored = score_requests(content, [request.scoring for request in requests])
    selections, match_masks = [], []
    for request, scores, profile_popularity in zip(requests, scored.scores, scored.profile_popularity, strict=True):
        request.settings.mask_scores(scores)
        tiers, is_match = _apply_conversation(content, scores, request.scoring.state)
        selections.append(Selection(request.settings.k, request.tail, profile_popularity, tiers))
        match_masks.append(is_match)
    tops = select_lists(scored.scores, selections, content.graph.popularity)
    all_attributions = scored.compute_attributions(
        [top.rows if request.settings.reasons else [] for request, top in zip(requests, tops, strict=True)]
    )
    entries = [
        _describe_list(request.settings, top, attributions, request.scoring.state, is_match)
        for request, top, attributions, is_match in zip(requests, tops, all_attributions, match_masks, strict=True)
    ]
    return [
        RankedList(_build_ranking(content, request.settings, top, reasons, request.unknown_ids), top.rows)
        for request, top, reasons in zip(requests, tops, _explain_lists(content, entries), strict=True)
    ]


def _apply_conversation(
    content: ContentIndexes, scores: FloatArray, state: DialogueState
) -> tuple[IntArray | None, BoolArray | None]:
    """Adjust `scores`, `[item_count]`, and return each item's tier and whether it matches a description, if any."""
    if not state.has_requirements:
        return None, None
    is_match = apply_search(content.relevance, scores, state)
    tiers = apply_dialogue_state(content.adapter, content.facts, scores, state)
    if is_match is None:
        return tiers, None
    # With tiers of their own, matches are replaced only by other matches under the tail penalty.
    tiers = np.add(~is_match, 0 if tiers is None else 2 * tiers, dtype=np.int64)
    eligible_tiers = tiers[np.isfinite(scores)]
    state.last_update.has_unmatched_description = bool(len(eligible_tiers) and eligible_tiers.min() % 2)
    return tiers if tiers.any() else None, is_match


def _describe_list(
    settings: ListSettings,
    top: TopItems,
    attributions: list[Attribution],
    state: DialogueState,
    is_match: BoolArray | None,
) -> ListToExplain:
    """Return what the reasons of `top` may rest on. It has no items unless `settings` asks for reasons."""
    if not settings.reasons:
        return ListToExplain([], [])
    return ListToExplain(
        top.rows,
        cite_anchor_items(attributions, state, len(top.rows)),
        [topic for constraint in state.include_constraints for topic in constraint.topics],
        settings.show_counts,
        state.description,
        [] if is_match is None else [item for item in top.rows if is_match[item]],
    )


def _explain_lists(content: ContentIndexes, lists: Sequence[ListToExplain]) -> list[list[list[Reason]]]:
    """Return the reasons of `lists`. If none has an item, the explainer's indexes are not built."""
    return content.explainer.explain_lists(lists) if any(entry.items for entry in lists) else [[] for _ in lists]


def _build_ranking(
    content: ContentIndexes,
    settings: ListSettings,
    top: TopItems,
    reasons_by_item: list[list[Reason]],
    unknown_ids: Iterable[str] = (),
) -> Ranking:
    graph, rows = content.graph, np.array(top.rows, np.int64)
    reasons_by_item = reasons_by_item or [[]] * len(rows)
    levels, popular_flags = graph.popularity_level[rows].tolist(), content.catalogue.is_popular[rows].tolist()
    recommendations = [
        Recommendation(
            graph.item_ids[item],
            graph.titles[item],
            score,
            [reason.text for reason in reasons],
            level,
            [reason.path for reason in reasons],
            is_popular,
        )
        for item, score, reasons, level, is_popular in zip(*top, reasons_by_item, levels, popular_flags, strict=True)
    ]
    return Ranking(recommendations, (*unknown_ids, *settings.unknown_ids))
