"""Classify the cells of an interaction file's status and flag columns."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from graphstore.manifest.source import Source
from graphstore.readers.catalogue.vocabulary import (
    Kind,
    get_status_kinds,
    get_words,
    has_file_name_word,
    match_status_pattern,
    normalize_word,
)
from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.rows.columns import format_ignore_hint, matches_alias, normalize_column_name
from graphstore.readers.rows.invalid_rows import reject_rows

STATUS_COLUMNS = ("status", "payment_status", "line_status", "return_status", "event", "type")
# These names have other uses, so an inferred column counts only if a value is negative or all are known.
_GENERIC_COLUMNS = ("event", "type")
_KIND_BY_FLAG_COLUMN = {"returned": Kind.RETURN, "cancelled": Kind.CANCEL, "disliked": Kind.DISLIKE}
_ORDER_LEVEL_COLUMNS = ("status", "payment_status", "cancelled")  # some exports fill them only in an order's first line


def classify_columns(
    source: Source, table: pd.DataFrame, names: Mapping[str, str], lists_returns: bool
) -> dict[str, np.ndarray]:
    """Return the `Kind` that each cell gives its row, for each status or flag column in `names`."""
    kinds_by_column = {}
    for column in filter(names.__contains__, (*STATUS_COLUMNS, *_KIND_BY_FLAG_COLUMN)):
        cells = table[column]
        codes, values = pd.factorize(cells)
        if flag_kind := _KIND_BY_FLAG_COLUMN.get(column):
            false_words = get_words("false")
            words = (re.sub(r"^[$€£0]+$", "", normalize_word(value)) for value in values)  # `$0.00`, `0000-00-00`
            value_kinds = [Kind.UNKNOWN if word in false_words else flag_kind for word in words]
        else:
            value_kinds = _classify_statuses(source, cells.drop_duplicates(), column, names, lists_returns)
        kinds: np.ndarray = np.array(value_kinds, np.int8)[codes]
        if column in _ORDER_LEVEL_COLUMNS and "order_id" in table and "" in values:
            first_kinds = pd.Series(kinds).groupby(table["order_id"].array).transform("first").to_numpy()
            kinds = np.where((cells == "") & (table["order_id"] != ""), first_kinds, kinds)
        kinds_by_column[column] = kinds
    return kinds_by_column


def _classify_statuses(
    source: Source, statuses: pd.Series[str], column: str, names: Mapping[str, str], lists_returns: bool
) -> list[Kind]:
    """Return the kind of each of `statuses`, the distinct cells of `column`, and report the unknown ones."""
    name, words = names[column], [normalize_word(status) for status in statuses]
    explicit_kinds = {normalize_word(status): Kind[kind.upper()] for status, kind in source.statuses.items()}
    kind_by_word = {"": Kind.UNKNOWN} | get_status_kinds(words) | explicit_kinds
    if column in _GENERIC_COLUMNS and column not in source.columns:
        listed_kinds = [kind_by_word.get(word, Kind.UNKNOWN) for word in words if word]
        if max(listed_kinds, default=Kind.UNKNOWN) < Kind.DISLIKE and not all(listed_kinds):
            return [Kind.UNKNOWN] * len(words)
    if normalize_column_name(name) in map(normalize_column_name, source.skip):  # `skip` lists the unwanted statuses
        explicit_kinds.setdefault("*", Kind.PURCHASE)
    context = "returns_file" if lists_returns else column if column == "return_status" else normalize_word(name)

    def classify_status(status: str, word: str) -> Kind | None:
        if not word:
            return explicit_kinds.get(word, Kind.UNKNOWN)
        return (
            explicit_kinds.get(word)
            or match_status_pattern(status, context)
            or kind_by_word.get(word)
            or match_status_pattern(status, "any")
            or explicit_kinds.get("*", Kind.RETURN if lists_returns else None)
        )

    kinds = list(map(classify_status, statuses, words, strict=True))
    is_unknown = pd.Series([kind is None for kind in kinds], statuses.index, bool)
    is_unrelated = len(kinds) == 1 or not (any(kinds) or _describes_orders(source, names))
    if is_unknown.any() and is_unrelated and column not in source.columns:
        SourceLocation(source.path).report_note(
            f"`{name}` is ignored, as none of its values is a known status. To use it, set `statuses` on this source."
        )
    else:
        reject_rows(
            source,
            statuses,
            is_unknown,
            f'`{name}` has the unknown value {{}}. Set statuses = {{ {{}} = "purchase" }} on this source, or use '
            f'"view", "like", "dislike", "return" or "skip" as its meaning. {format_ignore_hint(column)}',
        )
    return [kind or Kind.UNKNOWN for kind in kinds]


def _describes_orders(source: Source, names: Mapping[str, str]) -> bool:
    return (
        not names.keys().isdisjoint({"order_id", "quantity", "amount"})
        or has_file_name_word(source.path.name, "orders")
        or any(matches_alias(name, "order*", "payment*") for name in names.values())
    )
