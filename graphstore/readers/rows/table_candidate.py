"""The type that the reader of every table format returns."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import pandas as pd

from graphstore.readers.frames import Rows, build_frame

ELEMENT_TERMINATOR = "\x1f"  # follows each element of a JSON or Parquet list in a cell

FieldReader = Callable[[Sequence[str], Callable[[str], bool]], tuple[pd.DataFrame, pd.DataFrame]]


class TableCandidate(NamedTuple):
    """One interpretation of a file as a table. A CSV file has several, as its delimiter and header line are unknown."""

    column_names: list[str]
    # Takes normalized column names and returns a `build_text_frame` result, in which a missing column is empty.
    read_columns: Callable[[Sequence[str]], pd.DataFrame]
    # For records, whose fields `column_names` only samples. Also takes a test of a field's name, and also returns the
    # same rows of each field that passes it, as `format_attribute` writes them.
    read_with_fields: FieldReader | None = None


def build_text_frame(rows: Rows, column_count: int, unit: str) -> pd.DataFrame:
    """Build a DataFrame from `rows`, each of which has `column_count` strings followed by its number in the file.

    The numbers become the index, which is named `unit`: "line" or "record".
    """
    return build_frame(rows, dict.fromkeys(map(str, range(column_count)), str) | {unit: int}).set_index(unit)
