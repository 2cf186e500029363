"""Row hashes, and table digests that do not depend on row order."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from graphstore.schema import ITEM_CATALOGUE_PROPERTIES

_SUFFIX_SEPARATOR = "+"


def hash_rows(frame: pd.DataFrame) -> pd.Series[int]:
    """Return a 64-bit hash of each row of `frame`, ignoring the index."""
    return pd.util.hash_pandas_object(pd.DataFrame({name: _encode_column(frame[name]) for name in frame}), index=False)


def _encode_column(column: pd.Series[Any]) -> NDArray[Any]:
    """Return `column` with strings replaced by their hashes.

    Given a string column, `hash_pandas_object` would create a Python string per cell and ignore text after a NUL.
    """
    if not (isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.is_string_dtype(column)):
        return column.to_numpy()
    codes, unique_strings = column.factorize()
    hashes: NDArray[np.uint64] = pd.util.hash_array(np.asarray(unique_strings, object), categorize=False)
    return hashes.take(codes)


def compute_table_digests(tables: Mapping[Any, pd.DataFrame]) -> dict[str, str]:
    """Return the sum of each table's row hashes in hexadecimal, keyed by the name of its label or edge."""
    return {str(name): (_digest_items if name == "Item" else _digest_rows)(frame) for name, frame in tables.items()}


def _digest_rows(frame: pd.DataFrame) -> str:
    return f"{hash_rows(frame).to_numpy(np.uint64).sum():x}"


def _digest_items(frame: pd.DataFrame) -> str:
    """Return the digest that store format 2 has, with a suffix for the attributes and SKUs if there are any."""
    columns = list(ITEM_CATALOGUE_PROPERTIES)
    suffix = _SUFFIX_SEPARATOR + _digest_rows(frame[["key", *columns]]) if (frame[columns] != "").any(axis=None) else ""
    return _digest_rows(frame.drop(columns=columns)) + suffix


def strip_catalogue_digest(digest: str) -> str:
    """Return the part of a table's `digest` that does not depend on the items' attributes and SKUs."""
    return digest.partition(_SUFFIX_SEPARATOR)[0]
