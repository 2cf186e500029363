"""The registry of table formats. To add a format, add a function from a source to its table candidates to `FORMATS`."""

from collections.abc import Callable

from graphstore.errors import InputError
from graphstore.filesystem.compression import get_extension
from graphstore.manifest.source import Source
from graphstore.readers.rows.adjacency import find_adjacency_tables
from graphstore.readers.rows.delimited import find_delimited_tables
from graphstore.readers.rows.json_records import JSON_EXTENSIONS, find_json_tables
from graphstore.readers.rows.parquet import find_parquet_tables
from graphstore.readers.rows.table_candidate import TableCandidate
from graphstore.readers.rows.tgredial_films import find_tgredial_tables

# Keyed by `Source.format`, which defaults to the file extension.
FORMATS: dict[str, Callable[[Source], list[TableCandidate]]] = {
    **dict.fromkeys(("csv", "tsv"), find_delimited_tables),
    **dict.fromkeys(JSON_EXTENSIONS, find_json_tables),
    "parquet": find_parquet_tables,
    "adjacency": find_adjacency_tables,
    "tgredial": find_tgredial_tables,
}
WORKBOOK_EXTENSIONS = ("xlsx", "xls", "ods")


def is_delimited(source: Source) -> bool:
    """Return whether `source` is read as delimited text."""
    return FORMATS.get(source.format or get_extension(source.path), find_delimited_tables) is find_delimited_tables


def find_table_candidates(source: Source) -> list[TableCandidate]:
    """Return the candidates of `source`, most likely first. An unknown file extension is read as delimited text."""
    file_format = source.format or get_extension(source.path)
    if file_format in FORMATS:
        return FORMATS[file_format](source)
    if source.format:
        raise InputError(f"{source.path}: unknown format '{file_format}'. Use {', '.join(FORMATS)}.")
    if file_format in WORKBOOK_EXTENSIONS:
        raise InputError(f"{source.path}: spreadsheet workbooks are not supported. Save it as CSV.")
    return find_delimited_tables(source)
