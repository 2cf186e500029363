"""Classify the rows of an interaction file by their statuses, flags, quantities and amounts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from graphstore.manifest.source import Source
from graphstore.readers.catalogue.statuses import classify_columns
from graphstore.readers.catalogue.vocabulary import Kind, infer_file_kind
from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.rows.columns import format_ignore_hint, matches_alias
from graphstore.readers.rows.invalid_rows import reject_rows

_MAX_RETURNED_SHARE = 0.8  # above it, `returned` may describe loans
_QUANTITY_COLUMNS = ("quantity", "net_quantity", "returned_quantity", "cancelled_quantity")


class _Quantities(NamedTuple):
    """The values of `_QUANTITY_COLUMNS`, with NaN for an empty cell or an absent column."""

    ordered: np.ndarray
    net: np.ndarray
    returned: np.ndarray
    cancelled: np.ndarray


def classify_rows(source: Source, table: pd.DataFrame, names: Mapping[str, str], is_only_source: bool) -> pd.DataFrame:
    """Return the columns `kind` (a `Kind`), `units`, `is_credit` and `amount` for `table`, with the header `names`.

    `units` is the quantity that a purchase adds or a return removes, and NaN if the file does not give it.
    `is_credit` marks a row that reverses another row, as opposed to a purchase that has the status `returned`.
    `amount` is the row's value in money, and is present only if the file has one.
    """
    file_kind = Kind[source.kind.upper()] if source.kind else infer_file_kind(source.path.name)
    lists_returns = file_kind == Kind.RETURN and not is_only_source
    kinds_by_column = classify_columns(source, table, names, lists_returns)
    kinds = np.maximum.reduce([np.zeros(len(table), np.int8), *kinds_by_column.values()])
    quantities = _Quantities(*(_parse_quantities(source, table, column, names) for column in _QUANTITY_COLUMNS))
    amounts = _parse_amounts(table, "amount", names, quantities.ordered)
    if not source.kind and file_kind >= Kind.DISLIKE:
        has_both_signs = (quantities.ordered > 0).any() and (quantities.ordered < 0).any()
        if has_both_signs or (is_only_source and kinds_by_column):  # the rows tell more than the file name
            file_kind = Kind.UNKNOWN
    if file_kind == Kind.RETURN:  # a rejected or cancelled return leaves its purchase as it is
        kinds = np.where(kinds >= Kind.SKIP, Kind.SKIP, Kind.RETURN).astype(np.int8)
        units = np.abs(np.where(np.isnan(quantities.returned), quantities.ordered, quantities.returned))
        return _build_result(table, kinds, np.where(units > 0, units, np.nan), np.ones(len(table), bool), amounts)

    if is_only_source and "returned" in names and "returned" not in source.columns and not source.kind:
        _reject_loans(source, kinds_by_column["returned"], names["returned"])
    # A review's status, such as `approved`, does not make it a purchase.
    if source.kind or file_kind > Kind.VIEW or (file_kind == Kind.VIEW and "quantity" not in names):
        kinds[kinds <= Kind.PURCHASE] = file_kind
    is_rating_file = file_kind == Kind.UNKNOWN and "rating" in names and "quantity" not in names
    kinds[kinds == Kind.UNKNOWN] = Kind.VIEW if is_rating_file else Kind.PURCHASE
    refunds = np.abs(_parse_amounts(table, "refunded_amount", names, quantities.ordered))
    # Without an amount to compare it with, a refund may be partial, which a status tells better.
    full_refunds = 0 if names.keys().isdisjoint({"amount", "status", "payment_status"}) else amounts
    is_marked_returned = (refunds > 0) & (refunds >= full_refunds) & (kinds == Kind.PURCHASE)
    kinds[is_marked_returned] = Kind.RETURN
    for column in kinds_by_column.keys() & {"returned", "line_status", "return_status"}:
        is_marked_returned |= kinds_by_column[column] == Kind.RETURN
    is_credit = (quantities.ordered < 0) | (quantities.net < 0)
    # A negative amount is a fee or a discount if returns have their own rows, and a debit if most amounts are negative.
    has_return_rows = any(Kind.RETURN in kinds_by_column.get(column, ()) for column in ("event", "type"))
    if not has_return_rows and (amounts < 0).sum() <= (amounts > 0).sum():
        is_credit |= amounts < 0
    units = _apply_quantities(table, kinds, quantities, is_credit, is_marked_returned)
    return _build_result(table, kinds, units, is_credit, amounts)


def _apply_quantities(
    table: pd.DataFrame,
    kinds: np.ndarray,
    quantities: _Quantities,
    is_credit: np.ndarray,
    is_marked_returned: np.ndarray,
) -> np.ndarray:
    """Return the `units` of `classify_rows`, after updating `kinds` and `is_credit` in place by the quantities."""
    ordered, net, returned, cancelled = quantities
    delivered = np.nan_to_num(ordered, nan=1) - np.nan_to_num(cancelled)
    kept = np.where(np.isnan(net), delivered - np.abs(np.nan_to_num(returned)), net)
    has_returned_units = (np.abs(returned) > 0) | (net < delivered)
    kinds[(kinds == Kind.RETURN) & has_returned_units & (kept > 0)] = Kind.PURCHASE  # a partial return
    kinds[is_credit & (kinds < Kind.RETURN)] = Kind.RETURN
    keeps_nothing = (kinds == Kind.PURCHASE) & (kept <= 0)
    kinds[keeps_nothing] = np.where(has_returned_units[keeps_nothing], Kind.RETURN, Kind.SKIP)

    is_return = kinds == Kind.RETURN
    is_credit |= is_return & (not (kinds == Kind.PURCHASE).any())
    units: np.ndarray = np.where(is_return, np.where(np.abs(ordered) > 0, np.abs(ordered), np.nan), kept)
    if "order_id" in table:  # an order line that records its own return adds no units, and so removes none
        is_order_line = (table["order_id"] != "").to_numpy()
        units[is_return & ~is_credit & is_order_line & (has_returned_units | is_marked_returned)] = 0
    return units


def _build_result(
    table: pd.DataFrame, kinds: np.ndarray, units: np.ndarray, is_credit: np.ndarray, amounts: np.ndarray
) -> pd.DataFrame:
    events = pd.DataFrame({"kind": kinds, "units": units, "is_credit": is_credit}, index=table.index)
    return events.assign(amount=amounts) if "amount" in table else events


def _reject_loans(source: Source, kinds: np.ndarray, name: str) -> None:
    if len(kinds) > 1 and (kinds == Kind.RETURN).mean() > _MAX_RETURNED_SHARE:
        SourceLocation(source.path).report_error(
            f"`{name}` marks most rows as returned, so they may be loans. {format_ignore_hint('returned')}. "
            f'Otherwise set columns = {{ returned = "{name}" }}.'
        )


def _parse_quantities(source: Source, table: pd.DataFrame, column: str, names: Mapping[str, str]) -> np.ndarray:
    """Return the numbers in `column`, with NaN for an empty cell or an absent column."""
    if column not in names:
        return np.broadcast_to(np.nan, len(table))
    codes, values = pd.factorize(table[column])
    quantities: np.ndarray = _parse_numbers(values)[codes]
    message = f"`{names[column]}` is {{}}, which is not a number. {format_ignore_hint(column)}"
    reject_rows(source, table[column], (table[column] != "") & ~np.isfinite(quantities), message)
    return quantities


def _parse_amounts(table: pd.DataFrame, column: str, names: Mapping[str, str], quantities: np.ndarray) -> np.ndarray:
    """Return each row's total in `column`, ignoring currencies, with NaN for other text or an absent column."""
    if column not in names:
        return np.broadcast_to(np.nan, len(table))
    codes, values = pd.factorize(table[column])
    amounts: np.ndarray = _parse_numbers(values.str.replace(r"[^\d.,()−-]", "", regex=True))[codes]
    return amounts * np.nan_to_num(quantities, nan=1) if matches_alias(names[column], "{unit_price}") else amounts


def _parse_numbers(texts: pd.Index[str]) -> np.ndarray:
    # Accounting programs write -1 as (1) or 1-. A comma changes no sign, whichever separator it is.
    texts = texts.str.replace(r"^\((.+)\)$|^(.+)-$", r"-\1\2", regex=True).str.replace("−", "-").str.normalize("NFKC")
    texts = texts.str.replace(r"[,'’ ](?=\d{3}\b)|\.(?=\d{3}[.,])", "", regex=True).str.replace(",", ".")
    return np.asarray(pd.to_numeric(pd.Series(texts), errors="coerce"), np.float64)
