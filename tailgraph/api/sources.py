"""Write frames as source files, and infer their manifest entries with the rules of `tailgraph init`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from graphstore.discovery.file_types import DetectedSource, inspect_file
from graphstore.discovery.manifest_writer import build_manifest_entry, select_used_columns
from graphstore.discovery.roles import assign_source_roles
from graphstore.errors import InputError
from graphstore.filesystem.arguments import make_type_error
from graphstore.filesystem.disk_space import translate_disk_errors
from graphstore.manifest.source import Source
from graphstore.readers.catalogue.headers import read_header
from graphstore.readers.catalogue.vocabulary import VOCABULARY
from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.rows.columns import infer_columns, infer_event_columns, normalize_column_name
from graphstore.readers.triples.delimited_layout import FACT_COLUMNS, find_fact_columns
from tailgraph.api.frames import INDEX_COLUMN, EmptyFrameError, FrameTable, is_record_list
from tailgraph.api.ids import IdType, convert_float_ids

type ColumnNames = Mapping[str, str]  # standard name -> name in a frame

# By source role, in the order in which their id columns determine the type of the ids.
_REQUIRED_COLUMNS = {
    "items": ("item_id",),
    "interactions": ("user_id", "item_id"),
    "dialogues": ("dialogue_id", "role", "text"),
    "reviews": ("item_id", "text"),
    "knowledge": FACT_COLUMNS,
}
ROLE_BY_PARAMETER = {"facts" if role == "knowledge" else role: role for role in _REQUIRED_COLUMNS}


class FrameSource(NamedTuple):
    """A frame that has been written to a file."""

    source: DetectedSource
    named_columns: ColumnNames  # the columns that the caller named
    id_types: dict[str, IdType]  # of `user_id` and `item_id`, if the frame has them


def write_frame(
    frame: object, directory: Path, parameter: str, role: str, columns: ColumnNames, default_columns: ColumnNames
) -> FrameSource:
    """Write `frame`, the argument `parameter`, to a file of that name in `directory`, as a source of `role`.

    The frame must have the names in `columns`. Those in `default_columns` apply if it has them.
    """
    table, dtypes = FrameTable.from_frame(frame, parameter, keep_index=role == "items")
    if not table.num_rows:
        raise EmptyFrameError(f"{parameter} has no rows.")
    # The messages of records may differ in type, unlike the values of a Parquet field.
    has_records = role == "dialogues" and is_record_list(frame)
    path = directory / f"{parameter}.{'jsonl' if has_records else 'parquet'}"
    _write_file(path, frame if has_records else table)
    header = read_header(Source(path=path))
    usable_columns = select_used_columns(DetectedSource(path, role, dict(default_columns)))
    usable_columns |= {column: name for column, name in default_columns.items() if column in _REQUIRED_COLUMNS[role]}
    named_columns = {column: name for column, name in usable_columns.items() if name in header} | dict(columns)
    source = _detect_source(path, header, role, named_columns)

    if role == "interactions":
        _inspect_unread_columns(table.schema, source, named_columns)

    final_table, id_types = table, {}
    if INDEX_COLUMN in header and INDEX_COLUMN not in source.columns.values():
        final_table = table.drop_columns(INDEX_COLUMN)
    for column in {"items": ["item_id"], "knowledge": ["head"]}.get(role, ["user_id", "item_id"]):
        if (name := (source.columns or infer_columns(header)).get(column)) is not None and name in table.column_names:
            id_types[column] = IdType.from_column(table[name], dtypes.get(name))
            if pa.types.is_floating(table[name].type):
                ids = convert_float_ids(table[name], parameter, name)
                final_table = final_table.set_column(final_table.column_names.index(name), name, ids)
            if (role, column) == ("interactions", "user_id") and _has_user_zero(final_table[name]):
                source.options["guest_ids"] = sorted({*VOCABULARY["guest_ids"], *VOCABULARY["order_guest_ids"]} - {"0"})
    if final_table is not table and not has_records:
        _write_file(path, final_table)
    return FrameSource(source, named_columns, id_types)


def _write_file(path: Path, content: Any) -> None:
    """Write the Arrow table `content` as Parquet, or the records `content` as JSON lines."""
    with translate_disk_errors(path.parent):
        if not isinstance(content, pa.Table):
            lines = (json.dumps(dict(record), default=_convert_json_value) + "\n" for record in content)
            path.write_text("".join(lines), encoding="utf-8")
            return
        try:
            pq.write_table(content, path)
        except pa.ArrowNotImplementedError as error:
            raise InputError(f"{path.stem} has a column of an unsupported type: {error}.") from None


def _convert_json_value(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _inspect_unread_columns(schema: pa.Schema, source: DetectedSource, named_columns: ColumnNames) -> None:
    """Read the only other column of dates as a missing `timestamp`, and report flags, which may mark dislikes."""
    event_columns = infer_event_columns(source.header, source.columns["item_id"])
    fields = [field for field in schema if field.name not in (*source.columns.values(), *event_columns.values())]
    time_names = [field.name for field in fields if pa.types.is_timestamp(field.type) or pa.types.is_date(field.type)]
    if len(time_names) == 1 and "timestamp" not in (*source.columns, *named_columns):
        source.columns["timestamp"] = time_names[0]
    if flag_names := [field.name for field in fields if field.type == pa.bool_()]:
        SourceLocation(source.path).report_note(
            f"`{'`, `'.join(flag_names)}` is not read. If it tells likes from dislikes, rename it to `liked`."
        )


def _has_user_zero(user_ids: pa.ChunkedArray) -> bool:
    """Return whether the id 0 is one user. If it stands for all guests, it has by far the most rows."""
    row_counts = {} if user_ids.type.num_fields else user_ids.to_pandas().value_counts().to_dict()
    zero_count = row_counts.pop(0, 0) + row_counts.pop("0", 0)
    return bool(0 < zero_count <= 2 * max(row_counts.values(), default=zero_count))


def _detect_source(path: Path, header: list[str], role: str, columns: ColumnNames) -> DetectedSource:
    """Return the source of `role` in `path`. Raise `InputError` if a required column is neither named nor inferred."""
    listed_names = ", ".join(name for name in header if name != INDEX_COLUMN)[:200]
    if absent_names := [name for name in columns.values() if name and name not in header]:
        raise InputError(f"columns: {path.stem} has no column {absent_names[0]!r}. It has {listed_names}.")
    detected_sources = inspect_file(path).sources if role == "dialogues" and not columns else []
    if source := next((source for source in detected_sources if source.role == role), None):
        return source
    if role == "knowledge":
        indices = find_fact_columns(header, Source(path=path, columns=dict(columns))) or ()
        names = dict(zip(FACT_COLUMNS, (header[index] for index in indices), strict=False))
    else:
        names = infer_columns(name for name in header if name not in columns.values())
    if role == "items" and (id_name := names.get("id", INDEX_COLUMN)) in header:
        names.setdefault("item_id", id_name)
    names = {column: name for column, name in (names | dict(columns)).items() if name}
    for name in names.values():
        if (
            len(spellings := [other for other in header if normalize_column_name(other) == normalize_column_name(name)])
            > 1
        ):
            raise InputError(f"{path.stem} has the columns {' and '.join(spellings)}, which are one name. Drop one.")
    has_only_orders = role == "interactions" and "user_id" not in names and "order_id" in names
    for column in ("item_id",) if has_only_orders else _REQUIRED_COLUMNS[role]:
        if column not in names:
            raise InputError(
                f"{path.stem} has no column for `{column}`. It has {listed_names}. "
                f'Rename one, or pass columns={{"{column}": "ITS_NAME"}}.'
            )
    return DetectedSource(path, "order_lines" if has_only_orders else role, names, header=header)


def build_entries(
    source_by_role: Mapping[str, FrameSource], options_by_role: Mapping[str, Mapping[str, Any]]
) -> dict[str, list[dict[str, Any]]]:
    """Return the manifest entries by role, with absolute paths. By default, the interactions define the items.

    `options_by_role` has the keys of a source that are not to be inferred.
    """
    for role, options in options_by_role.items():
        source_by_role[role].source.options |= options
    assigned_sources = assign_source_roles(frame_source.source for frame_source in source_by_role.values())
    entries_by_role = {
        role: [build_manifest_entry(source, source.path.parent) | {"path": source.path} for source in sources]
        for role in _REQUIRED_COLUMNS
        if (sources := assigned_sources[role])
    }
    for role, frame_source in source_by_role.items():
        entry: dict[str, Any] = entries_by_role[role][0]
        if role in ("interactions", "reviews"):
            entry["unknown_items"] = "skip"  # a history refers to deleted products
        entry |= options_by_role.get(role, {})
        if frame_source.named_columns:
            entry["columns"] = entry.get("columns", {}) | dict(frame_source.named_columns)
    return entries_by_role


def split_columns(columns: object) -> tuple[dict[str, str], dict[str, ColumnNames]]:
    """Return the names in the argument `columns` that apply to any frame, and those of single frames by parameter."""
    expected = 'a mapping such as {"user_id": "buyer"} or {"items": {"item_id": "code"}}'
    if not isinstance(columns, Mapping):
        raise make_type_error("columns", expected, columns)
    shared_columns = {key: value for key, value in columns.items() if not isinstance(value, Mapping)}
    columns_by_parameter = {key: value for key, value in columns.items() if isinstance(value, Mapping)}
    names = [name for mapping in (shared_columns, *columns_by_parameter.values()) for name in mapping.values()]
    if not all(isinstance(name, str | int) for name in names):
        raise make_type_error("columns", expected, columns)

    def format_names(mapping: Mapping[str, str | int]) -> dict[str, str]:
        return {column: str(name).strip() for column, name in mapping.items()}

    return format_names(shared_columns), {key: format_names(value) for key, value in columns_by_parameter.items()}
