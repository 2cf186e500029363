"""Conversion of the Python API's arguments. Each function raises an `InputError` that names `parameter`."""

import os
import reprlib
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import SupportsIndex

from graphstore.errors import InputError

StrPath = str | os.PathLike[str]
Identifier = str | SupportsIndex  # an integer stands for its decimal representation


def make_type_error(parameter: str, expected: str, value: object) -> InputError:
    """Return the error for a `value` of `parameter` that is not of the type that `expected` describes."""
    return InputError(f"{parameter} must be {expected}, not {reprlib.repr(value)} ({type(value).__name__}).")


def convert_path(value: object, parameter: str) -> Path:
    """Return the text or path-like `value` as a path, with a leading `~` expanded."""
    if not (isinstance(value, str | os.PathLike) and os.fspath(value)):
        raise make_type_error(parameter, "a path, as text or a path-like object", value)
    # `Path.expanduser` raises RuntimeError for a name such as `~backup`.
    return Path(os.path.expanduser(os.fsdecode(value)))  # noqa: PTH111


def convert_integer(value: object, parameter: str) -> int:
    """Return a Python or NumPy integer as `int`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise make_type_error(parameter, "an integer", value)
    return int(value)


def convert_number(value: object, parameter: str) -> float:
    """Return a Python or NumPy real number as `float`."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise make_type_error(parameter, "a number", value)
    return float(value)


def convert_id(value: object, parameter: str) -> str:
    """Return a string or an integer as text. A float is rejected, because it may have lost digits."""
    if isinstance(value, bool) or not isinstance(value, str | Integral):
        raise make_type_error(parameter, "text or an integer", value)
    return str(value)


def convert_ids(values: object, parameter: str) -> list[str]:
    """Return the ids of an iterable as text. A string or an integer is one id, and None is no id."""
    if values is None:
        return []
    # Iteration would turn bytes into integers, and drop the values of a mapping, which may be ratings.
    if isinstance(values, str | bytes | bytearray | Mapping) or not isinstance(values, Iterable):
        return [convert_id(values, parameter)]
    return [convert_id(value, f"{parameter}[{index}]") for index, value in enumerate(values)]
