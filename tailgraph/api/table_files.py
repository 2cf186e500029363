"""Stream Arrow tables to a Parquet, CSV or JSON Lines file, which appears only once it is complete."""

import csv
import json
from collections.abc import Callable, Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from graphstore.errors import InputError
from graphstore.filesystem.arguments import convert_path
from graphstore.filesystem.atomic import write_atomically
from tailgraph.reports.escaping import escape_csv_cell


def _write_parquet(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with pq.ParquetWriter(path, schema) as writer:
        for table in tables:
            writer.write_table(table)


def _write_csv(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(schema.names)
        for table in tables:
            columns = (
                column.to_pylist() if pa.types.is_primitive(column.type) else map(escape_csv_cell, column.to_pylist())
                for column in table.columns
            )
            writer.writerows(zip(*columns, strict=True))


def _write_json_lines(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for table in tables:
            file.writelines(json.dumps(row) + "\n" for row in table.to_pylist())


_WRITER_BY_SUFFIX: dict[str, Callable[[Path, pa.Schema, Iterable[pa.Table]], None]] = {
    ".parquet": _write_parquet,
    ".csv": _write_csv,
    ".jsonl": _write_json_lines,
}


def validate_output_path(value: object, parameter: str) -> Path:
    """Return `value` as a path that `write_tables` accepts."""
    path = convert_path(value, parameter)
    if path.suffix.lower() not in _WRITER_BY_SUFFIX:
        raise InputError(f"{parameter}: the name of {path} must end in one of {', '.join(_WRITER_BY_SUFFIX)}.")
    if not path.parent.is_dir():
        raise InputError(f"{parameter}: the directory {path.parent} does not exist.")
    if path.exists() and not path.is_file():
        raise InputError(f"{parameter}: {path} is not a regular file.")
    return path


def write_tables(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    """Replace `path` with the rows of `tables`, in the format of its suffix. One table is in memory at a time."""
    try:
        with write_atomically(path.resolve()) as temporary_path:  # a symlink keeps its target
            _WRITER_BY_SUFFIX[path.suffix.lower()](temporary_path, schema, tables)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}.") from None
