"""Reject a table that has more rows than the machine's memory allows, before they are processed."""

import os
from pathlib import Path

from graphstore.errors import InputError
from graphstore.filesystem.compression import get_extension, open_bytes
from graphstore.manifest.source import Source
from graphstore.readers.rows.parquet import count_parquet_rows

ROWS_PER_GIGABYTE = 1_500_000  # the export, which has the peak, needs about 0.6 GB for a million distinct pairs
ROWS_PER_ITEM = 10  # an item and its text need the memory of this many interactions
_VARIABLE_NAME = "TAILGRAPH_MAX_ROWS"
_BLOCK_BYTES = 2**22


def get_max_row_count() -> int:
    """Return TAILGRAPH_MAX_ROWS, or else `ROWS_PER_GIGABYTE` for each gigabyte of physical memory."""
    if not (text := os.environ.get(_VARIABLE_NAME)):
        return ROWS_PER_GIGABYTE * max(round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9), 1)
    if not (text.isdecimal() and int(text)):
        raise InputError(f"{_VARIABLE_NAME} must be a positive integer, not {text!r}.")
    return int(text)


def check_row_count(path: Path, count: int, unit: str = "rows", rows_per_unit: int = 1) -> None:
    """Raise `InputError` for `path` if `count` of `unit`, each of which counts as `rows_per_unit`, is too many."""
    if count > (max_count := get_max_row_count() // rows_per_unit):
        raise InputError(
            f"{path}: exceeds the limit of {max_count:,} {unit}. Use fewer, or a machine with more memory, or "
            f"increase the limit with {_VARIABLE_NAME}."
        )


def check_file_length(source: Source) -> None:
    """Call `check_row_count` for the rows of a Parquet file or the lines of any other, without parsing them."""
    if (source.format or get_extension(source.path)) == "parquet":
        check_row_count(source.path, count_parquet_rows(source.path))
    elif source.path.stat().st_size > get_max_row_count():  # a smaller file is checked once it is parsed
        line_count = -1  # a header is no row
        with open_bytes(source.path) as file:
            while block := file.read(_BLOCK_BYTES):
                line_count += block.count(b"\n")
                check_row_count(source.path, line_count, "lines")
