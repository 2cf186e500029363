"""Match the examples of two snapshots of one dataset by id, to find or create those that both hold out."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from graphstore.snapshot import BoolArray, IntArray, Snapshot
from graphstore.snapshot.types import NO_FOLD, TEST, TRAIN, VALID
from models.runs.all_data import recount_popularity

MIN_SHARED_EXAMPLES = 10  # fewer can neither select a model's settings nor show a significant difference


class IncomparableRunsError(Exception):
    """Two runs have no validation data in common."""


def build_shared_holdout(old: Snapshot, new: Snapshot, *, uses_dialogues: bool) -> tuple[Snapshot, Snapshot]:
    """Return copies of `old` and `new` that validate on the same examples. Their test splits are unchanged.

    These are the validation examples of `old` that `new` contains outside its test split.
    """
    (old_keys, old_splits), (new_keys, new_splits) = _list_examples(old, new, uses_dialogues=uses_dialogues)
    old_rows = np.flatnonzero(old_splits == VALID)
    new_rows = new_keys.get_indexer(old_keys[old_rows])  # -1 for an example that `new` lacks
    is_shared = (new_rows >= 0) & (np.append(new_splits, TEST)[new_rows] != TEST)
    if is_shared.sum() < MIN_SHARED_EXAMPLES:
        raise IncomparableRunsError(
            f"The new data has only {is_shared.sum():,} of its {len(old_rows):,} validation examples."
        )
    if not uses_dialogues:
        new = _backdate_unseen_pairs(new, ~new_keys.isin(old_keys[old_splits != TEST]), new_rows[is_shared])

    def hold_out_rows(snapshot: Snapshot, splits: IntArray, rows: IntArray) -> Snapshot:
        splits = np.where(splits == TEST, TEST, TRAIN)
        splits[rows] = VALID
        return replace_splits(snapshot, splits, uses_dialogues=uses_dialogues)

    return hold_out_rows(old, old_splits, old_rows[is_shared]), hold_out_rows(new, new_splits, new_rows[is_shared])


def replace_splits(snapshot: Snapshot, splits: IntArray, *, uses_dialogues: bool) -> Snapshot:
    """Return `snapshot` with `splits` for its dialogues, or else for its pairs.

    The popularity is counted again, because the earlier counts would reveal held-out targets.
    """
    if uses_dialogues:
        return recount_popularity(replace(snapshot, dialogues=replace(snapshot.dialogues, split=splits)))
    fold = np.where(splits == TEST, snapshot.interactions.test_fold, NO_FOLD)
    interactions = replace(snapshot.interactions, fold=fold, is_validation=splits == VALID)
    return recount_popularity(replace(snapshot, interactions=interactions))


def compute_changed_share(old: Snapshot, new: Snapshot, *, uses_dialogues: bool) -> float:
    """Return the number of dialogues or pairs that only one snapshot has, divided by the number in `new`."""
    (old_keys, _), (new_keys, _) = _list_examples(old, new, uses_dialogues=uses_dialogues)
    return (len(old_keys) + len(new_keys) - 2 * int(new_keys.isin(old_keys).sum())) / max(len(new_keys), 1)


def find_earlier_splits(old: Snapshot, new: Snapshot, *, uses_dialogues: bool) -> IntArray:
    """Return the split in `old` of each dialogue or pair of `new`, or -1. An edited dialogue counts as the same one."""
    if uses_dialogues:
        old_splits, rows = old.dialogues.split, pd.Index(old.dialogues.ids).get_indexer(pd.Index(new.dialogues.ids))
    else:
        (old_keys, old_splits), (new_keys, _) = _list_examples(old, new, uses_dialogues=False)
        rows = old_keys.get_indexer(new_keys)
    return np.append(old_splits, -1)[rows]


def list_shared_test_units(old: Snapshot, new: Snapshot, *, uses_dialogues: bool) -> pd.Index:
    """Return the ids of the dialogues or users whose test examples are the same in both snapshots."""
    (old_keys, old_splits), (new_keys, new_splits) = _list_examples(old, new, uses_dialogues=uses_dialogues)
    old_keys, new_keys = old_keys[old_splits == TEST], new_keys[new_splits == TEST]
    changed_keys = old_keys.symmetric_difference(new_keys, sort=False)
    return new_keys.unique(0).difference(changed_keys.unique(0))


def _list_examples(*snapshots: Snapshot, uses_dialogues: bool) -> list[tuple[pd.MultiIndex, IntArray]]:
    """Return each snapshot's example keys and splits. The first level of a key is the dialogue id or the user id."""
    return list(map(_get_dialogue_keys_and_splits if uses_dialogues else _get_pair_keys_and_splits, snapshots))


def _get_dialogue_keys_and_splits(snapshot: Snapshot) -> tuple[pd.MultiIndex, IntArray]:
    """Return each dialogue's key and split. The key is its id, with the turn, role and item id of each item mention."""
    dialogues, graph = snapshot.dialogues, snapshot.graph
    mentions = dialogues.mentions.filter_values(dialogues.mentions.values < graph.items)
    dialogue_indices = dialogues.dialogue_by_message[mentions.row_indices]
    keys: list[list[Any]] = [[] for _ in dialogues.ids]
    turns = mentions.row_indices - dialogues.starts[dialogue_indices]
    mention_table = np.stack([dialogue_indices, turns, dialogues.role[mentions.row_indices], mentions.values], 1)
    for dialogue, turn, role, item in mention_table.tolist():
        keys[dialogue].append((turn, role, graph.item_ids[item]))
    return pd.MultiIndex.from_arrays([dialogues.ids, list(map(repr, keys))]), dialogues.split


def _get_pair_keys_and_splits(snapshot: Snapshot) -> tuple[pd.MultiIndex, IntArray]:
    """Return each interaction's (user id, item id) and split."""
    interactions = snapshot.interactions
    codes: list[Any] = [interactions.user, interactions.item]
    return pd.MultiIndex([interactions.user_ids, snapshot.graph.item_ids], codes), interactions.split


def _backdate_unseen_pairs(snapshot: Snapshot, is_unseen: BoolArray, validation_rows: IntArray) -> Snapshot:
    """Give the pairs of validation users that only `snapshot` has outside its test split their user's earliest time.

    They mostly follow the validation pairs, which a model would otherwise have to predict from their future.
    """
    user, timestamp = snapshot.interactions.user, snapshot.interactions.timestamp
    earliest_times = pd.Series(timestamp).groupby(user).transform("min").to_numpy()
    timestamp = np.where(is_unseen & np.isin(user, user[validation_rows]), earliest_times, timestamp)
    return replace(snapshot, interactions=replace(snapshot.interactions, timestamp=timestamp))
