"""Convert between the caller's ids, which may be integers, and the text ids of a run."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple, Self
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa

from graphstore.errors import InputError
from graphstore.filesystem.arguments import Identifier, convert_id
from graphstore.readers.rows.ids import normalize_id

type Id = Identifier | float | Decimal | UUID
type Ids = Id | Iterable[Any]

_INTEGER_PATTERN = re.compile(r"0|-?[1-9][0-9]*")


class IdType(NamedTuple):
    """The type in which the ids of users, or of items, were given."""

    is_integer: bool = False
    dtype: str = "str"  # the name of a pandas dtype

    @classmethod
    def from_column(cls, column: pa.ChunkedArray, dtype: str | None) -> Self:
        """Return the type of `column`. `dtype` is its pandas dtype, if it had one."""
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            return cls(True, dtype or np.dtype(column.type.to_pandas_dtype()).name)
        if pa.types.is_decimal(column.type) and column.type.scale == 0:  # as database drivers return NUMERIC
            return cls(True, "object")
        is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
        return cls(False, dtype if dtype and is_text else "str")

    @classmethod
    def from_values(cls, values: Sequence[Any]) -> Self:
        """Return the type of the ids `values`, which is text unless all are numbers."""
        return cls(True, "int64") if values and all(isinstance(value, Real) for value in values) else cls()

    def restore_id(self, text_id: str) -> int | str:
        """Return `text_id` as an integer if the ids are integers. A posted id, or a guest's, may still be text."""
        return int(text_id) if self.is_integer and _INTEGER_PATTERN.fullmatch(text_id) else text_id

    def restore_ids(self, text_ids: Sequence[str]) -> pd.Series[Any]:
        """Return `text_ids` with `dtype`, or with the dtype `object` if `dtype` cannot hold one of them."""
        values = list(map(self.restore_id, text_ids))
        if not (self.is_integer and str in map(type, values)):
            with suppress(OverflowError, TypeError, ValueError):
                if (ids := pd.Series(values, dtype=self.dtype)).tolist() == values:  # a float may have rounded one
                    return ids
        return pd.Series(values, dtype=object)

    def select_arrow_type(self, text_ids: Iterable[str]) -> pa.DataType:
        """Return the type of a file's column that can hold all `text_ids`."""
        values = map(self.restore_id, text_ids)
        is_int64 = self.is_integer and all(isinstance(value, int) and -(2**63) <= value < 2**63 for value in values)
        return pa.int64() if is_int64 else pa.string()


def convert_float_ids(column: pa.ChunkedArray, parameter: str, name: str) -> pa.ChunkedArray:
    """Return the floating-point column `name` of the frame `parameter` as integers, with null for NaN."""
    values = column.to_numpy()
    if len(invalid_rows := np.flatnonzero(~(np.isnan(values) | _is_exact_integer(values)))):
        raise InputError(
            f"{parameter}, row {invalid_rows[0]}: `{name}` is {values[invalid_rows[0]]}, which is not an exact "
            "integer. Pass ids as integers or as text."
        )
    return pa.chunked_array([pa.array(values, from_pandas=True).cast(pa.int64())])


def _is_exact_integer(values: Any) -> Any:
    """Return whether each float is a whole number that no other integer rounds to."""
    return (np.floor(values) == values) & (np.spacing(np.abs(values)) <= 1)


def encode_id(value: object, parameter: str) -> str:
    """Return the text under which a run stores the id `value`. A float is accepted if it is an exact integer."""
    value = value.as_py() if isinstance(value, pa.Scalar) else value
    if isinstance(value, float | np.floating) and _is_exact_integer(value):
        value = int(value)
    return normalize_id(str(value) if isinstance(value, UUID | Decimal) else convert_id(value, parameter))


def list_values(values: object) -> list[Any]:
    """Return the elements of an argument that is one id or an iterable of ids. None has no elements."""
    if isinstance(values, str | bytes | Mapping | pd.DataFrame | Real) or not isinstance(values, Iterable):
        return [] if values is None else [values]
    return [value.as_py() if isinstance(value, pa.Scalar) else value for value in values]


def encode_ids(values: object, parameter: str) -> dict[str, Any]:
    """Return the distinct ids of `values` in order, each under the result of `encode_id`."""
    return {encode_id(value, f"{parameter}[{index}]"): value for index, value in enumerate(list_values(values))}
