"""Combine the events of each user-item pair into one signed weight."""

import numpy as np
import pandas as pd

from graphstore.readers.catalogue.ratings import DISLIKE_WEIGHT
from graphstore.readers.catalogue.vocabulary import Kind

_END_OF_TIME = np.iinfo(np.int64).max


def combine_events(events: pd.DataFrame) -> pd.DataFrame:
    """Return user_id, item_id, weight, timestamp, first_timestamp and split of each pair, indexed by its `pair` code.

    A pair is negative if all of its units were returned. Otherwise its weight is its latest opinion, or else its
    latest count, or else its units and views. Pairs with a weight of 0 are omitted. `timestamp` is the time of its
    latest event, and `first_timestamp` that of its first positive one.
    """
    events = events.reset_index(drop=True)
    pair_codes = events["pair"].to_numpy()
    pair_count = pair_codes.max(initial=-1) + 1
    rows = np.argsort(events["timestamp"].to_numpy(), kind="stable")
    rows = rows[_find_effective_events(events)[rows]]

    # With repeated indices, an assignment keeps the last value.
    latest_rows, weights = np.zeros(pair_count, np.int64), np.zeros(pair_count)
    latest_rows[pair_codes[rows]], weights[pair_codes[rows]] = rows, 1
    units, remaining_units = _sum_units(events, rows, pair_count), _count_remaining_units(events, rows)
    units[remaining_units.index] = remaining_units
    weights = np.where(units > 0, units, weights)
    counts, opinions = events["count"].to_numpy(), events["opinion"].to_numpy()
    count_rows = rows[~np.isnan(counts[rows])]
    weights[pair_codes[count_rows]] = counts[count_rows]
    opinion_rows = _order_opinions(events, rows[~np.isnan(opinions[rows])])
    weights[pair_codes[opinion_rows]] = opinions[opinion_rows]
    weights[remaining_units.index[remaining_units < 1e-9]] = DISLIKE_WEIGHT

    times, first_times = events["timestamp"].to_numpy(), np.zeros(pair_count, np.int64)
    is_dated_positive = (times != 0) & (events["kind"].to_numpy() <= Kind.LIKE) & ~(opinions <= 0)
    reversed_rows = rows[is_dated_positive[rows]][::-1]
    first_times[pair_codes[reversed_rows]] = times[reversed_rows]

    kept_codes = np.flatnonzero(weights)
    pairs = events[["user_id", "item_id", "timestamp", "split"]].iloc[latest_rows[kept_codes]].set_axis(kept_codes)
    pairs.insert(2, "weight", weights[kept_codes])
    return pairs.assign(first_timestamp=first_times[kept_codes])


def _sum_units(events: pd.DataFrame, rows: np.ndarray, pair_count: int) -> np.ndarray:
    """Return each pair's purchased units plus its views among `rows`, as `[pair_count]`.

    An order that is listed again, in another file or with a later status, counts once. So does an event in two files.
    """
    rows = rows[events["kind"].to_numpy()[rows] <= Kind.VIEW]
    pair_codes, units = events["pair"].to_numpy()[rows], events["units"].to_numpy()[rows]
    units, files = np.where(units > 0, units, 1), events["file"].to_numpy()[rows]
    totals, pair_files = np.bincount(pair_codes, units, pair_count).astype(np.float64), np.zeros(pair_count, np.int64)
    pair_files[pair_codes] = files
    may_be_relisted = (files != pair_files[pair_codes]) | (events["order_id"] != "").to_numpy()[rows]
    if not may_be_relisted.any():
        return totals
    is_repeated = ((np.bincount(pair_codes) > 1) & (np.bincount(pair_codes, may_be_relisted) > 0))[pair_codes]
    repeats = events[["pair", "order_id", "timestamp", "file"]].iloc[rows[is_repeated]]
    listings = repeats.assign(units=units[is_repeated]).groupby(list(repeats), as_index=False, sort=False).sum()
    listings["timestamp"] = listings["timestamp"].where(listings["order_id"] == "", 0)
    sums = listings.groupby(["pair", "order_id", "timestamp"], sort=False)["units"].max().groupby("pair").sum()
    totals[sums.index] = sums
    return totals


