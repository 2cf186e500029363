"""Read Parquet files: columns of scalars with Arrow, and nested columns as records."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy import pyarrow.parquet as pq  # slow to import

from graphstore.errors import InputError
from graphstore.filesystem.compression import open_bytes
from graphstore.manifest.source import Source
from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.rows.columns import normalize_column_name
from graphstore.readers.rows.nested import Record, build_nested_table
from graphstore.readers.rows.table_candidate import TableCandidate
from graphstore.text.attributes import format_attribute

_BATCH_SIZE = 1000  # records
_COMMON_TYPES = (pa.string(), pa.large_string(), pa.float32(), pa.float64(), pa.bool_(), pa.date32())


def find_parquet_tables(source: Source) -> list[TableCandidate]:
    """Return the only table candidate of a Parquet file."""
    sample = islice(read_parquet_records(source.path), _BATCH_SIZE)
    nested_table = build_nested_table(lambda: read_parquet_records(source.path), sample)

    def read_columns(columns: Sequence[str]) -> pd.DataFrame:
        frame = _read_scalar_columns(source.path, columns)
        return nested_table.read_columns(columns) if frame is None else frame

    def read_with_fields(
        columns: Sequence[str], is_selected: Callable[[str], bool]
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        assert nested_table.read_with_fields
        if (attributes := _read_scalar_attributes(source.path, is_selected)) is None:
            return nested_table.read_with_fields(columns, is_selected)
        return read_columns(columns), attributes

    return [nested_table._replace(read_columns=read_columns, read_with_fields=read_with_fields)]


@contextmanager
def _open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    with open_bytes(path) as file:
        try:
            yield pq.ParquetFile(file)
        except pa.ArrowException as error:
            raise InputError(f"{path}: cannot be read as Parquet: {error}") from None


def count_parquet_rows(path: Path) -> int:
    """Return the row count in the metadata of `path`."""
    with _open_parquet(path) as file:
        return int(file.metadata.num_rows)


def read_parquet_records(path: Path) -> Iterator[tuple[SourceLocation, Record]]:
    """Yield each row of `path` with its location."""
    with _open_parquet(path) as file:
        rows = (row for batch in file.iter_batches(_BATCH_SIZE) for row in batch.to_pylist())
        yield from ((SourceLocation(path, number, "record"), row) for number, row in enumerate(rows, 1))


def _read_scalar_columns(path: Path, columns: Sequence[str]) -> pd.DataFrame | None:
    """Return what `build_nested_table` reads for `columns`, or None if one of them is nested or ambiguous."""
    with _open_parquet(path) as file:
        keys = {*columns, *(column.partition(".")[0] for column in columns)}
        fields = [field for field in file.schema_arrow if normalize_column_name(field.name) in keys]
        name_by_key = {normalize_column_name(field.name): field.name for field in fields}
        has_scalars = all(field.type.num_fields == 0 and "." not in field.name for field in fields)
        if len(name_by_key) < len(fields) or not has_scalars or any("." in column for column in columns):
            return None
        table, row_count = file.read(list(name_by_key.values())), file.metadata.num_rows
        cells_by_key = {key: _format_scalars(table[name].combine_chunks()) for key, name in name_by_key.items()}
    empty_cells = pa.repeat(pa.scalar("", pa.large_string()), row_count)
    frame: pd.DataFrame = pa.table(
        {str(index): cells_by_key.get(column, empty_cells) for index, column in enumerate(columns)}
    ).to_pandas()
    return frame.set_axis(pd.RangeIndex(1, row_count + 1, name="record"))


def _read_scalar_attributes(path: Path, is_selected: Callable[[str], bool]) -> pd.DataFrame | None:
    """Return the fields that `build_nested_table` reads, or None if any column of `path` is nested or ambiguous."""
    with _open_parquet(path) as file:
        schema, row_count = file.schema_arrow, file.metadata.num_rows
        keys = set(map(normalize_column_name, schema.names))
        if len(keys) < len(schema) or any(field.type.num_fields or "." in field.name for field in schema):
            return None
        table = file.read(list(filter(is_selected, schema.names)))
    cells = {name: _format_values(table[name].combine_chunks(), format_attribute) for name in table.column_names}
    return pd.DataFrame({name: values.to_pandas() for name, values in cells.items()}, pd.RangeIndex(row_count))


def _format_scalars(values: pa.Array) -> pa.Array:
    """Return `str` of each value, or "" for null. A timestamp is in UTC and in whole seconds, as all readers use it."""
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp("s"), safe=False).cast(pa.large_string())
    # Arrow spells floats and Booleans differently.
    if values.type in (pa.string(), pa.large_string(), pa.string_view()) or pa.types.is_integer(values.type):
        return pc.fill_null(values.cast(pa.large_string()), "")
    return _format_values(values, str)


def _format_values(values: pa.Array, format_value: Callable[[Any], str]) -> pa.Array:
    """Return `format_value` of each value, or "" for null. It is called once per distinct value of a common type."""
    if values.type in _COMMON_TYPES or pa.types.is_integer(values.type) or pa.types.is_decimal128(values.type):
        values = values.dictionary_encode()
    is_encoded = pa.types.is_dictionary(values.type)
    distinct_values = (values.dictionary if is_encoded else values).to_pylist()
    texts = pa.array(["" if value is None else format_value(value) for value in distinct_values], pa.large_string())
    return pc.fill_null(texts.take(values.indices), "") if is_encoded else texts
