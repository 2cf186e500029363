"""Assign each positive interaction to a fold, and derive the splits from the stored folds."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from graphstore.filesystem.settings import FOLD_COUNT
from graphstore.readers.frames import to_categorical
from graphstore.schema import hash_key
from graphstore.schema.digests import hash_rows
from graphstore.schema.sorting import argsort_rows
from graphstore.schema.split_records import FOLD_BY_SPLIT
from graphstore.schema.table_cache import NO_CACHE, CacheEntry, TableCache
from graphstore.snapshot import IntArray
from graphstore.snapshot.types import TEST, TRAIN, VALID, get_validation_fold

_CACHE_SLOT = "pair hashes"
_PAIRS_PER_BATCH = 2**18  # that exist as Python strings at one time


def hash_ids(ids: Iterable[str]) -> NDArray[np.uint64]:
    """Return the first eight bytes of the SHA-256 of each of `ids`, which are enough to order them."""
    return np.frombuffer(b"".join([hashlib.sha256(key.encode()).digest()[:8] for key in ids]), ">u8").astype(np.uint64)


def _hash_pairs(pairs: pd.DataFrame, cache: TableCache) -> NDArray[np.uint64]:
    """Return `hash_ids` of each `user_id:item_id`. Those of the previous call are looked up by a faster hash."""
    keys, hashes, is_new = hash_rows(pairs).to_numpy(), np.zeros(len(pairs), np.uint64), np.ones(len(pairs), bool)
    if entry := cache.read_entry(_CACHE_SLOT, None):
        known = entry.frames["pairs"]
        rows = pd.Index(known["key"]).get_indexer_for(keys)
        if len(rows) == len(keys) and len(known):  # otherwise, two cached keys collide
            hashes, is_new = known["hash"].to_numpy()[rows], rows < 0
    new_rows = np.flatnonzero(is_new)
    for rows in np.split(new_rows, range(_PAIRS_PER_BATCH, len(new_rows), _PAIRS_PER_BATCH)):
        user_ids, item_ids = (_decode_ids(pairs[column].iloc[rows]) for column in ("user_id", "item_id"))
        hashes[rows] = hash_ids((user_ids + ":" + item_ids).tolist())
    cache.write_entry(_CACHE_SLOT, None, CacheEntry({"pairs": pd.DataFrame({"key": keys, "hash": hashes})}))
    return hashes


def _decode_ids(ids: pd.Series[str]) -> pd.Index[str]:
    """Return `ids` as Arrow strings. For a categorical, `astype` would create a Python string for each category."""
    categorical = to_categorical(ids)
    return categorical.categories.take(categorical.codes)


def rank_pairs(pairs: pd.DataFrame, groups: IntArray, times: IntArray, cache: TableCache) -> IntArray:
    """Return the position of each of `pairs` within its group, by `times` and then by the hash of its two ids.

    The hash makes the result independent of the input order. It is computed only where it breaks a tie.
    """
    order = argsort_rows(groups, times)
    sorted_groups, sorted_times = groups[order], times[order]
    is_repeat = np.zeros(len(order) + 1, bool)
    is_repeat[1:-1] = (sorted_groups[1:] == sorted_groups[:-1]) & (sorted_times[1:] == sorted_times[:-1])
    positions = np.flatnonzero(is_repeat[:-1] | is_repeat[1:])
    tied_rows, tie_indices = order[positions], np.cumsum(~is_repeat[positions])
    hash_order = np.argsort(_hash_pairs(pairs[["user_id", "item_id"]].iloc[tied_rows], cache))
    order[positions] = tied_rows[hash_order[argsort_rows(tie_indices[hash_order])]]
    group_sizes, ranks = np.bincount(groups), np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - (group_sizes.cumsum() - group_sizes)[sorted_groups]
    return ranks


def assign_folds(pairs: pd.DataFrame, cache: TableCache = NO_CACHE) -> IntArray:
    """Return the fold of each of `pairs`. Each user's pairs are assigned round-robin, in the order of their hashes."""
    return rank_pairs(pairs, pd.factorize(pairs["user_id"])[0], np.zeros(len(pairs), np.int64), cache) % FOLD_COUNT


def find_splits(folds: IntArray, user_keys: pd.Series[str], item_keys: pd.Series[str], test_fold: int) -> IntArray:
    """Return the split of each pair with the stored `folds`, as `materialize/popularity_count.cypher` determines it.

    Of the fold after `test_fold`, the pairs whose nodes' hashes have an even sum are for validation.
    """
    is_validation = folds == get_validation_fold(test_fold)
    hash_sums = np.zeros(is_validation.sum(), np.int64)
    for keys in (user_keys, item_keys):
        codes, distinct_keys = pd.factorize(keys[is_validation])
        hash_sums += np.fromiter(map(hash_key, distinct_keys), np.int64)[codes]
    is_validation[is_validation] = hash_sums % 2 == 0
    is_test = np.isin(folds, (test_fold, FOLD_BY_SPLIT[TEST]))
    return np.select([is_test, is_validation | (folds == FOLD_BY_SPLIT[VALID])], [TEST, VALID], TRAIN)
