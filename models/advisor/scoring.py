"""Scoring of requests over the current catalogue, with a model that knows only the items that it was trained on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from graphstore.snapshot import FloatArray, Ragged
from models.advisor.adapters import RankerAdapter, ScoringRequest
from models.advisor.catalogue_view import ContentIndexes
from models.advisor.content_neighbours import find_best_scores
from models.chat.state import DialogueState
from models.explanation.interaction_attribution import MAX_SOURCE_ITEMS
from models.interfaces.attribution import AttributedScores, Attribution, PathKind, ScoreTerm
from models.ranking.evaluator import mask_items
from models.ranking.tail_penalty import compute_profile_popularity, compute_score_spread
from models.tensors.device import to_tensor_index

_HIDDEN_FOLD_COUNT = 4
_REPEAT_WEIGHT = 0.5  # the gain, in score spreads, of an item that a user chose e times as often as their rarest one
_REPEAT_TERM, _CONTENT_TERM = ScoreTerm("repeat", PathKind.REPEAT), ScoreTerm("content", PathKind.SHARED_FACT)


class RequestScores(NamedTuple):
    """The scores of a batch over the current catalogue. The caller may modify them."""

    scores: FloatArray  # [request_count, item_count], with -inf for the items that a request must not get
    profile_popularity: list[float]  # for the tail penalty
    compute_attributions: Callable[[Sequence[Sequence[int]]], list[list[Attribution]]]  # as in `AttributedScores`


class _ModelRequest(NamedTuple):
    """A request in which a known item with similar content, the proxy, stands for each posted one."""

    request: ScoringRequest
    item_by_proxy: dict[int, int]  # only the proxies that the user does not have themselves
    own_items: list[int]  # oldest first
    excluded_items: list[int]
    repeat_items: list[int]  # the own items that may be recommended
    dialogue_repeat_items: set[int]  # the other items that the user liked in a stored dialogue, if they may be
    rejected_items: set[int]  # never cited in a reason


def score_requests(content: ContentIndexes, requests: Sequence[ScoringRequest]) -> RequestScores:
    """Score `requests`, whose items are rows of `content`."""
    adapter = content.adapter
    known_count, item_count = adapter.ranker.graph.items, content.graph.items
    model_requests = [_convert_request(content, request) for request in requests]
    scored = adapter.score_requests([entry.request for entry in model_requests])
    profiles, seen_items = adapter.ranker.get_profiles_and_seen_items(scored.contexts)
    scores = np.empty((len(requests), item_count), np.float32)
    scores[:, :known_count] = scored.scores.numpy()
    _mask_items(scores, seen_items)
    _mask_items(scores, Ragged.from_lists([entry.own_items for entry in model_requests]))
    if len(posted_rows := content.neighbours.rows):
        scores[:, posted_rows] = content.neighbours.compute_scores(torch.from_numpy(scores[:, :known_count])).numpy()
    if rows := [row for row, entry in enumerate(model_requests) if entry.item_by_proxy or entry.repeat_items]:
        scores[rows] = _score_input_items(adapter, [model_requests[row] for row in rows], scores[rows])
    _mask_items(scores, Ragged.from_lists([entry.excluded_items for entry in model_requests]))

    def compute_attributions(lists: Sequence[Sequence[int]]) -> list[list[Attribution]]:
        known_lists = [[item if item < known_count else 0 for item in items] for items in lists]
        return [
            _adapt_attributions(content, entry, items, attributions)
            for entry, items, attributions in zip(
                model_requests, lists, scored.compute_attributions(known_lists), strict=True
            )
        ]

    profile_popularity = compute_profile_popularity(profiles, content.graph.popularity[:known_count])
    return RequestScores(scores, profile_popularity.tolist(), compute_attributions)


def _mask_items(scores: FloatArray, items: Ragged) -> None:
    scores[items.row_indices, items.values] = -np.inf


def generate_introduction(content: ContentIndexes, request: ScoringRequest, title: str) -> str | None:
    """Return a generated sentence that recommends `title` for `request`, or None if no reply model produces one."""
    return content.adapter.generate_introduction(_convert_request(content, request).request, title)


def score_model_request(content: ContentIndexes, request: ScoringRequest) -> AttributedScores:
    """Return the model's scores of its known items, with -inf for the excluded ones that no message mentions."""
    adapter, entry = content.adapter, _convert_request(content, request)
    scored = adapter.score_requests([entry.request])
    excluded_items = {*entry.excluded_items} - {*_list_mentioned_items(request.state)}
    rows = [item for item in excluded_items if item < adapter.ranker.graph.items]
    return scored._replace(scores=mask_items(scored.scores, Ragged.from_lists([rows])))


def _list_mentioned_items(state: DialogueState) -> list[int]:
    return [item for message in state.messages for item, _, _ in message.items]


