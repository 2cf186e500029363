"""Validate a request's `filter`, and convert it to conditions."""

import math
import reprlib
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from enum import StrEnum
from numbers import Real
from typing import NamedTuple

import numpy as np

from graphstore.errors import InputError
from graphstore.text.attributes import format_attribute
from models.filtering.cells import parse_date, parse_numbers

MAX_CONDITIONS = 32  # each costs one pass over the catalogue
MAX_VALUES = 1000
MAX_VALUE_LENGTH = 1000  # characters
COMPARISONS = {"lt": np.less, "lte": np.less_equal, "gt": np.greater, "gte": np.greater_equal}
_OPERATORS = ("eq", "ne", *COMPARISONS, "in", "not_in", "nin", "all")
_COLLECTION_TYPES = (list, tuple, set, frozenset, np.ndarray)
_DATE_LENGTH = len("2024-01-31")
_MAX_EXACT_INTEGER = 2**53


class ValueType(StrEnum):
    """How a column's text is parsed for an operand."""

    TEXT = "text"
    BOOLEAN = "boolean"
    NUMBER = "number"
    DATE = "ISO 8601 date"  # compared by day
    TIME = "ISO 8601 time"


class Operand(NamedTuple):
    """A value in a filter."""

    text: str
    type: ValueType
    number: float = math.nan  # the parsed value, unless `type` is TEXT


class Condition(NamedTuple):
    """The test that one of an item's values for `key` equals one of `operands`, or else is within all `bounds`."""

    key: str
    operands: tuple[Operand, ...] = ()
    bounds: tuple[tuple[str, Operand], ...] = ()  # each with its key of `COMPARISONS`
    is_negated: bool = False
    is_per_variant: bool = True  # whether it must hold for the same variant as the other conditions


def parse_conditions(value_by_key: Mapping[str, object]) -> list[Condition]:
    """Return the conditions of a filter. Raise InputError if it is malformed or too large."""
    if not isinstance(value_by_key, Mapping) or not all(isinstance(key, str) for key in value_by_key):
        raise InputError('`filter` must map names to conditions, such as {"in_stock": true, "price": {"lte": 50}}.')
    conditions = []
    for key, value in value_by_key.items():
        if not isinstance(value, Mapping):
            value = {"in": value}
        conditions += _parse_operators(key, value)
        if len(conditions) > MAX_CONDITIONS:
            raise InputError(f"`filter` may have at most {MAX_CONDITIONS} conditions. Each value of `all` is one.")
        _check_value_count(sum(len(condition.operands) for condition in conditions))
    return conditions


def _check_value_count(value_count: int) -> None:
    if value_count > MAX_VALUES:
        raise InputError(f"`filter` may have at most {MAX_VALUES:,} values. Pass a list of items as `include`.")


def _parse_operators(key: str, value_by_operator: Mapping[str, object]) -> list[Condition]:
    unknown_operators = [operator for operator in value_by_operator if operator not in _OPERATORS]
    if unknown_operators or not value_by_operator:
        problem = f"the unknown operator {reprlib.repr(unknown_operators[0])}" if unknown_operators else "no operator"
        raise InputError(f"`filter` has {problem} for {reprlib.repr(key)}. Use {', '.join(_OPERATORS)}.")
    conditions, bounds = [], []
    for operator, value in value_by_operator.items():
        if operator in COMPARISONS:
            bounds.append((operator, _parse_bound(key, operator, value)))
            continue
        values = (
            list(np.ravel(value) if isinstance(value, np.ndarray) else value)
            if isinstance(value, _COLLECTION_TYPES)
            else [value]
        )
        _check_value_count(len(values))
        operands = tuple(_parse_operand(key, element) for element in values)
        if operator == "all":
            conditions += [Condition(key, (operand,), is_per_variant=False) for operand in operands]
            conditions += [] if operands else [Condition(key, is_negated=True)]  # validates `key`
        else:
            conditions.append(Condition(key, operands, is_negated=operator not in ("eq", "in")))
    return [*conditions, Condition(key, bounds=tuple(bounds))] if bounds else conditions


def _parse_operand(key: str, value: object) -> Operand:
    is_number = isinstance(value, Real | Decimal)
    if isinstance(value, int) and value.bit_length() > MAX_VALUE_LENGTH:
        raise InputError(f"`filter` has too large a number for {reprlib.repr(key)}.")
    if not (is_number or isinstance(value, str | date | np.bool_)) or not (text := format_attribute(value)):
        raise InputError(
            f"`filter` has the value {reprlib.repr(value)} for {reprlib.repr(key)}. "
            "Use non-empty text, a finite number, true or false."
        )
    if len(text) > MAX_VALUE_LENGTH:
        raise InputError(f"`filter` has a value of over {MAX_VALUE_LENGTH:,} characters for {reprlib.repr(key)}.")
    if isinstance(value, bool | np.bool_):
        return Operand(text, ValueType.BOOLEAN, float(value))
    if is_number and abs(number := float(text)) < _MAX_EXACT_INTEGER:  # a longer code is compared as text
        return Operand(text, ValueType.NUMBER, number)
    day, seconds = parse_date(text)
    if math.isnan(day):
        return Operand(text, ValueType.TEXT, {"true": 1, "false": 0}.get(text.lower(), math.nan))
    return Operand(text, ValueType.DATE, day) if len(text) == _DATE_LENGTH else Operand(text, ValueType.TIME, seconds)


def _parse_bound(key: str, operator: str, value: object) -> Operand:
    operand = _parse_operand(key, value)
    if operand.type == ValueType.TEXT and not math.isnan(number := parse_numbers([operand.text])[0]):
        return Operand(operand.text, ValueType.NUMBER, number)
    if operand.type in (ValueType.TEXT, ValueType.BOOLEAN):
        raise InputError(
            f"`filter` has `{operator}` {reprlib.repr(value)} for {reprlib.repr(key)}. "
            "Compare with a number or an ISO 8601 date."
        )
    return operand
