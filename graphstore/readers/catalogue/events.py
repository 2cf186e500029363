"""Read one interaction file as a table of events: purchases, returns, ratings and the like."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from graphstore.manifest.source import Source
from graphstore.readers.catalogue.event_kinds import classify_rows
from graphstore.readers.catalogue.given_splits import parse_splits
from graphstore.readers.catalogue.headers import read_header
from graphstore.readers.catalogue.order_lines import unpack_order_lines
from graphstore.readers.catalogue.ratings import (
    WEIGHT_BY_OPINION,
    Ratings,
    RatingScale,
    compute_weights,
    has_more_than_likes,
    infer_rating_scale,
    parse_ratings,
    pool_split_ratings,
    report_assumption,
)
from graphstore.readers.catalogue.vocabulary import Kind
from graphstore.readers.diagnostics import get_diagnostics
from graphstore.readers.rows.columns import (
    EVENT_COLUMNS,
    infer_columns,
    infer_event_columns,
    is_recbole_header,
    matches_alias,
    normalize_column_name,
)
from graphstore.readers.rows.invalid_rows import get_row_location
from graphstore.readers.rows.row_limit import check_row_count
from graphstore.readers.rows.table import read_table
from graphstore.readers.rows.timestamps import parse_timestamps

_BASE_COLUMNS = ("user_id", "item_id", "rating", "timestamp", "order_id")
_OPT_IN_COLUMNS = ("user_alias", "first_name", "sku", "title", "line_id")  # read only if `Source.columns` lists them
INTERACTION_COLUMNS = (*_BASE_COLUMNS, *_OPT_IN_COLUMNS, *EVENT_COLUMNS, "split")


@dataclass(eq=False)
class EventFile:
    """The rows of one source."""

    source: Source
    # user_id, item_id, order_id, timestamp, split, the columns of `classify_rows`, and any mapped `_OPT_IN_COLUMNS`
    table: pd.DataFrame
    column_names: dict[str, str]  # standard name -> header name, for the columns that the file has
    ratings: Ratings | None

    @property
    def is_order_table(self) -> bool:
        """Return whether the rows describe whole orders: they have order ids, and name no item."""
        item_columns = self.table.columns.intersection(["item_id", "sku", "title"])
        return "order_id" in self.column_names and all((self.table[column] == "").all() for column in item_columns)


def read_event_file(source: Source, is_only_source: bool) -> EventFile:
    """Read `source`, and classify its rows. Ratings are parsed, but have no scale yet."""
    header = read_header(source)
    names = _resolve_column_names(source, header)
    required = _list_required_columns(source, header, names, is_only_source)
    optional = [column for column in names if column not in required]
    mapping = {column: name for column, name in names.items() if column in INTERACTION_COLUMNS}
    if names.keys() - mapping.keys():  # `read_table` reports the unknown key, and lists the known ones
        optional = [column for column in INTERACTION_COLUMNS if column not in required]
    table = read_table(source.model_copy(update={"columns": names}), required, optional, allow_empty=required)
    record_counts = get_diagnostics().record_counts
    record_counts["interactions"] += len(table)
    check_row_count(source.path, record_counts["interactions"], "rows in all interaction files")
    if "item_id" in table and "quantity" in (table := unpack_order_lines(table)):
        names.setdefault("quantity", names["item_id"])
    events = classify_rows(source, table, names, is_only_source)
    if len(skipped_rows := events["kind"][events["kind"] >= Kind.SKIP]):
        get_row_location(source, skipped_rows).report_note(
            f"the row is cancelled, failed or empty. Skipped {len(skipped_rows):,} such rows, of {len(table):,}."
        )
    for column in ("user_id", "item_id", "order_id", *(column for column in _OPT_IN_COLUMNS if column in table)):
        events[column] = table.get(column, "")
    if "first_name" in events:  # `user_id` is the last name
        events["user_id"] = (events.pop("first_name") + " " + events["user_id"]).str.strip()
    events["timestamp"] = parse_timestamps(source, table["timestamp"]) if "timestamp" in table else 0
    events["split"] = parse_splits(source, table)
    ratings = parse_ratings(source, table["rating"], names["rating"]) if "rating" in table else None
    return EventFile(source, events, names, ratings)


def _resolve_column_names(source: Source, header: list[str]) -> dict[str, str]:
    """Map the standard columns to read to their header names. `source.columns` wins, and `""` there omits a column."""
    inferred_names = infer_columns(header)
    # Ids and dates are not guessed, but a column that can turn a like into a dislike has to be found.
    inferred_columns = _BASE_COLUMNS if is_recbole_header(header) else ("rating", "order_id")
    names = {column: inferred_names[column] for column in inferred_columns if column in inferred_names}
    if matches_alias(names.get("order_id", ""), "order", "invoice"):  # may be a position or a flag
        del names["order_id"]
    name_by_alias = {normalize_column_name(name): name.strip() for name in header}
    standard_columns = (*_BASE_COLUMNS, "split")
    names |= {column: name for column in standard_columns if (name := name_by_alias.get(normalize_column_name(column)))}
    names |= infer_event_columns(header, source.columns.get("item_id", ""))
    mapped_names = {normalize_column_name(name) for column, name in source.columns.items() if column != "rating"}
    names = {
        column: name
        for column, name in names.items()
        if normalize_column_name(name) not in mapped_names or normalize_column_name(name) == column.replace("_", "")
    }
    return {column: name for column, name in (names | source.columns).items() if name}


def _list_required_columns(source: Source, header: list[str], names: dict[str, str], is_only_source: bool) -> list[str]:
    if "user_alias" in names and names.keys().isdisjoint({"item_id", "order_id"}) and not is_only_source:
        return ["user_id", "user_alias"]
    if "line_id" in names and "item_id" not in names:
        return ["line_id"]
    has_unmapped_ids = bool(infer_columns(header).keys() & {"user_id", "item_id"} - names.keys())
    if "order_id" in names and ("order_id" in source.columns or not (is_only_source or has_unmapped_ids)):
        return ["order_id"]
    return ["user_id", "item_id"]


def infer_rating_scales(files: list[EventFile]) -> list[RatingScale]:
    """Return the scale of each file's ratings, and record a note for each assumption."""
    scales = []
    all_ratings = pool_split_ratings([file.ratings for file in files], [file.source.split for file in files])
    for file, ratings in zip(files, all_ratings, strict=True):
        scales.append(RatingScale(None))
        if ratings:
            has_other_feedback = any(has_more_than_likes(other.ratings) for other in files if other is not file)
            scales[-1] = infer_rating_scale(file.source, ratings, has_other_feedback)
            report_assumption(file.source, ratings.name, scales[-1])
    return scales


