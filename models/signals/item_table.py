"""A sparse item-to-item matrix with a fixed number of entries per item, stored as buffers."""

import torch
from torch import Tensor, nn

from graphstore.snapshot import Ragged
from models.tensors.columns import Columns
from models.tensors.top_k import find_top_columns

_MAX_ENTRIES = 2**21  # item_count × width, as far as _MIN_WIDTH allows
_MIN_WIDTH, _MAX_WIDTH = 32, 256


class ItemTable(nn.Module):
    """A matrix B, `[item_count, item_count]`, that keeps the largest entries of each row. Unused entries are 0."""

    neighbours: Tensor  # [item_count, width]: column indices
    weights: Tensor  # [item_count, width]

    def __init__(self, item_count: int) -> None:
        super().__init__()
        width = min(max(_MAX_ENTRIES // item_count, _MIN_WIDTH), _MAX_WIDTH, item_count)
        self.register_buffer("neighbours", torch.zeros(item_count, width, dtype=torch.int32))
        self.register_buffer("weights", torch.zeros(item_count, width))

    def set_rows(self, rows: Tensor, values: Tensor, columns: Tensor) -> None:
        """Set `rows` to the entries of largest magnitude of `values`, `[len(rows), len(columns)]`."""
        indices = find_top_columns(values.abs(), self.weights.shape[1])
        self.weights[rows] = 0
        self.weights[rows, : indices.shape[1]] = values.gather(1, indices)
        self.neighbours[rows, : indices.shape[1]] = columns[indices].int()

    def sum_rows(self, items: Ragged, values: Tensor, columns: Columns) -> Tensor:
        """Return `x B`, `[value_count, sample_count, width]`, where x has `[value_count, len(items.values)]`."""
        return columns.sum_table_rows(self.neighbours, self.weights, items, values)
