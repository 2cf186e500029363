"""Read a dataset's interaction files into one table of events, and reduce it to user-item pairs."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from graphstore.errors import InputError
from graphstore.manifest import SplitOptions
from graphstore.manifest.source import Source
from graphstore.readers.catalogue.customers import unify_user_ids
from graphstore.readers.catalogue.events import INTERACTION_COLUMNS as INTERACTION_COLUMNS
from graphstore.readers.catalogue.events import EventFile, add_weights, infer_rating_scales, read_event_file
from graphstore.readers.catalogue.items import Catalogue
from graphstore.readers.catalogue.orders import join_orders, resolve_line_ids
from graphstore.readers.catalogue.pairs import combine_events
from graphstore.readers.diagnostics import SourceLocation, capture_file_errors
from graphstore.readers.frames import to_categorical
from graphstore.readers.rows.columns import matches_alias
from graphstore.readers.rows.invalid_rows import get_row_location, skip_or_reject_rows
from graphstore.schema.sorting import argsort_rows
from graphstore.snapshot.types import GUEST_PREFIX

_MIN_MISMATCHED_ROWS = 10  # a shorter file beside others may name only deleted items


def read_events(sources: Iterable[Source], catalogue: Catalogue, min_rating: float | None) -> pd.DataFrame:
    """Return the rows of all `sources`, with the index of each row's `file` and a code for its user-item `pair`."""
    files = _read_files(list(sources), min_rating)
    unify_user_ids(files)
    resolve_line_ids(files)
    # A shop's database stores customers, orders and order lines in separate tables.
    order_files = [file for file in files if file.is_order_table]
    line_files = [file for file in files if "item_id" in file.column_names and file not in order_files]
    join_orders(line_files, order_files)
    tables = []
    for index, file in enumerate(line_files or files):
        with capture_file_errors(file.source.path):
            tables.append(_filter_known_ids(file, catalogue, len(line_files) <= 1).assign(file=np.int16(index)))
    if not tables:
        return pd.DataFrame()
    return assign_pair_codes(pd.concat(tables, join="inner", ignore_index=True))


def assign_pair_codes(events: pd.DataFrame) -> pd.DataFrame:
    """Return `events` with categorical ids, and with the column `pair`, which numbers the user-item pairs from 0."""
    users, items = to_categorical(events["user_id"]), to_categorical(events["item_id"])
    pair_ids = users.codes.astype(np.int64) * len(items.categories) + items.codes
    order, pair_codes = argsort_rows(pair_ids), np.empty(len(events), np.int64)
    pair_codes[order] = np.cumsum(np.diff(pair_ids[order], prepend=-1) > 0) - 1
    return events.assign(user_id=users, item_id=items, pair=pair_codes)


def build_pairs(events: pd.DataFrame, split: SplitOptions) -> pd.DataFrame:
    """Return the result of `combine_events`, with the positive pairs reduced to the `split.core`-core.

    The weight is below 0 for a dislike or a return.
    """
    pairs = _filter_pairs(combine_events(events), split.core)
    if not (pairs["weight"] > 0).any():
        _report_no_positive_pairs(pairs, split)
    return pairs


def _read_files(sources: list[Source], min_rating: float | None) -> list[EventFile]:
    files = []
    for source in sources:
        with capture_file_errors(source.path):
            files.append(read_event_file(source, is_only_source=len(sources) == 1))
    for file, rating_scale in zip(files, infer_rating_scales(files), strict=True):
        add_weights(file, rating_scale, min_rating)
    return files


def _filter_known_ids(file: EventFile, catalogue: Catalogue, is_only_file: bool) -> pd.DataFrame:
    """Return the rows that have a catalogue item and a non-empty user id."""
    source, table = file.source, catalogue.fill_item_ids(file.table)
    has_skus = matches_alias(file.column_names.get("item_id", ""), "{sku}")
    if source.unknown_items == "error" and ("order_id" in file.column_names or has_skus):
        is_product = (table["item_id"] != "") | ((table["order_id"] == "") & (not has_skus))
        if len(other_lines := table["item_id"][~is_product]):
            get_row_location(source, other_lines).report_note(
                f"the line has no item, like a fee or a custom item. Skipped {len(other_lines):,} such lines."
            )
        table = table[is_product]
    if matches_alias(file.column_names.get("user_id", ""), "customer*", "{email}"):  # a guest has an empty cell
        source = source.model_copy(update={"unknown_users": "skip"})
    table = catalogue.filter_known_items(source, table)
    user_ids = table["user_id"]
    table = table[skip_or_reject_rows(source, "unknown_users", user_ids, user_ids == "", "`user_id` is empty")]
    if table.empty and (is_only_file or len(file.table) >= _MIN_MISMATCHED_ROWS):
        raise InputError(f"{source.path}: contains no interactions with catalogue items.")
    return table


def _filter_pairs(pairs: pd.DataFrame, min_count: int) -> pd.DataFrame:
    """Return the `min_count`-core of the positive pairs, and the negative pairs among its users and items."""
    is_positive = pairs["weight"].to_numpy() > 0
    if not min_count:  # a guest cannot be served, so a guest's negative pair has no use
        return pairs[~pairs["user_id"].str.startswith(GUEST_PREFIX) | (pairs["weight"] > 0)]
    users, items = (pd.factorize(pairs[column])[0] for column in ("user_id", "item_id"))
    rows = np.arange(len(pairs))
    while True:
        user_counts, item_counts = (np.bincount(codes, is_positive)[codes] for codes in (users, items))
        if (mask := (user_counts >= min_count) & (item_counts >= min_count)).all():
            return pairs.iloc[rows]
        rows, users, items, is_positive = rows[mask], users[mask], items[mask], is_positive[mask]


def _report_no_positive_pairs(pairs: pd.DataFrame, split: SplitOptions) -> None:
    if split.min_rating is not None or split.core:
        raise InputError(
            f"No interaction is left with split.min_rating={split.min_rating} and split.core={split.core}. Lower them."
        )
    message = (
        "No interaction is positive: each is a dislike, a return or a cancelled order. "
        "If that is wrong, set `rating_scale`, `statuses` or `kind` on its source."
    )
    if pairs.empty:
        raise InputError(message)
    SourceLocation().report_note(message)  # beside dialogues, negative pairs alone are useful
