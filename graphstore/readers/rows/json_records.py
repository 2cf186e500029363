"""Read JSON records: one object per line or, in a .json file, also an array of objects."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from graphstore.errors import InputError
from graphstore.filesystem.compression import get_extension, open_text, read_numbered_lines, read_text
from graphstore.manifest.source import Source
from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.rows.nested import Record, build_nested_table
from graphstore.readers.rows.table_candidate import TableCandidate

JSON_EXTENSIONS = ("jsonl", "ndjson", "json")
_SAMPLE_SIZE = 1000  # records whose keys define the file's columns


def find_json_tables(source: Source) -> list[TableCandidate]:
    """Return the only table candidate of a JSON file."""
    sample = islice(read_json_records(source.path, encoding=source.encoding, skip_invalid=True), _SAMPLE_SIZE)
    return [build_nested_table(lambda: read_json_records(source.path, encoding=source.encoding), sample)]


def read_json_records(
    path: Path, *, encoding: str = "utf-8", skip_invalid: bool = False, list_key: str = ""
) -> Iterator[tuple[SourceLocation, Record]]:
    """Yield each JSON object of `path` with its location. Any other value is an error unless `skip_invalid` is set.

    With `list_key`, an array is a record with that one key.
    """
    values = (
        _parse_document(path, encoding, list_key) if get_extension(path) == "json" else _parse_lines(path, encoding)
    )
    for location, value in values:
        if isinstance(value, dict):
            yield location, value
        elif list_key and isinstance(value, list):
            yield location, {list_key: value}
        elif not skip_invalid:
            location.report_error(
                _format_json_error(value) if isinstance(value, ValueError) else "this is not a JSON object."
            )


def _parse_lines(path: Path, encoding: str) -> Iterator[tuple[SourceLocation, Any]]:
    """Yield each line's value, or a `ValueError` instance if the line is not valid JSON."""
    for line_number, line in read_numbered_lines(path, encoding=encoding):
        try:
            yield SourceLocation(path, line_number), from_json(line)
        except ValueError as error:
            yield SourceLocation(path, line_number), ValueError(str(error).replace("line 1 ", ""))


def _parse_document(path: Path, encoding: str, list_key: str) -> Iterator[tuple[SourceLocation, Any]]:
    """Return the records of a .json file, which is parsed as JSON Lines if it contains several top-level values."""
    with open_text(path, encoding=encoding) as file:
        text = file.readline()
        # Two lines identify JSON Lines, without loading a file that may have gigabytes.
        if text.startswith("{") and text.rstrip().endswith("}") and file.read(1) == "{":
            return _parse_lines(path, encoding)
    try:
        document = from_json(read_text(path, encoding=encoding) or "[]")
    except ValueError as error:
        if str(error).startswith("trailing characters"):
            return _parse_lines(path, encoding)
        raise InputError(f"{path}: {_format_json_error(error)}") from None
    records = _list_records(document, list_key)
    return ((SourceLocation(path, number, "record"), record) for number, record in enumerate(records, 1))


def _list_records(document: Any, list_key: str) -> list[Any]:
    """Return the records of an array, of an object of similar arrays, or of an API response's longest array."""
    if not isinstance(document, dict) or "id" in document:
        return document if isinstance(document, list) else [document]
    arrays = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    longest_array = max(arrays, key=len, default=[document])  # as in {"orders": […], "next": null}
    similar_count = sum(array[0].keys() == longest_array[0].keys() for array in arrays)
    if 2 * similar_count <= max(len(document), 2) or not all(isinstance(value, list) for value in document.values()):
        return longest_array
    key_name, array_name = ("id", list_key) if list_key else ("key", "records")  # as in {"chat1": […], "chat2": […]}
    return [{key_name: key, array_name: array} for key, array in document.items()]


def _format_json_error(error: ValueError) -> str:
    hint = " An unpaired surrogate, such as \\ud800, is not valid Unicode." if "hex escape" in str(error) else ""
    return f"not valid JSON: {error}.{hint}"
