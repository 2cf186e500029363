"""Choose the method that splits a dataset's interactions, and record each pair's split as its `fold`."""

import numpy as np
import pandas as pd

from graphstore.errors import InputError
from graphstore.manifest import SplitOptions
from graphstore.readers.catalogue.given_splits import NO_SPLIT, resolve_given_splits
from graphstore.readers.catalogue.interactions import build_pairs
from graphstore.readers.catalogue.pairs import combine_events
from graphstore.readers.diagnostics import SourceLocation, get_diagnostics
from graphstore.schema.split_records import (
    COLD_COUNT_NAME,
    FOLD_BY_SPLIT,
    GIVEN_TEST_COUNT_NAME,
    GIVEN_VALIDATION_COUNT_NAME,
    METHOD_COUNT_PREFIX,
)
from graphstore.schema.table_cache import NO_CACHE, TableCache
from graphstore.snapshot import IntArray
from graphstore.snapshot.types import NO_FOLD, TEST, TRAIN, VALID
from graphstore.splitting.folds import assign_folds
from graphstore.splitting.holdout import (
    find_cold_pairs,
    split_by_global_time,
    split_by_last_items,
    split_leaving_one_out,
)

_MIN_DATED_SHARE = 0.5  # of the positive pairs, for their timestamps to select the default method
_END_OF_TIME = np.iinfo(np.int64).max


def split_interactions(events: pd.DataFrame, options: SplitOptions, cache: TableCache = NO_CACHE) -> pd.DataFrame:
    """Combine `events`, the result of `read_events`, into pairs: user_id, item_id, weight, timestamp and fold."""
    if events.columns.empty:  # there is no source
        return pd.DataFrame(columns=["user_id", "item_id", "weight", "timestamp", "fold"], dtype="str")
    events, method = _apply_given_splits(events, options.base_method)
    pairs = build_pairs(events, options).assign(fold=NO_FOLD)
    is_positive = pairs["weight"].to_numpy() > 0
    if is_positive.any():
        positive_pairs = pairs[is_positive]
        method = _select_method(positive_pairs, method)
        if method == "folds":
            pairs.loc[is_positive, "fold"] = assign_folds(positive_pairs, cache)
        else:
            split, cutoffs = _apply_method(positive_pairs, method, options, cache)
            pairs.loc[is_positive, "fold"] = np.take(FOLD_BY_SPLIT, split)
            _remove_later_events(pairs, events, cutoffs)
        if options.cold_item_share:
            is_cold = find_cold_pairs(positive_pairs, options.cold_item_share)
            pairs.loc[positive_pairs.index[is_cold], "fold"] = FOLD_BY_SPLIT[TEST]
            get_diagnostics().counts[COLD_COUNT_NAME] = positive_pairs["item_id"][is_cold].nunique()
    return pairs[["user_id", "item_id", "weight", "timestamp", "fold"]]


def _apply_given_splits(events: pd.DataFrame, method: str | None) -> tuple[pd.DataFrame, str | None]:
    """Return the events to combine, and "given" in place of `method` if the splits that the rows name are used."""
    if (events["split"] == NO_SPLIT).all():
        if method == "given":
            raise InputError('split.method is "given", but no source of interactions has a `split` or such a column.')
    elif method not in (None, "given"):
        SourceLocation().report_note(f'The `[split]` table selects "{method}", so the given splits are not used.')
    else:
        resolved_events = resolve_given_splits(events)
        if method or TEST in resolved_events["split"].to_numpy() or TEST not in events["split"].to_numpy():
            return resolved_events, "given"
        SourceLocation().report_note("Every test pair is also in an earlier split, so the given splits are not used.")
    return events, method


