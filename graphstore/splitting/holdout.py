"""Select the validation and test pairs by their order in time, and the cold items by hash.

Each `pairs` argument has `user_id`, `item_id` and `first_timestamp`. `cache` is that of `rank_pairs`.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from graphstore.errors import InputError
from graphstore.manifest import SplitOptions
from graphstore.schema.table_cache import TableCache
from graphstore.snapshot import BoolArray, IntArray
from graphstore.snapshot.types import TEST, TRAIN, VALID
from graphstore.splitting.folds import hash_ids, rank_pairs

_MIN_VALIDATION_RATIO = 1 / 3  # of the users whom leave-one-out can evaluate


def split_by_last_items(pairs: pd.DataFrame, validation_share: float, test_share: float, cache: TableCache) -> IntArray:
    """Return the split of each of `pairs`: the last of each user are TEST, and those before them VALID."""
    users, sizes, draws = _index_users(pairs)
    return _hold_out_last_items(pairs, users, draws, sizes * validation_share, sizes * test_share, cache)


def split_leaving_one_out(pairs: pd.DataFrame, cache: TableCache) -> IntArray:
    """Return the split of each of `pairs`: the last of each user is TEST, and the one before it VALID.

    A user with two pairs has no validation pair. If such users are the great majority, some validate and do not test.
    """
    users, sizes, draws = _index_users(pairs)
    is_scarce = np.sum(sizes > 2) < _MIN_VALIDATION_RATIO * np.sum(sizes > 1)
    validation_counts = np.where(sizes > 2, 1, _MIN_VALIDATION_RATIO * is_scarce)
    return _hold_out_last_items(pairs, users, draws, validation_counts, np.ones(len(sizes)), cache)


def split_by_global_time(pairs: pd.DataFrame, options: SplitOptions, cache: TableCache) -> IntArray:
    """Return the split of each of `pairs`: the latest of all are TEST, and those before them VALID."""
    times = _get_sort_times(pairs)
    if options.test_start is None:
        test_count, validation_base = round(len(times) * options.test_share), len(times)
    else:
        test_count = int(np.sum(times >= options.test_start.timestamp()))
        if not 0 < test_count < len(times):
            first, last = pd.to_datetime(
                pairs["first_timestamp"][lambda times: times != 0].agg(["min", "max"]), unit="s"
            )
            raise InputError(
                f"split.test_start = {options.test_start:%Y-%m-%d %H:%M} leaves no "
                f"{'training' if test_count else 'test'} pair. The interactions are from {first} to {last}."
            )
        validation_base = len(times) - test_count
    validation_count = max(round(validation_base * options.validation_share), 1)
    later_counts = len(times) - 1 - rank_pairs(pairs, np.zeros(len(times), np.int64), times, cache)
    return np.select([later_counts < test_count, later_counts < test_count + validation_count], [TEST, VALID], TRAIN)


def find_cold_pairs(pairs: pd.DataFrame, cold_share: float) -> BoolArray:
    """Return the mask of the `pairs` whose `item_id` is among the `cold_share` of the items with the lowest hashes."""
    items, item_ids = pd.factorize(pairs["item_id"])
    return np.isin(items, np.argsort(hash_ids(item_ids))[: max(round(cold_share * len(item_ids)), 1)])


def _get_sort_times(pairs: pd.DataFrame) -> IntArray:
    """Return each pair's time. A pair without one precedes all others, including those before 1970."""
    times = pairs["first_timestamp"].to_numpy(np.int64)
    return np.where(times == 0, np.iinfo(np.int64).min, times)


def _index_users(pairs: pd.DataFrame) -> tuple[IntArray, IntArray, NDArray[np.float64]]:
    """Return each pair's user index, each user's pair count, and each user's hash as a number from 0 to 1."""
    users, user_ids = pd.factorize(pairs["user_id"])
    return users, np.bincount(users), hash_ids(user_ids.tolist()) / 2.0**64


def _hold_out_last_items(
    pairs: pd.DataFrame,
    users: IntArray,
    draws: NDArray[np.float64],
    expected_validation_counts: NDArray[np.float64],
    expected_test_counts: NDArray[np.float64],
    cache: TableCache,
) -> IntArray:
    """Return the split of each of `pairs`. The other arrays are by user, and every user keeps a training pair."""
    sizes = np.bincount(users)
    # The draws are used from opposite ends, so that a user with one spare pair is rarely selected for both splits.
    validation_counts = _round_counts(expected_validation_counts, 1 - draws, sizes - 1)
    test_counts = _round_counts(expected_test_counts, draws, sizes - 1 - validation_counts)
    later_counts = sizes[users] - 1 - rank_pairs(pairs, users, _get_sort_times(pairs), cache)
    is_held_out = later_counts < (test_counts + validation_counts)[users]
    return np.select([later_counts < test_counts[users], is_held_out], [TEST, VALID], TRAIN)


def _round_counts(expected_counts: NDArray[np.float64], draws: NDArray[np.float64], limits: IntArray) -> IntArray:
    """Round `expected_counts` to at most `limits`. One below 1 is the probability of a 1, which `draws` decide.

    If that selects no user, the eligible one with the lowest draw gets a pair.
    """
    rounded_counts = np.where(expected_counts < 1, draws < expected_counts, np.floor(expected_counts + 0.5))
    counts: IntArray = np.minimum(rounded_counts, limits).astype(np.int64)
    if not counts.any() and (is_eligible := (limits > 0) & (expected_counts > 0)).any():
        counts[np.where(is_eligible, draws, np.inf).argmin()] = 1
    return counts
