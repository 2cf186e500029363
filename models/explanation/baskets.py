"""The dialogues or users that contain each item, for popularity, co-occurrence and their reasons."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch.nn import functional

from graphstore.snapshot import FloatArray, IntArray, Ragged
from models.matrices import Matrix

MIN_OWNER_COUNT = 2  # of the baskets that a reason counts, so that none rests on one user or reveals their choices


class Baskets:
    """The items of each dialogue or user that the model was fitted on.

    The indexes are built at their first use and do not depend on the size of the catalogue, so one instance serves
    every extension of it. An item index above all of `items` is in no basket.
    """

    def __init__(self, items: Ragged, unit_name: str, user_indices: IntArray | None = None) -> None:
        """`unit_name` is "dialogue" or "user". `user_indices` identifies each basket's user; by default, all differ."""
        self.items, self.unit_name, self._user_indices = items, unit_name, user_indices

    @cached_property
    def _items_by_basket(self) -> Matrix:
        """The binary incidence matrix `[basket_count, highest_item + 2]`. Its last column is empty."""
        matrix = self.items.matrix(int(self.items.values.max(initial=-1)) + 2)
        matrix.sum_duplicates()
        return Matrix(matrix.sign())

    @cached_property
    def _baskets_by_item(self) -> Matrix:
        return Matrix(self._items_by_basket.T)

    @cached_property
    def _item_index(self) -> tuple[list[int], IntArray]:
        """The offsets and values of `_baskets_by_item`, in the types that are fastest to slice and to index with."""
        return self._baskets_by_item.indptr.tolist(), self._baskets_by_item.indices.astype(np.int64, copy=False)

    def _get_item_baskets(self, item: int) -> IntArray:
        offsets, baskets = self._item_index
        return baskets[offsets[item] : offsets[item + 1]] if item + 1 < len(offsets) else baskets[:0]

    def select_items(self, items: Sequence[int]) -> Matrix:
        """Return the binary incidence matrix `[len(items), basket_count]` of `items`."""
        return self._baskets_by_item[np.minimum(items, self._baskets_by_item.shape[0] - 1)]

    def count_by_item(self, item_count: int) -> IntArray:
        """Return `[item_count]`: the number of baskets that contain each item."""
        counts = np.diff(self._baskets_by_item.indptr[:-1]).astype(np.int64)
        return np.pad(counts, (0, item_count - len(counts)))

    def count_shared(self, item: int, item_count: int) -> IntArray:
        """Return `[item_count]`: the number of baskets that contain both `item` and each item."""
        return np.bincount(self._items_by_basket[self._get_item_baskets(item)].indices, minlength=item_count)

    def compare_items(self, sources: Sequence[int], items: Sequence[int]) -> tuple[FloatArray, FloatArray]:
        """Return the numbers of shared baskets and the cosine similarities, both `[len(sources), len(items)]`."""
        item_baskets, source_baskets = ([*map(self._get_item_baskets, rows)] for rows in (items, sources))
        item_counts, source_counts = (np.array([*map(len, rows)]) for rows in (item_baskets, source_baskets))
        # Only the baskets of `items` get a row of `contains_item`. All other baskets share its empty first row.
        baskets, row_by_basket = np.concatenate(item_baskets), np.zeros(len(self.items), np.int64)
        row_by_basket[baskets] = np.arange(1, len(baskets) + 1)
        contains_item = np.zeros((len(baskets) + 1, len(items)), np.float32)
        contains_item[row_by_basket[baskets], np.arange(len(items)).repeat(item_counts)] = 1
        arguments = row_by_basket[np.concatenate(source_baskets)], contains_item, source_counts.cumsum() - source_counts
        indices, table, offsets = map(torch.from_numpy, arguments)
        counts = functional.embedding_bag(indices, table, offsets, mode="sum").numpy()
        # The extra basket of each source shrinks the cosine of rare ones.
        return counts, counts / np.sqrt((source_counts[:, None] + 1) * np.maximum(item_counts, 1), dtype=np.float32)

    def has_several_user_indices(self, count: int, *items: int) -> bool:
        """Return whether the `count` baskets that contain all of `items` belong to at least `MIN_OWNER_COUNT` users."""
        if count < MIN_OWNER_COUNT or self._user_indices is None:
            return count >= MIN_OWNER_COUNT
        baskets, *other_rows = map(self._get_item_baskets, items)
        for row in other_rows:  # each is sorted
            baskets = baskets[row.take(row.searchsorted(baskets), mode="clip") == baskets]
        return len({*self._user_indices[baskets].tolist()}) >= MIN_OWNER_COUNT
