"""Append posted feedback to the events of a dataset's files, without the events that the files also list."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from graphstore.events.feedback import FeedbackRow
from graphstore.events.rating_rule import RatingRule
from graphstore.readers.catalogue.given_splits import NO_SPLIT
from graphstore.readers.catalogue.interactions import assign_pair_codes
from graphstore.readers.catalogue.items import Catalogue
from graphstore.readers.catalogue.vocabulary import Kind
from graphstore.readers.diagnostics import SourceLocation
from graphstore.snapshot.types import GUEST_PREFIX, TRAIN

_MAX_TIME_DIFFERENCE = 86_400  # seconds; an export may have only dates, or local times
_PAIR_COLUMNS = ["user_id", "item_id"]


def append_feedback(
    events: pd.DataFrame, rows: Sequence[FeedbackRow], catalogue: Catalogue, rule: RatingRule
) -> pd.DataFrame:
    """Return `events`, the result of `read_events`, followed by `rows` as one more file."""
    if (posted := _build_events(rows, catalogue, rule)).empty:
        return events
    if not events.columns.empty:
        for column in _PAIR_COLUMNS:
            new_ids = pd.Index(posted[column]).difference(events[column].cat.categories)
            events = events.assign(**{column: events[column].cat.add_categories(new_ids)})
        events = _assign_guest_orders(events, posted)
        candidates = events[events["user_id"].isin(posted["user_id"].unique())]
        candidates = candidates.astype(dict.fromkeys(_PAIR_COLUMNS, "str"))
        posted = posted.drop(_find_exported_rows(posted, candidates))
        events = _withdraw_undated_opinions(events, posted, candidates)
        posted = posted.assign(file=posted["file"] + events["file"].to_numpy().max(initial=0) + 1)
        posted = posted.assign(split=TRAIN if (events["split"] != NO_SPLIT).any() else NO_SPLIT)
        events = events.drop(columns="pair")
        posted = pd.concat([events, posted.reindex(columns=events.columns).astype(events.dtypes)], ignore_index=True)
    return assign_pair_codes(posted)


def _build_events(rows: Sequence[FeedbackRow], catalogue: Catalogue, rule: RatingRule) -> pd.DataFrame:
    known_rows = [row for row in rows if row.item_id in catalogue.item_by_alias]
    if skipped_count := len(rows) - len(known_rows):
        example = next(row.item_id for row in rows if row.item_id not in catalogue.item_by_alias)
        SourceLocation().report_note(
            f"{skipped_count:,} posted events name an item that is not in the catalogue, such as {example!r}. "
            "They are skipped until it is added."
        )
    kinds = np.array([Kind[row.resolve_kind(rule).upper()] for row in known_rows], np.int8)
    counts = np.array([rule.compute_weight(row.rating) if rule.scale == "count" else None for row in known_rows], float)
    columns = {
        "user_id": pd.array([row.user_id for row in known_rows], "str"),
        "item_id": pd.array([catalogue.item_by_alias[row.item_id] for row in known_rows], "str"),
        "order_id": pd.array([row.order_id for row in known_rows], "str"),
        "timestamp": np.array([row.timestamp for row in known_rows], np.int64),
        "kind": kinds,
        "units": np.array([row.quantity for row in known_rows], float),
        "is_credit": kinds == Kind.RETURN,
        "opinion": np.array([row.compute_opinion(rule) for row in known_rows], float),
        "count": np.where(counts > 0, counts, np.nan),
    }
    # A cancellation in another file applies to its order line even within the same second.
    posted = pd.DataFrame(columns).assign(split=np.int8(NO_SPLIT), file=(kinds == Kind.CANCEL).astype(np.int16))
    posted.loc[(posted["kind"] == Kind.PURCHASE) & posted["units"].isna(), "units"] = 1
    return posted


def _assign_guest_orders(events: pd.DataFrame, posted: pd.DataFrame) -> pd.DataFrame:
    """Give the posted user to each order that the files list without one."""
    orders = posted[posted["order_id"] != ""].drop_duplicates("order_id")
    user_by_guest = orders["user_id"].set_axis(GUEST_PREFIX + orders["order_id"])
    guest_ids = events["user_id"].cat.categories.intersection(user_by_guest.index)
    if not (is_guest := events["user_id"].isin(guest_ids)).any():
        return events
    return events.assign(
        user_id=events["user_id"].mask(is_guest, events["user_id"][is_guest].astype("str").map(user_by_guest))
    )


def _find_exported_rows(posted: pd.DataFrame, events: pd.DataFrame) -> list[int]:
    """Return the index labels of the `posted` purchases and returns that `events` also list.

    They are matched by order id. Where either side has none, each row matches one row of about the same time.
    """
    posted = posted[posted["kind"].isin([Kind.PURCHASE, Kind.RETURN]) & posted["opinion"].isna()]
    columns = [*_PAIR_COLUMNS, "order_id", "kind", "is_credit", "timestamp"]
    matches = (
        posted[columns]
        .reset_index(names="row")
        .merge(events[columns].reset_index(names="row"), on=_PAIR_COLUMNS, suffixes=("", "_file"))
    )
    is_same_kind = matches["kind"] == matches["kind_file"]
    # An exported order line has its latest status, such as `cancelled`, which replaces the posted purchase.
    is_order_line = (
        (matches["kind"] == Kind.PURCHASE) & (matches["kind_file"] >= Kind.RETURN) & ~matches["is_credit_file"]
    )
    has_order_ids = (matches["order_id"] != "") & (matches["order_id_file"] != "")
    is_same_order = has_order_ids & (matches["order_id"] == matches["order_id_file"]) & (is_same_kind | is_order_line)
    posted_rows, file_rows = set(matches["row"][is_same_order]), set(matches["row_file"][is_same_order])
    differences = (matches["timestamp"] - matches["timestamp_file"]).abs()
    differences = differences[~has_order_ids & is_same_kind & (differences <= _MAX_TIME_DIFFERENCE)]
    for row, file_row in matches.loc[differences.sort_values(kind="stable").index, ["row", "row_file"]].to_numpy():
        if row not in posted_rows and file_row not in file_rows:
            posted_rows.add(row)
            file_rows.add(file_row)
    return sorted(posted_rows)


def _withdraw_undated_opinions(events: pd.DataFrame, posted: pd.DataFrame, candidates: pd.DataFrame) -> pd.DataFrame:
    """Remove the undated opinions on the pairs that have a posted one. An undated dislike would count as the latest."""
    undated = candidates[(candidates["timestamp"] == 0) & candidates["opinion"].notna()]
    rated_pairs = pd.MultiIndex.from_frame(posted.loc[posted["opinion"].notna(), _PAIR_COLUMNS])
    withdrawn_rows = undated.index[pd.MultiIndex.from_frame(undated[_PAIR_COLUMNS]).isin(rated_pairs)]
    return events.assign(opinion=events["opinion"].mask(events.index.isin(withdrawn_rows)))
