"""Infer how a delimited file quotes its fields, as the manifest keys `escape` and `quotes`."""

import re
from collections import deque
from typing import Any

from graphstore.errors import InputError
from graphstore.filesystem.compression import iter_text_blocks
from graphstore.manifest.source import Source
from graphstore.readers.rows.delimited import DelimitedTable, list_delimited_tables
from graphstore.readers.rows.formats import is_delimited

_DOUBLED_QUOTE_PATTERN = re.compile(r'\t"[^\t\n"]*""')


def find_delimited_table(source: Source, header: list[str]) -> DelimitedTable | None:
    """Return the interpretation of `source` that has `header`, or None if `source` is not delimited text."""
    tables = list_delimited_tables(source) if header and is_delimited(source) else []
    return next((table for table in tables if table.names == header), None)


def infer_quoting(table: DelimitedTable) -> dict[str, Any]:
    """Return the options that parsing `table` needs. If none helps, ingest reports the invalid line."""
    source, has_quote, has_escaped_quote, has_doubled_quote = table.source, False, False, False
    for block in iter_text_blocks(source.path, encoding=source.encoding):
        has_quote, has_escaped_quote = has_quote or '"' in block, has_escaped_quote or '\\"' in block
        has_doubled_quote = has_doubled_quote or bool(_DOUBLED_QUOTE_PATTERN.search(block))
    if has_doubled_quote and source.quotes is None and not table.has_quotes() and _can_parse(table, {"quotes": True}):
        return {"quotes": True}  # a RecBole file that a CSV library wrote
    alternatives: list[dict[str, Any]] = [{"escape": "\\"}] if has_escaped_quote else []
    # A comma or a semicolon needs quotes around ordinary text, so an invalid quote there is a damaged line.
    alternatives += [{"quotes": False}] if has_quote and table.separator not in ",;" else []
    if not alternatives or source.quotes is False:
        return {}
    return next((options for options in ({}, *alternatives) if _can_parse(table, options)), {})


def _can_parse(table: DelimitedTable, options: dict[str, Any]) -> bool:
    try:
        deque(table._replace(source=table.source.model_copy(update=options)).iter_rows(), maxlen=0)
    except InputError:
        return False
    return True
