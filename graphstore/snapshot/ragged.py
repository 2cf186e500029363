"""A ragged integer array: rows of unequal length, stored as offsets into one flat array."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

IntArray = NDArray[np.int64]
HalfArray = NDArray[np.float16]
FloatArray = NDArray[np.float32]
BoolArray = NDArray[np.bool_]


def concatenate_ranges(starts: NDArray[np.integer], lengths: NDArray[np.integer]) -> IntArray:
    """Concatenate `range(start, start + length)` over the pairs of `starts` and `lengths`."""
    shifts: IntArray = (starts + lengths - lengths.cumsum()).repeat(lengths)
    return shifts + np.arange(len(shifts))


@dataclass(frozen=True)
class Ragged:
    """Rows of integers in compressed sparse row layout. Row `r` is `values[offsets[r] : offsets[r + 1]]`."""

    offsets: IntArray  # [row_count + 1], starting at 0
    values: IntArray  # [value_count], all rows concatenated

    @classmethod
    def from_lengths(cls, lengths: ArrayLike, values: ArrayLike) -> Self:
        """Split `values` into consecutive rows with these `lengths`."""
        lengths = np.asarray(lengths, np.int64)
        offsets = np.zeros(len(lengths) + 1, np.int64)
        lengths.cumsum(out=offsets[1:])
        return cls(offsets, np.asarray(values, np.int64))

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[int]]) -> Self:
        """Build one row from each of `lists`."""
        return cls.from_lengths([len(row) for row in lists], np.fromiter(chain(*lists), np.int64))

    @classmethod
    def from_pairs(cls, row_indices: IntArray, values: IntArray, row_count: int) -> Self:
        """Put `values[i]` into row `row_indices[i]`, preserving the input order within each row."""
        return cls.from_lengths(
            np.bincount(row_indices, minlength=row_count), values[np.argsort(row_indices, kind="stable")]
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Ragged"]) -> Self:
        """Return the rows of `parts`, in order."""
        return cls.from_lengths(
            np.concatenate([part.lengths for part in parts]), np.concatenate([part.values for part in parts])
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> IntArray:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @property
    def lengths(self) -> IntArray:
        """Return the length of each row, as `[row_count]`."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def row_indices(self) -> IntArray:
        """Return the row of each value, as `[value_count]`."""
        return np.arange(len(self)).repeat(self.lengths)

    @property
    def positions(self) -> IntArray:
        """Return the position of each value within its row, as `[value_count]`."""
        return np.arange(len(self.values)) - self.offsets[:-1].repeat(self.lengths)

    def take_rows(self, rows: IntArray) -> Self:
        """Return the rows with the indices `rows`, in that order. Indices may repeat."""
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        return self.from_lengths(lengths, self.values[concatenate_ranges(starts, lengths)])

    def filter_values(self, mask: NDArray[np.bool_]) -> Self:
        """Keep the values where `mask` (`[value_count]`) is true. The row count is unchanged."""
        values = np.asarray(self.values[mask], np.int64)
        return type(self)(mask.nonzero()[0].searchsorted(self.offsets), values)

    def truncate_rows(self, max_length: int) -> Self:
        """Keep the first `max_length` values of each row."""
        return self.filter_values(self.positions < max_length)

    def deduplicate_values(self) -> Self:
        """Keep the first occurrence of each value within each row."""
        is_first = np.zeros(len(self.values), bool)
        row_value_keys = self.row_indices * (self.values.max(initial=0) + 1) + self.values
        is_first[np.unique(row_value_keys, return_index=True)[1]] = True
        return self.filter_values(is_first)

    def expand_values(self, table: "Ragged") -> Self:
        """Replace each value `v` by the values of `table[v]`. The row count is unchanged."""
        expansions = table.take_rows(self.values)
        return type(self)(expansions.offsets[self.offsets], expansions.values)

    def to_padded(self, fill_value: int, values: NDArray[Any] | None = None, min_width: int = 0) -> NDArray[Any]:
        """Return a dense `[row_count, width, ...]` array, padded on the right with `fill_value`.

        `width` is the maximum of 1, `min_width` and the longest row's length. If `values` (`[value_count, ...]`) is
        passed, it is used instead of `self.values`.
        """
        values = self.values if values is None else values
        shape = (len(self), max(min_width, int(self.lengths.max(initial=1))), *values.shape[1:])
        padded = np.full(shape, fill_value, values.dtype)
        padded[self.row_indices, self.positions] = values
        return padded

    def matrix(self, columns: int) -> "sparse.csr_array[np.float32]":
        """Return the sparse `[row_count, columns]` incidence matrix, with an entry of 1 for each value."""
        ones = np.ones(len(self.values), np.float32)
        return sparse.csr_array((ones, self.values.copy(), self.offsets.copy()), (len(self), columns))
