"""Read a table's attributes: the columns that have no standard name, such as `price`."""

from collections import Counter
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

import pandas as pd

from graphstore.manifest.source import Source
from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.rows.cells import ID_NULL_MARKERS, normalize_lists
from graphstore.readers.rows.columns import is_token_sequence, normalize_column_name, strip_recbole_type
from graphstore.readers.rows.table_candidate import TableCandidate
from graphstore.text.attributes import format_attribute, format_attribute_name

ATTRIBUTE_PREFIX = "attribute:"  # separates the attributes from the standard columns in a frame
_NULL_MARKERS = frozenset((*ID_NULL_MARKERS, "NaN", "nan", "NaT", "<NA>", "null"))  # `None` and `NA` may be values
_MAX_MEAN_LENGTH = 500  # characters. Longer cells are prose or embeddings, which every serving process would load.


def read_with_attributes(
    source: Source, candidate: TableCandidate, columns: Sequence[str], omitted_columns: Collection[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the result of `candidate.read_columns(columns)`, and the same rows of the attributes.

    These are the columns that `source.attributes` selects, except `omitted_columns`. Both parameters have normalized
    names. The attributes have the names and the text of `graphstore.text.attributes`.
    """
    patterns = source.attributes or ()

    def is_selected(header_name: str) -> bool:
        name = _format_name(header_name)
        is_omitted = not name or name.startswith("unnamed_") or normalize_column_name(header_name) in omitted_columns
        return not is_omitted and _matches_patterns(name, patterns)

    if candidate.read_with_fields:
        cells, other_cells = candidate.read_with_fields(columns, is_selected)
    else:
        header_names = _list_unique_names(source, list(filter(is_selected, candidate.column_names)))
        cells = candidate.read_columns([*columns, *map(normalize_column_name, header_names)])
        cells, other_cells = cells.iloc[:, : len(columns)], cells.iloc[:, len(columns) :].set_axis(header_names, axis=1)
    attributes = {}
    for header_name, column in other_cells.items():
        name = _format_name(str(header_name))
        if column.str.len().sum() > _MAX_MEAN_LENGTH * (column != "").sum() and name not in patterns:
            SourceLocation(source.path).report_note(
                f"`{name}` cannot be filtered on, because its cells average over {_MAX_MEAN_LENGTH} characters. "
                f'To keep it, set attributes = ["*", "{name}"] on this source.'
            )
            continue
        while ATTRIBUTE_PREFIX + name in attributes:  # as with `Price` and `Price ($)`
            name += "_2"
        attributes[ATTRIBUTE_PREFIX + name] = _normalize_cells(column, is_token_sequence(str(header_name))).array
    return cells, pd.DataFrame(attributes, cells.index)


def list_attribute_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns of `table` that are attributes."""
    return [column for column in table.columns if column.startswith(ATTRIBUTE_PREFIX)]


def _format_name(header_name: str) -> str:
    return format_attribute_name(strip_recbole_type(header_name))


def _matches_patterns(name: str, patterns: Sequence[str]) -> bool:
    """Return whether `name` matches one of `patterns`, and none that starts with `!`."""
    matches = [
        pattern
        for pattern in map(str.strip, patterns)
        if fnmatchcase(name, "*".join(map(format_attribute_name, pattern.split("*"))))
    ]
    return bool(matches) and not any(pattern.startswith("!") for pattern in matches)


def _list_unique_names(source: Source, header_names: list[str]) -> list[str]:
    """Return the `header_names` that occur once, and report a note for the others."""
    counts = Counter(map(normalize_column_name, header_names))
    if duplicate_name := next((name for name in header_names if counts[normalize_column_name(name)] > 1), None):
        SourceLocation(source.path).report_note(f"`{duplicate_name}` cannot be filtered on, because it occurs twice.")
    return [name for name in header_names if counts[normalize_column_name(name)] == 1]


def _normalize_cells(cells: pd.Series[str], is_space_separated: bool) -> pd.Series[str]:
    codes, distinct_cells = cells.factorize()
    texts = pd.Series(
        ["" if text in _NULL_MARKERS else text for text in map(format_attribute, distinct_cells.tolist())], dtype="str"
    )
    return (normalize_lists(texts, is_space_separated) if is_space_separated else texts).take(codes)