def _convert_request(content: ContentIndexes, request: ScoringRequest) -> _ModelRequest:
    adapter, state, allow_repeats = content.adapter, request.state, request.allow_repeats
    known_count = adapter.ranker.graph.items
    hidden_items = {*request.hidden_items, *state.disliked_items}
    chosen_items = [*adapter.get_profile(request.user_index)[0].tolist(), *request.history]
    own_items = [item for item in (*chosen_items, *state.liked_items) if item not in hidden_items]
    mentioned_items = _list_mentioned_items(state)
    rejected_items = [item for item in adapter.get_disliked_items(request.user_index) if item not in request.history]
    excluded_items = [*hidden_items, *rejected_items, *mentioned_items, *state.liked_items]
    repeat_items = sorted({*chosen_items} - {*excluded_items}) if allow_repeats else []
    dialogue_items, liked_dialogue_items = adapter.get_dialogue_items(request.user_index)
    dialogue_repeat_items = {*liked_dialogue_items} - {*excluded_items, *chosen_items} if allow_repeats else set()
    excluded_items += {*chosen_items, *dialogue_items} - {*repeat_items, *dialogue_repeat_items}
    posted_items = {item for item in (*request.history, *state.liked_items, *mentioned_items) if item >= known_count}
    proxy_by_item = {item: content.neighbours.find_nearest_item(item) for item in posted_items - hidden_items}

    def find_model_rows(item: int) -> list[int]:
        row = item if item < known_count else proxy_by_item.get(item)
        return [] if row is None or row in hidden_items else [row]

    if posted_items:
        messages = [
            message._replace(
                items=[(row, start, end) for item, start, end in message.items for row in find_model_rows(item)]
            )
            for message in state.messages
        ]
        liked_items = [row for item in state.liked_items for row in find_model_rows(item)]
        state = replace(state, messages=messages, liked_items=liked_items)
    history = list(dict.fromkeys(row for item in request.history for row in find_model_rows(item)))
    item_by_proxy = {
        proxy: item for item, proxy in proxy_by_item.items() if proxy is not None and proxy not in own_items
    }
    model_request = ScoringRequest(state, request.user_index, history, hidden_items)
    return _ModelRequest(
        model_request,
        item_by_proxy,
        own_items,
        excluded_items,
        repeat_items,
        dialogue_repeat_items,
        {*hidden_items, *rejected_items},
    )


def _score_input_items(
    adapter: RankerAdapter, model_requests: Sequence[_ModelRequest], array: FloatArray
) -> FloatArray:
    """Return the scores `array`, in which the proxies and repeats have those that they get while hidden from the model.

    An item without which the profile would be empty gets the request's best score.
    """
    scores = torch.from_numpy(array)
    known_count, best_scores = adapter.ranker.graph.items, find_best_scores(scores)
    input_items = [
        [*entry.item_by_proxy, *(item for item in entry.repeat_items if item < known_count)] for entry in model_requests
    ]
    for fold in range(min(max(map(len, input_items)), _HIDDEN_FOLD_COUNT)):
        fold_items = [items[fold::_HIDDEN_FOLD_COUNT] for items in input_items]
        requests = [
            entry.request._replace(hidden_items={*entry.request.hidden_items, *items})
            for entry, items in zip(model_requests, fold_items, strict=True)
        ]
        has_other_items = torch.tensor([[len({*entry.own_items}) > 1] for entry in model_requests])
        fold_scores = adapter.score_requests(requests).scores.where(has_other_items, best_scores)
        index = to_tensor_index(Ragged.from_lists(fold_items), scores.device)
        scores[index] = fold_scores[index]
    for row, spread, entry in zip(scores, compute_score_spread(scores), model_requests, strict=True):
        items, weights = adapter.get_profile(entry.request.user_index)
        if entry.repeat_items and len(items):
            row[items] += _REPEAT_WEIGHT * spread * torch.from_numpy(np.log(weights / weights.min()))
    return array


def _adapt_attributions(
    content: ContentIndexes, entry: _ModelRequest, items: Sequence[int], attributions: list[Attribution]
) -> list[Attribution]:
    """Return the model's `attributions` of `items`, replaced for the repeats and for the items that content scores."""
    posted_count = content.graph.items - content.adapter.ranker.graph.items
    attributions = [_restore_sources(attribution, entry, posted_count) for attribution in attributions]
    if not (entry.repeat_items or entry.dialogue_repeat_items or len(content.neighbours.rows)):
        return attributions
    column = np.array(items, np.int64)[:, None]
    is_repeat, is_dialogue_repeat = np.isin(column, entry.repeat_items), np.isin(column, [*entry.dialogue_repeat_items])
    is_other = ~(is_repeat | is_dialogue_repeat)
    is_posted = np.isin(column, content.neighbours.rows) & is_other
    return [
        *(attribution._replace(lifts=attribution.lifts * (is_other & ~is_posted)) for attribution in attributions),
        Attribution([_REPEAT_TERM], is_repeat.astype(np.float32)),
        Attribution([_REPEAT_TERM], is_dialogue_repeat.astype(np.float32), is_from_history=True),
        Attribution([_CONTENT_TERM], is_posted.astype(np.float32), (*entry.own_items[-MAX_SOURCE_ITEMS:],)),
    ]


def _restore_sources(attribution: Attribution, entry: _ModelRequest, posted_count: int) -> Attribution:
    """Return `attribution` with posted items for their proxies, the current entity indices and no rejected item."""
    if attribution.is_from_history and not entry.rejected_items.isdisjoint(attribution.sources):
        # A stored dialogue is part of the model's input whatever it says of an item.
        attribution = attribution.filter_sources([item not in entry.rejected_items for item in attribution.sources])
    if posted_count and attribution.terms[0].path_kind == PathKind.ENTITY:
        return attribution._replace(sources=(*(node + posted_count for node in attribution.sources),))
    if entry.item_by_proxy and attribution.has_source_items:
        return attribution._replace(sources=(*(entry.item_by_proxy.get(item, item) for item in attribution.sources),))
    return attribution
