"""Report the invalid rows of a table. The table's index contains each row's line or record number."""

from typing import Any, Literal

import pandas as pd

from graphstore.manifest.source import Source
from graphstore.readers.diagnostics import SourceLocation, get_diagnostics

_MAX_REPORTED_ROWS = 1000  # per file and kind of error


def get_row_location(source: Source, rows: pd.Series[Any], row_index: int = 0) -> SourceLocation:
    """Return the file location of the row at position `row_index` of `rows`."""
    return SourceLocation(source.path, int(rows.index[row_index]), str(rows.index.name))


def reject_rows(
    source: Source, values: pd.Series[str], is_invalid: pd.Series[bool], message_template: str
) -> pd.Series[bool]:
    """Report an error for the rows marked by `is_invalid`, and return the mask of valid rows.

    `{}` in `message_template` is replaced with the row's entry in `values`.
    """
    reported_values = values[is_invalid].head(_MAX_REPORTED_ROWS if get_diagnostics().continue_on_error else 1)
    invalid_count = is_invalid.sum()
    for index, value in enumerate(reported_values):
        is_truncated_here = index + 1 == len(reported_values) < invalid_count
        suffix = f" ({invalid_count - index - 1:,} more rows have this error)" if is_truncated_here else ""
        location = get_row_location(source, reported_values, index)
        location.report_error(f"{message_template.replace('{}', repr(value))}{suffix}.")
    return ~is_invalid


def skip_or_reject_rows(
    source: Source,
    option: Literal["unknown_items", "unknown_users"],
    values: pd.Series[str],
    is_invalid: pd.Series[bool],
    message_template: str,
) -> pd.Series[bool]:
    """Call `reject_rows`, or report only a note if `option` of `source` is "skip". Return the mask of valid rows."""
    if getattr(source, option) == "error":
        return reject_rows(
            source, values, is_invalid, f'{message_template}; fix the row, or set {option} = "skip" on this source'
        )
    if len(skipped_values := values[is_invalid]):
        message = message_template.replace("{}", repr(skipped_values.iloc[0]))
        get_row_location(source, skipped_values).report_note(
            f"{message}. Skipped {len(skipped_values):,} such rows, of {len(values):,}."
        )
    return ~is_invalid
