"""One column of the catalogue as arrays, on which a condition is evaluated."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from graphstore.snapshot import BoolArray, IntArray, Ragged
from graphstore.text.attributes import VARIANT_SEPARATOR
from models.filtering.cells import parse_booleans, parse_date, parse_numbers, split_elements
from models.filtering.conditions import COMPARISONS, Condition, ValueType


def encode_texts(texts: Sequence[str]) -> tuple[IntArray, list[str]]:
    """Return the index of each of `texts` among the distinct texts, as `[text_count]`, and the distinct texts."""
    index_by_text = {text: index for index, text in enumerate(dict.fromkeys(texts))}
    return np.fromiter(map(index_by_text.__getitem__, texts), np.int64, len(texts)), list(index_by_text)


def _split_texts(texts: Iterable[str], split_text: Callable[[str], list[str]]) -> tuple[Ragged, list[str]]:
    """Return the parts of each of `texts` as indices, `[text_count, *]`, and the distinct parts."""
    parts = list(map(split_text, texts))
    indices, distinct_parts = encode_texts([part for text_parts in parts for part in text_parts])
    return Ragged.from_lengths(np.fromiter(map(len, parts), np.int64), indices), distinct_parts


class Column:
    """The values of each item. An item has one row per variant, or one row for all, and a row has several values.

    Each distinct value is parsed once for each `ValueType`, on first use.
    """

    def __init__(
        self,
        row_counts: IntArray,
        row_values: Ragged,
        values: Sequence[str],
        list_aliases: Callable[[int], Iterable[str]] = lambda _: (),
    ) -> None:
        """`row_counts` is `[item_count]`, and `row_values`, `[row_count, *]`, indexes `values`.

        `list_aliases` returns the other texts that equal the value with a given index.
        """
        self.row_counts, self._values, self._list_aliases = row_counts, values, list_aliases
        self.item_by_row = np.repeat(np.arange(len(row_counts)), row_counts)
        self._entry_rows, self._entry_values = row_values.row_indices, row_values.values
        self._numbers_by_type: dict[ValueType, NDArray[np.float64]] = {}

    @classmethod
    def from_cells(cls, cells: Sequence[str]) -> Self:
        """Build a column from `cells`, `[item_count]`, in the format of `graphstore.text.attributes`."""
        cell_indices, distinct_cells = encode_texts(cells)
        lines_by_cell, lines = _split_texts(distinct_cells, lambda cell: cell.split(VARIANT_SEPARATOR))
        values_by_line, values = _split_texts(lines, split_elements)
        lines_by_item = lines_by_cell.take_rows(cell_indices)
        return cls(lines_by_item.lengths, values_by_line.take_rows(lines_by_item.values), values)

    def lacks_type(self, value_type: ValueType) -> bool:
        """Return whether the column has values, but none of `value_type`."""
        return bool(self._values) and bool(np.isnan(self._get_numbers(value_type)).all())

    def match_rows(self, condition: Condition) -> BoolArray:
        """Return whether each row has a value that `condition` selects, as `[row_count]`. Negation is not applied."""
        is_match = np.zeros(len(self.item_by_row), bool)
        is_match[self._entry_rows[self._match_values(condition)[self._entry_values]]] = True
        return is_match

    def _match_values(self, condition: Condition) -> BoolArray:
        is_match = np.full(len(self._values), bool(condition.bounds))
        for operator, bound in condition.bounds:
            is_match &= COMPARISONS[operator](self._get_numbers(bound.type), bound.number)
        numbers_by_type = defaultdict(list)
        for operand in condition.operands:
            if operand.type != ValueType.BOOLEAN:
                is_match[self._indices_by_text.get(operand.text.casefold(), [])] = True
            if not np.isnan(operand.number):  # the text `true` also equals `yes` and `1`
                value_type = ValueType.BOOLEAN if operand.type == ValueType.TEXT else operand.type
                numbers_by_type[value_type].append(operand.number)
        for value_type, numbers in numbers_by_type.items():
            is_match |= np.isin(self._get_numbers(value_type), numbers)
        return is_match

    @cached_property
    def _indices_by_text(self) -> dict[str, list[int]]:
        indices_by_text = defaultdict(list)
        for index, value in enumerate(self._values):
            for text in {value, *self._list_aliases(index)}:
                indices_by_text[text.casefold()].append(index)
        return indices_by_text

    def _get_numbers(self, value_type: ValueType) -> NDArray[np.float64]:
        """Return the values as `value_type`, `[value_count]`, with NaN for those of another type."""
        if value_type not in self._numbers_by_type:
            if value_type == ValueType.NUMBER:
                numbers = parse_numbers(self._values)
            elif value_type == ValueType.BOOLEAN:
                numbers = parse_booleans(self._values, self._get_numbers(ValueType.NUMBER).tolist())
            else:
                numbers = [parse_date(value)[value_type == ValueType.TIME] for value in self._values]
            self._numbers_by_type[value_type] = np.array(numbers, np.float64)
        return self._numbers_by_type[value_type]
