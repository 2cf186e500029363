"""Variable-length lists that stay on a device, and batches of them whose shapes do not depend on the samples."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from graphstore.snapshot import IntArray, Ragged
from models.layers.sparse import SparseTensor
from models.tensors.device import to_device
from models.tensors.static_shapes import expand_ranges

_OVERFLOW_EXPONENT = 16  # a random batch exceeds its capacity with a probability below exp(-16), or 1e-7


class RaggedBatch(SparseTensor):
    """The lists of a batch, as the rows of a sparse matrix. The last row ends in padding entries of weight 0."""

    def __init__(
        self, offsets: Tensor, columns: Tensor, weights: Tensor, features: Tensor, rows: Tensor, max_length: int
    ) -> None:
        super().__init__(offsets, columns, weights)
        self.max_length = max_length  # of any list of the table, and at least 1
        self.features, self.rows = features, rows  # [entry_count, feature_count], [entry_count]

    def sum_rows(self, values: Tensor) -> Tensor:
        """Return the sum of each row's `values`: `[entry_count, ...]` to `[row_count, ...]`."""
        return values.new_zeros(len(self), *values.shape[1:]).index_add(0, self.rows, values)

    def average_rows(self, values: Tensor, weights: Tensor) -> Tensor:
        """Return each row's mean of `values`, `[entry_count, dim]`, under `weights`. A row without weight gives 0."""
        totals = self.sum_rows(weights)
        return self.sum_rows(values * (weights / totals.where(totals > 0, 1).index_select(0, self.rows))[:, None])

    def pad_rows(self, values: Tensor, width: int) -> Tensor:
        """Return each row's first `width` values, padded with 0: `[entry_count, ...]` to `[row_count, width, ...]`."""
        entries = self.offsets[:-1, None] + torch.arange(width, device=values.device)
        entries = entries.where(entries < self.offsets[1:, None], len(values))
        return torch.cat([values, values.new_zeros(1, *values.shape[1:])])[entries]


class RaggedTable:
    """The `lists` of a set of samples, on `device`, with a weight (by default 1) and features for each value.

    `rows_by_sample`, `[sample_count, list_count]`, selects each sample's lists. By default, sample i has list i.
    """

    def __init__(
        self,
        lists: Ragged,
        device: torch.device,
        weights: NDArray[Any] | None = None,
        features: NDArray[Any] | None = None,
        rows_by_sample: IntArray | None = None,
    ) -> None:
        entry_count = len(lists.values)
        rows = np.arange(len(lists))[:, None] if rows_by_sample is None else rows_by_sample
        lengths = lists.lengths[rows]
        self._starts, self._lengths = to_device(lists.offsets[rows], device), to_device(lengths, device)
        self._values = to_device(lists.values, device)
        self._weights = None if weights is None else to_device(weights.astype(np.float32, copy=False), device)
        self._features = to_device(np.empty((entry_count, 0), np.float32) if features is None else features, device)
        self._entry_counts, self._max_length = lengths.sum(1), int(lengths.max(initial=1))
        self._capacity_by_size: dict[int, int] = {}

    def _compute_capacity(self, batch_size: int) -> int:
        """Return the entry count of a batch, which is exact if it has all samples, and else Bernstein's bound."""
        counts = self._entry_counts
        if batch_size == len(counts):
            return int(counts.sum())
        margin = math.sqrt(2 * _OVERFLOW_EXPONENT * batch_size * counts.var()) + _OVERFLOW_EXPONENT * counts.max()
        return int(min(batch_size * counts.mean() + margin, batch_size * counts.max()))

    def take_batch(self, samples: Tensor) -> RaggedBatch:
        """Return the lists of `samples`, which must be all the samples or a random subset.

        The shapes depend only on `len(samples)`, and nothing is read from the device. Entries past the capacity are
        dropped.
        """
        if (capacity := self._capacity_by_size.get(len(samples))) is None:
            capacity = self._capacity_by_size[len(samples)] = self._compute_capacity(len(samples))
        starts, lengths = self._starts[samples].view(-1), self._lengths[samples].view(-1)
        offsets, rows, entries, is_entry = expand_ranges(starts, lengths, capacity)
        weights = is_entry.float() if self._weights is None else self._weights.index_select(0, entries).mul_(is_entry)
        features = self._features.index_select(0, entries).float()
        return RaggedBatch(offsets, self._values.index_select(0, entries), weights, features, rows, self._max_length)