def _select_method(pairs: pd.DataFrame, method: str | None) -> str:
    """Return `method`, or else the default for the positive `pairs`. Record it in the diagnostic counts."""
    times = pairs["first_timestamp"][pairs["first_timestamp"] != 0]
    has_order = times.min() < times.max()
    if method == "time" and not has_order:
        raise InputError(
            "A split by a global time needs interactions with different timestamps. Map the column: columns = "
            '{ timestamp = "its name" }.'
        )
    method = method or ("last" if has_order and len(times) >= _MIN_DATED_SHARE * len(pairs) else "folds")
    if method not in ("folds", "given") and (undated_count := len(pairs) - len(times) * has_order):
        SourceLocation().report_note(
            f"{undated_count:,} of {len(pairs):,} interactions have no timestamp that orders them. "
            "They count as the oldest, in the order of a hash."
        )
    get_diagnostics().counts[METHOD_COUNT_PREFIX + method] = len(pairs)
    return method


def _apply_method(
    pairs: pd.DataFrame, method: str, options: SplitOptions, cache: TableCache
) -> tuple[IntArray, pd.Series[int]]:
    """Return the split of each of the positive `pairs`, and the result of `_find_cutoffs`."""
    if method == "time":
        split = split_by_global_time(pairs, options, cache)
        return split, _find_cutoffs(pairs, split, np.zeros(len(pairs), np.int64))
    if method == "given":
        return _complete_given_splits(pairs, options.validation_share, cache)
    if method == "last":
        split = split_by_last_items(pairs, options.validation_share, options.test_share, cache)
    else:
        split = split_leaving_one_out(pairs, cache)
    return split, _find_cutoffs(pairs, split, pd.factorize(pairs["user_id"])[0])


def _complete_given_splits(
    pairs: pd.DataFrame, validation_share: float, cache: TableCache
) -> tuple[IntArray, pd.Series[int]]:
    """Return the given splits and the cutoffs. Without a validation split, one is taken from the training pairs."""
    split, counts = pairs["split"].to_numpy(np.int64, copy=True), get_diagnostics().counts
    if TRAIN not in split:
        split[split == VALID] = TRAIN
    for name, given_split in ((GIVEN_VALIDATION_COUNT_NAME, VALID), (GIVEN_TEST_COUNT_NAME, TEST)):
        if given_split in split:
            counts[name] = int(np.sum(split == given_split))
    if VALID in split or TRAIN not in split:
        return split, pairs["timestamp"][:0]
    training_pairs = pairs[split == TRAIN]
    split[split == TRAIN] = carved_split = split_by_last_items(training_pairs, validation_share, 0, cache)
    return split, _find_cutoffs(training_pairs, carved_split, pd.factorize(training_pairs["user_id"])[0])


def _find_cutoffs(pairs: pd.DataFrame, split: IntArray, groups: IntArray) -> pd.Series[int]:
    """Return the time at which a later split of a pair's group begins, for the pairs that have an event since then."""
    first_times = pairs["first_timestamp"].to_numpy()
    cutoffs = np.full((groups.max() + 1, TEST + 1), _END_OF_TIME)  # by group and split
    for earlier_split in (TRAIN, VALID):
        is_later = (split > earlier_split) & (first_times != 0)
        np.minimum.at(cutoffs[:, earlier_split], groups[is_later], first_times[is_later])
    cutoff_times: IntArray = np.maximum(cutoffs[groups, split], first_times + 1)
    pair_cutoffs = pd.Series(cutoff_times, pairs.index)
    return pair_cutoffs[pairs["timestamp"] >= pair_cutoffs]


def _remove_later_events(pairs: pd.DataFrame, events: pd.DataFrame, cutoffs: pd.Series[int]) -> None:
    """Recompute in place the weight and timestamp of the `pairs` in `cutoffs`, from their events before that time."""
    if cutoffs.empty:
        return
    events = events[np.isin(events["pair"], cutoffs.index, kind="table")]
    earlier_pairs = combine_events(events[events["timestamp"] < events["pair"].map(cutoffs)])
    earlier_pairs = earlier_pairs[earlier_pairs["weight"] > 0]
    # A pair that was negative at its cutoff keeps only its first event.
    pairs.loc[cutoffs.index, "weight"] = earlier_pairs["weight"].reindex(cutoffs.index, fill_value=1.0)
    first_times = pairs["first_timestamp"][cutoffs.index]
    first_times.update(earlier_pairs["timestamp"])
    pairs.loc[cutoffs.index, "timestamp"] = first_times