def add_weights(file: EventFile, rating_scale: RatingScale, min_rating: float | None) -> None:
    """Add the columns `opinion` and `count` to `file.table`. They contain weights, or NaN in a row that has none."""
    table = file.table
    opinions = table["kind"].map(WEIGHT_BY_OPINION).to_numpy(np.float64)
    counts = np.full(len(table), np.nan)
    if file.ratings:
        weights = compute_weights(file.source, file.ratings, rating_scale, min_rating).to_numpy()
        if rating_scale.scale == "count":
            counts = np.where(weights > 0, weights, np.nan)
            is_positive_kind = (table["kind"] <= Kind.VIEW).to_numpy()
            table["kind"] = table["kind"].mask(is_positive_kind & (weights == 0), Kind.SKIP)
            table["kind"] = table["kind"].mask(is_positive_kind & (weights < 0), Kind.RETURN)
        else:
            opinions = np.where(np.isnan(weights), opinions, weights)
        if min_rating is not None and min_rating > 1:  # an empty cell among ratings is a rating of 1
            is_empty = np.isnan(weights) & np.isnan(opinions) & file.ratings.numbers.isna().to_numpy()
            table["kind"] = table["kind"].mask(is_empty & (table["kind"] == Kind.VIEW), Kind.SKIP)
    table["opinion"], table["count"] = opinions, counts
