"""Convert the frames of any library to Arrow tables, without modifying them."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, Self

import pandas as pd
import pyarrow as pa

from graphstore.errors import InputError
from graphstore.filesystem.arguments import make_type_error

INDEX_COLUMN = "__index__"  # holds a pandas index that has no name
_EXPECTED_FRAME = "a DataFrame, an object with __arrow_c_stream__, a dict of columns or a list of records"


class EmptyFrameError(InputError):
    """A frame has no rows."""


class ArrowStream(Protocol):
    """A table that implements the Arrow C stream interface, as those of pandas, Polars, PyArrow and DuckDB do."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


type Frame = pd.DataFrame | ArrowStream | Mapping[str, Any] | Sequence[Mapping[str, Any]]


class FrameTable(NamedTuple):
    """A frame as an Arrow table."""

    table: pa.Table
    dtypes: dict[str, str]  # column name -> name of its pandas dtype, if the frame is a pandas DataFrame

    @classmethod
    def from_frame(cls, frame: object, parameter: str, *, keep_index: bool = False) -> Self:
        """Convert `frame`, the argument `parameter`. The named levels of a pandas index become columns.

        With `keep_index`, an index that has no name and is not 0, 1, 2 and so on becomes `INDEX_COLUMN`.
        """
        if isinstance(frame, pd.DataFrame):
            columns = _list_pandas_columns(frame, keep_index)
        elif hasattr(frame, "__arrow_c_stream__") or hasattr(frame, "__arrow_c_array__"):
            try:
                table = pa.table(frame)
            except pa.ArrowException, TypeError:  # such as a Series, which is a stream of values
                raise make_type_error(parameter, _EXPECTED_FRAME, frame) from None
            columns = list(zip(table.column_names, table.columns, strict=True))
        elif isinstance(frame, Mapping):
            columns = list(frame.items())
        elif is_record_list(frame):
            assert isinstance(frame, Sequence)
            keys = dict.fromkeys(key for record in frame for key in record)
            columns = [(key, [record.get(key) for record in frame]) for key in keys]
        else:
            raise make_type_error(parameter, _EXPECTED_FRAME, frame)
        names = [str(name).strip() for name, _ in columns]
        if duplicate_names := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"{parameter} has more than one column named {duplicate_names[0]!r}.")
        values_by_name = dict(zip(names, (values for _, values in columns), strict=True))
        arrays = {name: _convert_column(values, f"{parameter}[{name!r}]") for name, values in values_by_name.items()}
        if len(lengths := set(map(len, arrays.values()))) > 1:
            raise InputError(f"The columns of {parameter} differ in length: {min(lengths):,} to {max(lengths):,}.")
        dtypes = {name: str(values.dtype) for name, values in values_by_name.items() if isinstance(values, pd.Series)}
        return cls(pa.table(arrays), dtypes)


def is_record_list(frame: object) -> bool:
    """Return whether `frame` is a list or a tuple of mappings."""
    return isinstance(frame, list | tuple) and all(isinstance(record, Mapping) for record in frame)


def _list_pandas_columns(frame: pd.DataFrame, keep_index: bool) -> list[tuple[Any, Any]]:
    index, columns = frame.index, list(frame.items())
    columns += [
        (name, index.get_level_values(level).to_series())
        for level, name in enumerate(index.names)
        if name is not None and name not in frame.columns
    ]
    if keep_index and list(index.names) == [None] and not index.equals(pd.RangeIndex(len(index))):
        columns.append((INDEX_COLUMN, index.to_series()))
    return columns


def _convert_column(values: Any, parameter: str) -> pa.ChunkedArray:
    """Return `values` as a column that Parquet can store. Values of no common Arrow type become text."""
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Collection | pa.Array | pa.ChunkedArray):
        raise make_type_error(parameter, "a column of values", values)
    if hasattr(values, "__arrow_c_stream__") and not isinstance(values, pd.Series):
        array = pa.chunked_array(values)
    else:
        try:
            array = pa.array(values, from_pandas=True)
        except UnicodeEncodeError as error:
            raise InputError(f"{parameter} contains {error.object[:50]!r}, which has a lone surrogate.") from None
        except pa.ArrowException, OverflowError:
            array = None
    if array is None or isinstance(array.type, pa.BaseExtensionType):  # such as a UUID or a pandas period
        array = pa.array(map(_format_value, values), pa.large_string())
    return _simplify_type(array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array]))


def _simplify_type(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `column` without dictionary encoding, string views and NaN, and with UTF-8 bytes as text."""
    data_type = column.type
    if pa.types.is_dictionary(data_type):
        value_type = pa.large_string() if data_type.value_type == pa.string_view() else data_type.value_type
        chunks = [chunk.dictionary.cast(value_type).take(chunk.indices) for chunk in column.chunks]
        return pa.chunked_array(chunks, value_type)
    if pa.types.is_floating(data_type):
        return pa.chunked_array([pa.array(column.to_numpy(), from_pandas=True)])
    if data_type == pa.struct([]):
        return pa.chunked_array([pa.nulls(len(column))])
    if "dictionary<" in str(data_type):  # in a list or a struct
        return pa.chunked_array([pa.array(column.to_pylist())])
    if data_type in (pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()):
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.large_string())
    return column


def _format_value(value: Any) -> str | None:
    value = value.as_py() if isinstance(value, pa.Scalar) else value
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return "|".join(map(str, value))
    return None if pd.isna(value) else str(value)
