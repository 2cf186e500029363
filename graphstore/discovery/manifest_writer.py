"""Convert detected sources to manifest entries, and format the entries as TOML values."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import InlineTable

from graphstore.discovery.file_types import DetectedSource
from graphstore.filesystem.compression import get_extension
from graphstore.readers.catalogue.interactions import INTERACTION_COLUMNS
from graphstore.readers.catalogue.items import DETAIL_COLUMNS, OPT_IN_COLUMNS
from graphstore.readers.dialogues import chat_log
from graphstore.readers.rows.columns import normalize_column_name

INTERACTION_ROLES = ("interactions", "order_lines", "orders", "order_details", "customers")
_INTERACTION_OPTIONS = ("rating_scale", "unrated")
# The columns that the reader of each role uses.
_COLUMNS_BY_ROLE = {
    "items": ("item_id", "title", *DETAIL_COLUMNS, *OPT_IN_COLUMNS),
    "interacted_items": ("item_id", "title", *DETAIL_COLUMNS, "year"),
    "details": ("item_id", *DETAIL_COLUMNS),
    "reviews": ("item_id", "text"),
    "dialogues": (*chat_log.REQUIRED_COLUMNS, *chat_log.OPTIONAL_COLUMNS),
    **dict.fromkeys(INTERACTION_ROLES, INTERACTION_COLUMNS),
}


def select_used_columns(source: DetectedSource) -> dict[str, str]:
    """Return the part of `source.columns` that the reader of its role uses."""
    return {name: source.columns[name] for name in _COLUMNS_BY_ROLE.get(source.role, ()) if name in source.columns}


def build_manifest_entry(source: DetectedSource, directory: Path) -> dict[str, Any]:
    """Return the manifest entry of `source`, with paths relative to `directory`."""
    columns = select_used_columns(source)
    if source.role in ("items", "interacted_items"):
        columns.setdefault("title", columns["item_id"])
    # Listing one of these in `columns` changes how the file is read, so it is listed even under its standard name.
    explicit_columns = {*OPT_IN_COLUMNS}
    explicit_columns |= {"order_id"} if source.role in ("order_lines", "orders") else set()
    if source.role in INTERACTION_ROLES:
        explicit_columns |= {"title", "user_alias", "first_name", "line_id", "split"}
    explicit_columns |= {"dialogue_id"} if get_extension(source.path) not in ("csv", "tsv") else set()
    column_mapping = {
        column: name
        for column, name in columns.items()
        if normalize_column_name(name) != normalize_column_name(column) or column in explicit_columns
    }
    entry = {"path": source.path} | ({"columns": column_mapping} if column_mapping else {}) | source.options
    return {
        key: value.relative_to(directory).as_posix() if isinstance(value, Path) else value
        for key, value in entry.items()
        if key not in _INTERACTION_OPTIONS or source.role in INTERACTION_ROLES
    }


def format_entries(entries: Sequence[dict[str, Any]]) -> Any:
    """Return the TOML value of a role's `entries`. An entry with no options is a bare path."""
    values = tomlkit.array()
    values.extend(entry["path"] if len(entry) == 1 else _build_inline_table(entry) for entry in entries)
    return values[0] if len(values) == 1 else values.multiline(True)


def _build_inline_table(values: dict[str, Any]) -> InlineTable:
    table = tomlkit.inline_table()
    table.update(
        {key: _build_inline_table(value) if isinstance(value, dict) else value for key, value in values.items()}
    )
    return table
