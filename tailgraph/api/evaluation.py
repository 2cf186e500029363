"""Measure a served model's lists against the caller's test interactions."""

import logging
from collections.abc import Iterable, Sequence
from typing import Unpack

import numpy as np
import pandas as pd

from graphstore.errors import InputError
from graphstore.readers.catalogue.pairs import combine_events
from graphstore.snapshot import Ragged
from models.advisor import Advisor, ListOptions
from models.metrics.accuracy import MetricValues, compute_user_metrics
from models.metrics.bias import compute_bias_metrics

log = logging.getLogger(__name__)

_MIN_LIST_LENGTH = 20  # the largest cutoff of the bias metrics


def evaluate_events(
    advisor: Advisor, events: pd.DataFrame, cutoffs: Sequence[int], tail: float | None, **options: Unpack[ListOptions]
) -> MetricValues:
    """Return the accuracy at `cutoffs` and the popularity bias of the lists of the users in `events`, with counts.

    The targets are the positive pairs that are not in a user's history, or all of them with `allow_repeats`. An unknown
    user gets the list of a new user, and an unknown item is a miss.
    """
    given_ids = events["item_id"].unique().tolist()
    item_id_by_alias = dict(zip(given_ids, advisor.resolve_item_ids(given_ids), strict=True))
    events = events.assign(item_id=[item_id_by_alias[alias] or alias for alias in events["item_id"]])
    pairs = combine_events(events.assign(pair=events.groupby(["user_id", "item_id"]).ngroup()))
    if (pairs := pairs[pairs["weight"] > 0]).empty:
        raise InputError("interactions has no positive row: each is a dislike, a return or a cancelled order.")

    user_ids = pairs["user_id"].unique().tolist()
    history_by_user = dict(zip(user_ids, map(set, advisor.get_histories(user_ids)), strict=True))
    is_trained = np.array(
        [item in history_by_user[user] for user, item in zip(pairs["user_id"], pairs["item_id"], strict=True)]
    )
    allows_repeats = options.get("allow_repeats", False)
    if is_trained.all() and not allows_repeats:
        raise InputError(
            f"The model has already learned all {len(pairs):,} positive pairs of interactions, so they cannot test it. "
            "Hold the test rows out of fit. `metrics` has the results on the run's own held-out split."
        )
    if is_trained.any():
        outcome = "They count as repeats" if allows_repeats else "They are not counted"
        log.warning("The model has already learned %d of %d test pairs. %s.", is_trained.sum(), len(pairs), outcome)
    pairs = pairs if allows_repeats else pairs[~is_trained]

    user_codes, unique_users = pd.factorize(pairs["user_id"])
    user_ids, list_length = unique_users.tolist(), max(*cutoffs, _MIN_LIST_LENGTH)
    list_options: ListOptions = {**options, "reasons": False}
    rankings = advisor.recommend_to(user_ids, list_length, tail, (), **list_options)
    item_index = pd.Index(advisor.list_item_ids())
    lists = _index_items(item_index, ([item.item_id for item in ranking] for ranking in rankings))
    top_items = np.full((len(user_ids), int(lists.lengths.max(initial=1))), -1)
    top_items[np.arange(top_items.shape[1]) < lists.lengths[:, None]] = lists.values
    target_items = item_index.get_indexer(pd.Index(pairs["item_id"]))
    is_unknown_item = target_items < 0
    targets = Ragged.from_pairs(user_codes, np.where(is_unknown_item, len(item_index), target_items), len(user_ids))

    graph = advisor.ranker.graph
    popularity = pd.Series(graph.popularity, graph.item_ids).reindex(item_index, fill_value=0).to_numpy()
    profiles = _index_items(item_index, (history_by_user[user_id] for user_id in user_ids)).matrix(len(item_index))
    counts = {
        "targets": len(pairs),
        "trained_pairs": int(is_trained.sum()),
        "unknown_users": len(set(user_ids).difference(advisor.list_user_ids())),
        "unknown_items": pairs["item_id"][is_unknown_item].nunique(),
    }
    metrics = compute_user_metrics(top_items, targets, cutoffs) | compute_bias_metrics(top_items, popularity, profiles)
    return {name: np.asarray(value).item() for name, value in (metrics | counts).items()}


def _index_items(item_index: pd.Index[str], rows: Iterable[Iterable[str]]) -> Ragged:
    index_by_id = {item_id: index for index, item_id in enumerate(item_index)}
    return Ragged.from_lists([[index_by_id[item_id] for item_id in row] for row in rows])
