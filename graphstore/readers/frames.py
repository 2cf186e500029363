"""Convert between iterables of rows and typed DataFrames."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import pandas as pd
import pyarrow as pa

_BATCH_SIZE = 10_000  # rows that exist as Python objects at one time
_ARROW_TYPES = {str: pa.large_string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}

Rows = Iterable[Sequence[Any]]


def build_frame(rows: Rows, types: Mapping[str, type]) -> pd.DataFrame:
    """Build a DataFrame from `rows`. `types` maps each column name, in order, to str, int, float or bool."""
    schema = pa.schema({name: _ARROW_TYPES[python_type] for name, python_type in types.items()})
    row_iterator, batches = iter(rows), []
    while batch := list(islice(row_iterator, _BATCH_SIZE)):
        batches.append(pa.record_batch(list(zip(*batch, strict=True)), schema=schema))
    frame: pd.DataFrame = pa.Table.from_batches(batches, schema).to_pandas()
    return frame


def iter_rows(frame: pd.DataFrame, *columns: str) -> Rows:
    """Iterate over `columns` of `frame` as tuples of Python values."""
    return zip(*(frame[column].tolist() for column in columns), strict=True)


def to_categorical(strings: pd.Series[str]) -> pd.Categorical:
    """Return `strings` with an integer code for each distinct value, on which later operations are much faster."""
    if isinstance(strings.array, pd.Categorical):
        return strings.array
    codes, categories = strings.astype("str").factorize()
    return pd.Categorical.from_codes(codes, pd.Index(categories), validate=False)
