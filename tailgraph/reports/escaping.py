"""Escaping of values, so that terminals and spreadsheets do not interpret them as commands or formulas."""

import json
import re
from typing import Any

_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def escape_control_characters(text: str) -> str:
    """Return `text` with backslash escapes for surrogates and for control characters other than tab and newline."""
    return _CONTROL_CHARACTER_PATTERN.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def format_value(value: Any) -> str:
    """Return `value` as text: empty for None, unchanged for a string, and otherwise JSON."""
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def escape_csv_cell(value: Any) -> str:
    """Return `value` as CSV cell text, with an apostrophe before a string that a spreadsheet could run as a formula.

    Such a string starts with `=`, `+`, `-`, `@`, a tab or a carriage return. Negative numbers are not escaped.
    """
    is_formula = isinstance(value, str) and re.match(r"[\t\r]|\s*[-=+@]", value)
    return f"'{value}" if is_formula else format_value(value)
