"""Flatten nested records into a table.

A nested key becomes a dotted column name, such as `customer.id`, and a list of objects gives one row per object.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pandas as pd

from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.frames import build_frame
from graphstore.readers.rows.columns import normalize_column_name
from graphstore.readers.rows.content_parts import extract_text, has_content_parts
from graphstore.readers.rows.table_candidate import ELEMENT_TERMINATOR, TableCandidate, build_text_frame
from graphstore.text.attributes import format_attribute

Record = dict[str, Any]
Records = Iterable[tuple[SourceLocation, Record]]

_VARIANT_PREFIXES = ("variants.", "variations.")  # these lists give rows even if no standard column is in them


def build_nested_table(read_records: Callable[[], Records], sample: Records) -> TableCandidate:
    """Build a table candidate whose column names come from `sample` and whose rows come from `read_records()`."""
    column_names, unit = dict[str, None](), "line"
    for location, record in sample:
        column_names |= dict.fromkeys(_iter_column_names(record))
        unit = location.unit

    def read_columns(columns: Sequence[str]) -> pd.DataFrame:
        rows = (
            _format_row(fields, columns, location)
            for location, record in read_records()
            for fields in _expand_rows(dict(_flatten_fields(record)), columns)
        )
        return build_text_frame(rows, len(columns), unit)

    def read_with_fields(
        columns: Sequence[str], is_selected: Callable[[str], bool]
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        parent_names = {name.partition(".")[0] for name in column_names if "." in name}
        top_level_names = [name for name in column_names if "." not in name and name not in parent_names]
        name_by_key = {normalize_column_name(name): name for name in filter(is_selected, top_level_names)}
        seen_keys, rows, field_rows = set[str](), [], []
        for location, record in read_records():
            for fields in _expand_rows(dict(_flatten_fields(record)), (*columns, *_VARIANT_PREFIXES)):
                if new_keys := fields.keys() - seen_keys:
                    seen_keys |= new_keys
                    for name in _iter_column_names(record):
                        if (key := normalize_column_name(name)) in new_keys and is_selected(name):
                            name_by_key.setdefault(key, name)
                rows.append(_format_row(fields, columns, location))
                field_rows.append([format_attribute(fields.get(key)) for key in name_by_key])
        padded_rows = ([*row, *[""] * (len(name_by_key) - len(row))] for row in field_rows)
        return build_text_frame(rows, len(columns), unit), build_frame(
            padded_rows, dict.fromkeys(name_by_key.values(), str)
        )

    return TableCandidate(list(column_names), read_columns, read_with_fields)


def _list_objects(value: Any) -> list[Record]:
    return [element for element in (value if isinstance(value, list) else [value]) if isinstance(element, dict)]


def _iter_column_names(record: Record, prefix: str = "") -> Iterator[str]:
    for key, value in record.items():
        nested_names = [name for child in _list_objects(value) for name in _iter_column_names(child, f"{prefix}{key}.")]
        yield from nested_names if nested_names and isinstance(value, dict) else [prefix + key, *nested_names]


def _flatten_fields(record: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each non-null value with its normalized dotted name. Lists are not expanded."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_fields(value, f"{prefix}{normalize_column_name(key)}.")
        elif value is not None:
            yield prefix + normalize_column_name(key), value


def _expand_rows(fields: Record, columns: Sequence[str]) -> Iterator[Record]:
    """Yield the fields of one row per object of each list that contains one of `columns`, such as an order's lines."""
    for key, value in fields.items():
        if isinstance(value, list) and any(name.startswith(f"{key}.") for name in columns):
            parent_fields = {name: field for name, field in fields.items() if name != key}
            for child in _list_objects(value) or [{}]:  # a product without variants still gives one row
                yield from _expand_rows(parent_fields | dict(_flatten_fields(child, f"{key}.")), columns)
            return
    yield fields


def _format_row(fields: Record, columns: Sequence[str], location: SourceLocation) -> list[Any]:
    return [*[_format_cell(fields.get(name, "")) for name in columns], location.number]


def _format_cell(value: Any) -> str:
    """Convert `value` to text. In a list, an object such as a product's category is represented by its `name`."""
    if not isinstance(value, list):
        return str(value)
    if has_content_parts(value):
        return extract_text(value)
    elements = (element.get("name") if isinstance(element, dict) else element for element in value)
    return "".join(
        _format_cell(element).removesuffix(ELEMENT_TERMINATOR) + ELEMENT_TERMINATOR
        for element in elements
        if element is not None
    )
