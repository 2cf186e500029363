"""Printing of JSON, text and tables to standard output."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

lazy from rich import box
lazy from rich.console import Console
lazy from rich.table import Column, Table
lazy from rich.text import Text

from tailgraph.reports.escaping import escape_control_characters, format_value


def print_json(value: Any) -> None:
    """Print `value` as one line of JSON."""
    print(json.dumps(value), flush=True)


def print_text(text: str) -> None:
    """Print `text` with its control characters escaped."""
    print(escape_control_characters(text), flush=True)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print `rows` as a table with the headers `columns`. Numbers are right-aligned."""
    headers = (Column(_make_cell(name), overflow="fold") for name in columns)
    table = Table(*headers, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*map(_make_cell, row))
    Console().print(table)


def _make_cell(value: Any) -> Text:
    """Wrap `value` in a `Text`, because Rich would parse a `str` as markup."""
    text = escape_control_characters(format_value(value))
    return Text(text, justify="right" if type(value) in (int, float) else "left")
