"""Evaluate a request's `filter` on all items."""

import reprlib
from collections.abc import Mapping
from typing import Self

import numpy as np

from graphstore.errors import InputError
from graphstore.snapshot import BoolArray, Graph
from models.filtering.column import Column
from models.filtering.conditions import Condition, ValueType, parse_conditions
from models.filtering.keys import ColumnCache, KeyResolver


class ItemFilter:
    """The filters on the items of `graph`. A column is parsed on first use, and threads may share an instance.

    With `previous`, the filter of an earlier version of the graph, a column is not parsed again if its list is the
    same object. The graph's lists and arrays must therefore not be modified in place.
    """

    def __init__(self, graph: Graph, previous: Self | None = None) -> None:
        self._item_count = graph.items
        self._cache: ColumnCache = dict(previous._cache) if previous else {}
        self._resolver = KeyResolver(graph, self._cache)

    def compute_mask(self, conditions: Mapping[str, object]) -> BoolArray:
        """Return whether each item satisfies all `conditions`, as `[item_count]`.

        For an item with variants, one variant must satisfy them together.
        """
        mask, variant_matches = np.ones(self._item_count, bool), []
        for condition in parse_conditions(conditions):
            column, is_match = self._match_rows(condition)
            if len(is_match) == self._item_count:
                mask &= is_match
                continue
            mask &= np.bincount(column.item_by_row[is_match], minlength=self._item_count) > 0
            if condition.is_per_variant:
                variant_matches.append((column, is_match))
        return mask & _match_variants(variant_matches) if len(variant_matches) > 1 else mask

    def _match_rows(self, condition: Condition) -> tuple[Column, BoolArray]:
        """Return the first column of the condition's key, and whether each of its rows satisfies `condition`."""
        key = reprlib.repr(condition.key)
        if not (columns := self._resolver.find_columns(condition.key)):
            raise InputError(f"`filter` has the unknown key {key}. {self._resolver.format_keys()}")
        booleans = [operand for operand in condition.operands if operand.type == ValueType.BOOLEAN]
        for operand in (*booleans[:1], *(bound for _, bound in condition.bounds)):
            if all(column.lacks_type(operand.type) for column in columns):
                raise InputError(
                    f"`filter` compares {key} with the {operand.type} {operand.text}, but it has no value of that "
                    f"type. {self._resolver.format_keys()}"
                )
        first_column, *other_columns = columns
        is_match = first_column.match_rows(condition)
        for column in other_columns:
            is_match |= column.match_rows(condition)[first_column.item_by_row]
        return first_column, ~is_match if condition.is_negated else is_match


def _match_variants(matches: list[tuple[Column, BoolArray]]) -> BoolArray:
    """Return whether one variant of each item has all `matches`, each `[row_count]`, as `[item_count]`.

    A cell with fewer rows than the item has variants, such as one value for the entire item, is ignored.
    """
    variant_counts = np.max([column.row_counts for column, _ in matches], axis=0)
    item_by_variant = np.repeat(np.arange(len(variant_counts)), variant_counts)
    has_all = np.ones(len(item_by_variant), bool)
    for column, is_match in matches:
        is_aligned = column.row_counts == variant_counts
        has_all[is_aligned[item_by_variant]] &= is_match[is_aligned[column.item_by_row]]
    return np.bincount(item_by_variant[has_all], minlength=len(variant_counts)) > 0
