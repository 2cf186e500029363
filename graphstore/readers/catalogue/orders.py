"""Join a shop's order lines with their orders' users, timestamps, statuses and ratings."""

import numpy as np
import pandas as pd

from graphstore.readers.catalogue.events import EventFile
from graphstore.readers.catalogue.given_splits import NO_SPLIT
from graphstore.readers.catalogue.vocabulary import Kind
from graphstore.readers.rows.invalid_rows import get_row_location
from graphstore.snapshot.types import GUEST_PREFIX

_MIN_REFUNDED_SHARE = 0.5  # of an order's value, which discounts and shipping make inexact


def resolve_line_ids(files: list[EventFile]) -> None:
    """Complete in place the files that name order lines by `line_id` and have no item, such as a table of returns."""
    linked_files = [file for file in files if "line_id" in file.column_names]
    if not (line_files := [file for file in linked_files if "item_id" in file.column_names]):
        return
    lines = pd.concat([file.table for file in line_files], join="inner").drop_duplicates("line_id")
    lines = lines[lines["line_id"] != ""].set_index("line_id")
    for file in (file for file in linked_files if file not in line_files):
        for column in lines.columns.intersection(["user_id", "order_id", "item_id", "sku", "title"]):
            file.table[column] = lines[column].reindex(file.table["line_id"], fill_value="").to_numpy()
        file.column_names |= dict.fromkeys(["order_id", "item_id"], file.column_names["line_id"])


def join_orders(line_files: list[EventFile], order_files: list[EventFile]) -> None:
    """Complete the tables of `line_files` in place from `order_files`, whose rows describe whole orders.

    A missing `user_id`, `timestamp` or `split` may also come from another line of the order, as some exports fill only
    the first line, and a file of returns may name only the order. Each guest order becomes a separate user, `order:ID`.
    """
    line_files = [file for file in line_files if (file.table["order_id"] != "").any()]
    if not line_files:
        return
    # A list of refunds or reviews covers only some of the orders, and its dates are not theirs.
    complete_files = [file for file in order_files if _lists_all_orders(file)]
    for file in line_files:
        _drop_lines_without_order(file, complete_files)
        for order_file in order_files:
            _apply_order_events(file.table, order_file, is_complete=_lists_all_orders(order_file))
    missing_values: dict[str, str | int] = {"user_id": "", "timestamp": 0}
    if any((file.table["split"] != NO_SPLIT).any() for file in (*line_files, *order_files)):
        missing_values["split"] = NO_SPLIT
    for file in line_files:
        table = file.table
        other_files = [other for other in (*line_files, *order_files) if other is not file]
        tables = [other.table for other in (*complete_files, file, *other_files)]
        for column, missing_value in missing_values.items():
            is_missing = (table[column] == missing_value) & (table["order_id"] != "")
            for other_table in tables:
                if not is_missing.any():
                    break
                known_rows = other_table.loc[other_table[column] != missing_value, ["order_id", column]]
                known_values = known_rows.drop_duplicates("order_id").set_index("order_id")[column]
                order_values = known_values.reindex(table["order_id"], fill_value=missing_value)
                table[column] = table[column].mask(is_missing, order_values.to_numpy())
                is_missing &= table[column] == missing_value
    for table in (file.table for file in line_files):
        is_guest = (table["user_id"] == "") & (table["order_id"] != "")
        table["user_id"] = table["user_id"].mask(is_guest, GUEST_PREFIX + table["order_id"])


def _lists_all_orders(file: EventFile) -> bool:
    return bool(file.source.skip) or bool(
        (file.table["kind"] == Kind.PURCHASE).any() and "user_id" in file.column_names
    )


def _drop_lines_without_order(file: EventFile, order_files: list[EventFile]) -> None:
    """Drop the lines whose order is in none of `order_files`, unless they name their user and no order was skipped."""
    if not order_files:
        return
    table = file.table
    order_ids = pd.concat([order_file.table["order_id"] for order_file in order_files])
    is_unknown = (_find_indices(order_ids.drop_duplicates(), table["order_id"]) < 0) & (table["order_id"] != "")
    if not any(order_file.source.skip for order_file in order_files):
        is_unknown &= table["user_id"] == ""
    if len(unknown_ids := table["order_id"][is_unknown]):
        get_row_location(file.source, unknown_ids).report_note(
            f"the order {unknown_ids.iloc[0]!r} is not in the orders table. Skipped {len(unknown_ids):,} lines."
        )
        file.table = table[~is_unknown]


def _apply_order_events(lines: pd.DataFrame, order_file: EventFile, is_complete: bool) -> None:
    """Give `lines` the return, cancellation or rating of their order. An order's latest row counts."""
    orders = order_file.table
    orders = orders[(orders["order_id"] != "") & (is_complete | (orders["kind"] != Kind.SKIP))]
    if "amount" in orders and "amount" in lines:  # a small refund does not tell which of the lines was returned
        refunds = orders["amount"].abs().where(orders["is_credit"]).groupby(orders["order_id"]).transform("sum")
        amounts = lines[["order_id", "amount"]].drop_duplicates()  # each line may repeat its order's total
        order_values = orders["order_id"].map(amounts.groupby("order_id")["amount"].sum())
        orders = orders[~(orders["is_credit"] & (refunds > 0) & (refunds < _MIN_REFUNDED_SHARE * order_values))]
    orders = orders.sort_values("timestamp", kind="stable").drop_duplicates("order_id", keep="last")
    indices = _find_indices(orders["order_id"], lines["order_id"])  # -1 selects the appended value
    kinds = np.append(orders["kind"].to_numpy(), np.int8(Kind.UNKNOWN))[indices]
    lines["kind"] = lines["kind"].mask(kinds >= Kind.RETURN, np.maximum(lines["kind"].to_numpy(), kinds))
    opinions = np.append(orders["opinion"].to_numpy(), np.nan)[indices]
    lines["opinion"] = lines["opinion"].mask(lines["opinion"].isna(), opinions)


def _find_indices(distinct_ids: pd.Series[str], ids: pd.Series[str]) -> np.ndarray:
    """Return the position of each of `ids` in `distinct_ids`, or -1."""
    return pd.Index(distinct_ids).get_indexer(pd.Index(ids))
