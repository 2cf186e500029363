"""Move a snapshot's held-out data into its training split, for the model that a run serves."""

from dataclasses import replace

import numpy as np
import pandas as pd

from graphstore.snapshot import Graph, IntArray, Snapshot
from graphstore.snapshot.types import NO_FOLD, TEST, TRAIN


def is_test_split_given(snapshot: Snapshot, *, uses_dialogues: bool) -> bool:
    """Return whether a model's test data is what the source files name as the test split."""
    if snapshot.interactions.has_source and not uses_dialogues:
        return snapshot.interactions.is_test_given
    return snapshot.dialogues.is_split_given and TEST in snapshot.dialogues.split


def merge_held_out_splits(snapshot: Snapshot) -> Snapshot:
    """Return `snapshot` with its validation and test data as training data, and its popularity counted again.

    A given test split stays held out.
    """
    dialogues, interactions = snapshot.dialogues, snapshot.interactions
    split = np.where((dialogues.split == TEST) & dialogues.is_split_given, TEST, TRAIN)
    is_test_pair = (interactions.fold == interactions.test_fold) & is_test_split_given(snapshot, uses_dialogues=False)
    fold = np.where(is_test_pair, interactions.test_fold, NO_FOLD)
    interactions = replace(
        interactions, fold=fold, is_validation=np.zeros_like(is_test_pair), is_validation_given=False
    )
    return recount_popularity(replace(snapshot, dialogues=replace(dialogues, split=split), interactions=interactions))


def recount_popularity(snapshot: Snapshot) -> Snapshot:
    """Return `snapshot` with the popularity of its training dialogues and stored training pairs."""
    graph, dialogues, interactions = snapshot.graph, snapshot.dialogues, snapshot.interactions.drop_derived_pairs()
    mentions = dialogues.mentions.filter_values(dialogues.mentions.values < graph.items)
    mention_dialogues = dialogues.dialogue_by_message[mentions.row_indices]
    mention_keys = (mention_dialogues * graph.items + mentions.values)[dialogues.split[mention_dialogues] == TRAIN]
    popularity = np.bincount(np.unique(mention_keys) % graph.items, minlength=graph.items)
    if snapshot.has_stored_pairs or interactions.has_source:
        popularity += np.bincount(interactions.item[interactions.split == TRAIN], minlength=graph.items)
    return replace(snapshot, graph=replace_popularity(graph, popularity))


def replace_popularity(graph: Graph, popularity: IntArray) -> Graph:
    """Return `graph` with `popularity`, `[item_count]`. The levels keep their sizes as far as equal counts allow."""
    level_ends = np.bincount(graph.popularity_level).cumsum()
    levels = level_ends.searchsorted(pd.Series(popularity).rank())  # equal counts have the same rank
    # A network has one embedding per level, so the highest level must not become empty.
    levels[popularity == popularity.max()] = graph.popularity_level.max()
    return replace(graph, popularity=popularity, popularity_level=levels)
