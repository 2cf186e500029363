"""The field types of posted records. They accept only values that every later ETL step accepts."""

import math
import re
import time
import unicodedata
from datetime import UTC, date, datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from graphstore.readers.rows.ids import normalize_id
lazy from graphstore.text.attributes import format_attribute  # imports pandas

MAX_ID_LENGTH = 200
MAX_NAME_LENGTH = 1000
MAX_TEXT_LENGTH = 100_000
MAX_LIST_LENGTH = 1000
MAX_NUMBER = 1e9
_MAX_FUTURE_SECONDS = 86_400  # covers a local time that lacks its offset
_MAX_UNIX_SECONDS = 1e11  # the year 5138; a larger number is in a finer unit
_INVALID_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0e-\x1f\ud800-\udfff]")


class VariantCell(str):
    """A cell with one line per variant. In any other posted text, a line break is only whitespace."""


def _normalize_text(value: Any) -> Any:
    """Return a string stripped and in NFC, and an integer as its digits. Other values are left to fail as strings."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        return str(value)
    if not isinstance(value, str):
        return value
    if match := _INVALID_CHARACTER_PATTERN.search(value):
        raise ValueError(f"contains U+{ord(match[0]):04X}, a control character or a lone surrogate")
    return unicodedata.normalize("NFC", value.strip())


def _convert_id(value: Any) -> Any:
    is_exact_integer = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return _normalize_text(int(value) if is_exact_integer else value)


def _validate_id(value: str) -> str:
    if len(value.splitlines()) > 1:
        raise ValueError("contains a line break")
    return normalize_id(value)


def _split_list(value: Any) -> Any:
    if isinstance(value, str):
        return [element for element in value.split("|") if element.strip()]
    return [value] if isinstance(value, int) else value


def _format_cell(value: Any) -> Any:
    """Return the text of a catalogue cell that contains `value`."""
    if isinstance(value, VariantCell):
        return "\n".join(map(_format_cell, value.split("\n")))
    for element in value if isinstance(value, list | tuple) else [value]:
        if not isinstance(element, str | Real | Decimal | date | None):
            raise ValueError("must be text, a number, a Boolean or a list of those")
        if isinstance(element, float | Decimal) and not math.isfinite(element):
            raise ValueError(f"{element} is not a finite number")
    return _normalize_text(format_attribute(value))


def _parse_timestamp(value: Any) -> int:
    """Convert Unix time, in seconds or a finer unit, or an ISO 8601 date to Unix seconds. The default zone is UTC."""
    try:
        if isinstance(value, date) or (isinstance(value, str) and not re.fullmatch(r"(?!\d{8}$)[\d.]+", value)):
            moment = datetime.fromisoformat(str(value))
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        else:
            seconds = float(value)
    except TypeError, ValueError, OverflowError:
        raise ValueError("must be Unix time or an ISO 8601 date, such as 2026-03-01T12:00:00Z") from None
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        seconds = seconds if seconds < _MAX_UNIX_SECONDS else seconds / 1000
    if isinstance(value, bool) or not 1 <= seconds <= time.time() + _MAX_FUTURE_SECONDS:
        raise ValueError("must be after 1970-01-01 and at most one day in the future")
    return int(seconds)


Id = Annotated[
    str,
    StringConstraints(min_length=1, max_length=MAX_ID_LENGTH),
    BeforeValidator(_convert_id, json_schema_input_type=str | int),
    AfterValidator(_validate_id),
]
Name = Annotated[str, StringConstraints(min_length=1, max_length=MAX_NAME_LENGTH), BeforeValidator(_normalize_text)]
Text = Annotated[str, StringConstraints(max_length=MAX_TEXT_LENGTH), BeforeValidator(_normalize_text)]
Cell = Annotated[
    str, StringConstraints(max_length=MAX_TEXT_LENGTH), BeforeValidator(_format_cell, json_schema_input_type=Any)
]
Names = Annotated[
    tuple[Name, ...],
    Field(max_length=MAX_LIST_LENGTH),
    BeforeValidator(_split_list, json_schema_input_type=list[str] | str),
]
Ids = Annotated[
    tuple[Id, ...],
    Field(max_length=MAX_LIST_LENGTH),
    BeforeValidator(_split_list, json_schema_input_type=list[str | int] | str),
]
Timestamp = Annotated[int, BeforeValidator(_parse_timestamp, json_schema_input_type=float | str)]