def _select_pairs_with(events: pd.DataFrame, is_match: pd.Series[bool]) -> pd.DataFrame:
    """Return all events of the pairs that have a row marked by `is_match`."""
    return events[events["pair"].isin(events["pair"][is_match])]


def _find_effective_events(events: pd.DataFrame) -> np.ndarray:
    """Return the mask of the rows that are not skipped, and that belong to no cancelled order line."""
    is_effective = (events["kind"] < Kind.SKIP).to_numpy(copy=True)
    lines = _select_pairs_with(events, events["kind"] == Kind.CANCEL)
    lines = lines[lines["order_id"] != ""]
    # At one time in one file, a second row is a second line of the order, such as another size.
    cancellations = lines.loc[lines["kind"] == Kind.CANCEL, ["pair", "order_id", "file", "timestamp"]]
    matches = lines.reset_index().merge(cancellations, on=["pair", "order_id"], suffixes=("", "_cancelled"))
    is_superseded = (matches["file"] != matches["file_cancelled"]) | (
        matches["timestamp"] < matches["timestamp_cancelled"]
    )
    is_effective[matches["index"][is_superseded]] = False
    return is_effective


def _order_opinions(events: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
    """Reorder `rows`, which are sorted by time, so that each pair's deciding opinion is its last.

    If timestamps do not order the opinions of two files, a dislike wins, and else the higher rating.
    """
    opinions = events[["pair", "file", "timestamp", "opinion"]].iloc[rows]
    if opinions["file"].nunique() < 2:
        return rows
    opinions = opinions.drop_duplicates(["pair", "file"], keep="last")
    is_dislike = opinions["opinion"] < 0
    times = opinions["timestamp"].mask(is_dislike & (opinions["timestamp"] == 0), _END_OF_TIME)
    return np.asarray(opinions.index[np.lexsort((opinions["opinion"], is_dislike, times))])


def _count_remaining_units(events: pd.DataFrame, rows: np.ndarray) -> pd.Series[float]:
    """Return the units left after the last event of each pair that has a return among `rows`, by pair code."""
    kinds = events["kind"].to_numpy()[rows]
    if not (kinds == Kind.RETURN).any():
        return pd.Series(index=rows[:0], dtype="float64")
    ledger = events.iloc[rows[(kinds == Kind.PURCHASE) | (kinds == Kind.RETURN)]]
    ledger = _select_pairs_with(ledger, ledger["kind"] == Kind.RETURN)
    # Overlapping exports repeat an order line, and a refund may be in both the orders and the returns.
    last_files = ledger.groupby(["pair", "order_id", "kind"])["file"].transform("max")
    ledger = ledger[(ledger["order_id"] == "") | (ledger["file"] == last_files)]

    is_return, pair_codes = ledger["kind"] == Kind.RETURN, ledger["pair"]
    largest_purchases = ledger["units"].where(~is_return).groupby(pair_codes).transform("max").fillna(1)
    units = ledger["units"].fillna(largest_purchases)  # a return without a quantity covers a whole purchase
    # Only an undated order with the status `returned` keeps its position among the rows of its file.
    shares_order = ledger.duplicated(["pair", "order_id"], keep=False) & (ledger["order_id"] != "")
    follows_purchase = is_return & (ledger["is_credit"] | (ledger["timestamp"] != 0) | shares_order)
    times = ledger["timestamp"].mask(follows_purchase & (ledger["timestamp"] == 0), _END_OF_TIME)
    order = np.lexsort((follows_purchase, times))
    balances = units.mask(is_return, -units).iloc[order].groupby(pair_codes).cumsum().groupby(pair_codes)
    # The balance never falls below 0, since a return may refer to a purchase from before the export.
    return balances.last() - balances.min().clip(upper=0)
