"""Score a batch on all items, or on a shortlist of items per row, with one set of operations.

A *position* indexes a row's scored items, of which there are `width`. A *table* is a sparse matrix with a fixed number
of entries per item: row i has `weights[i]` in the columns `neighbours[i]`.
"""

import torch
from torch import Tensor
from torch.nn import functional

from graphstore.snapshot import Ragged
from graphstore.snapshot.ragged import concatenate_ranges
from models.tensors.device import to_device, to_tensor_index

_ENTRIES_PER_BLOCK = 2**16  # of a table; keeps the temporaries in the CPU's cache
_SLOTS_PER_BLOCK = 2**20  # row_count × item_count
_ROWS_PER_BLOCK = 32
_GATHERED_ROWS_PER_BLOCK = 4  # where each row gathers a vector per shortlisted item


class Columns:
    """All items, for each of `row_count` rows. A position is an item index."""

    def __init__(self, row_count: int, item_count: int, device: torch.device) -> None:
        self.row_count, self.item_count, self.width, self.device = row_count, item_count, item_count, device

    def get_items(self, positions: Tensor) -> Tensor:
        """Return the items at `positions`. Both are `[row_count, k]`."""
        return positions

    def find_positions(self, items: Tensor) -> Tensor:
        """Return the positions of `items`, with -1 for an item that is not scored. Both are `[row_count, k]`."""
        return items

    def locate_items(self, items: Ragged) -> Ragged:
        """Return the positions of those of each row's `items` that are scored."""
        return items

    def take_values(self, values: Tensor) -> Tensor:
        """Return `values`, `[item_count]` or `[row_count, item_count]`, as `[row_count, width]`. It may be a view."""
        return values.expand(self.row_count, -1)

    def expand_values(self, values: Tensor, fill_value: float) -> Tensor:
        """Return `values`, `[row_count, width]`, as `[row_count, item_count]` with `fill_value` for the other items."""
        return values

    def merge_scores(self, scores: Tensor, fallback_scores: Tensor) -> Tensor:
        """Return `[row_count, item_count]`: `scores` for the scored items, which rank first, then `fallback_scores`.

        `fallback_scores`, `[row_count, item_count]`, may be overwritten.
        """
        return scores

    def multiply_vectors(self, queries: Tensor, item_vectors: Tensor) -> Tensor:
        """Return the products `[row_count, width]` of `queries`, `[row_count, dim]`, and `[item_count, dim]`."""
        return queries @ item_vectors.T

    def multiply_values(self, values: Tensor, item_vectors: Tensor) -> Tensor:
        """Return `[value_count, row_count, dim]`: the sum of `[item_count, dim]`, weighted by the items' `values`."""
        return values @ item_vectors

    def sum_table_rows(self, neighbours: Tensor, weights: Tensor, items: Ragged, values: Tensor) -> Tensor:
        """Return `[value_count, row_count, width]`: the sum of the table rows of each row's `items`, times `values`.

        `values` is `[value_count, len(items.values)]`.
        """
        sums = weights.new_zeros(len(values), self.row_count * self.width)
        row_offsets, sources = (to_device(part, self.device) for part in (items.row_indices * self.width, items.values))
        block_size = _ENTRIES_PER_BLOCK // neighbours.shape[1]
        for entries in (slice(start, start + block_size) for start in range(0, len(sources), block_size)):
            cells = neighbours.index_select(0, sources[entries]).long().add_(row_offsets[entries, None])
            products = (weights.index_select(0, sources[entries]) * values[:, entries, None]).flatten(1)
            sums.scatter_add_(1, cells.view(1, -1).expand_as(products), products)
        return sums.view(len(values), self.row_count, self.width)

    def sum_neighbours(self, neighbours: Tensor, weights: Tensor, values: Tensor) -> Tensor:
        """Return `[value_count, row_count, width]`: each item's weighted sum of `values` over its row of a table.

        `values` is `[value_count, row_count, neighbour_count]`, and `neighbours` indexes its last axis.
        """
        sums = values.new_empty(len(values), self.row_count, self.width)
        for block, block_sums in zip(values.split(_ROWS_PER_BLOCK, 1), sums.split(_ROWS_PER_BLOCK, 1), strict=True):
            block_table = block.flatten(0, 1).T.contiguous()
            products = functional.embedding_bag(neighbours, block_table, mode="sum", per_sample_weights=weights)
            block_sums.copy_(products.T.view_as(block_sums))
        return sums

    def sum_features(self, features: Ragged, weights: Tensor, slots: Tensor, values: Tensor) -> Tensor:
        """Return `[row_count, width]`: each item's weighted sum of `values[row, slots[feature]]` over its `features`.

        `features` has a row per item, and `weights` is aligned with its values.
        """
        indices = slots.index_select(0, to_device(features.values, self.device))
        offsets = to_device(features.offsets[:-1], self.device)
        table = values.T.contiguous()
        return functional.embedding_bag(indices, table, offsets, mode="sum", per_sample_weights=weights).T.contiguous()


class Shortlist(Columns):
    """The distinct `items` of each row, `[row_count, width]`. No operation's cost per row grows with a table's size.

    `thresholds`, `[row_count, 1]`, bounds the fallback scores of the other items from above.
    """

    def __init__(self, items: Tensor, item_count: int, thresholds: Tensor) -> None:
        super().__init__(len(items), item_count, items.device)
        self.items, self.width, self.thresholds = items, items.shape[1], thresholds

    def get_items(self, positions: Tensor) -> Tensor:
        return self.items.gather(1, positions)

    def find_positions(self, items: Tensor) -> Tensor:
        return self._build_slots(slice(None)).gather(1, items).long() - 1

    def _build_slots(self, rows: slice) -> Tensor:
        """Return `[len(rows), item_count]`: one more than each item's position, or 0."""
        items = self.items[rows]
        numbers = torch.arange(1, self.width + 1, dtype=torch.int16, device=self.device)
        return numbers.new_zeros(len(items), self.item_count).scatter_(1, items, numbers.expand_as(items))

    def locate_items(self, items: Ragged) -> Ragged:
        is_match = self.items.cpu().numpy()[items.row_indices] == items.values[:, None]
        return Ragged(items.offsets, is_match.argmax(1)).filter_values(is_match.any(1))

    def take_values(self, values: Tensor) -> Tensor:
        return values.expand(self.row_count, -1).gather(1, self.items)

    def expand_values(self, values: Tensor, fill_value: float) -> Tensor:
        return values.new_full((self.row_count, self.item_count), fill_value).scatter_(1, self.items, values)

    def merge_scores(self, scores: Tensor, fallback_scores: Tensor) -> Tensor:
        return fallback_scores.scatter_(1, self.items, scores + (self.thresholds - scores.amin(1, keepdim=True)))

    def multiply_vectors(self, queries: Tensor, item_vectors: Tensor) -> Tensor:
        blocks = zip(*(part.split(_GATHERED_ROWS_PER_BLOCK) for part in (self.items, queries[:, :, None])), strict=True)
        return torch.cat([functional.embedding(items, item_vectors) @ block for items, block in blocks])[:, :, 0]

    def multiply_values(self, values: Tensor, item_vectors: Tensor) -> Tensor:
        return (values.transpose(0, 1) @ functional.embedding(self.items, item_vectors)).transpose(0, 1)

    def sum_table_rows(self, neighbours: Tensor, weights: Tensor, items: Ragged, values: Tensor) -> Tensor:
        sums = weights.new_zeros(len(values), self.row_count * (self.width + 1))  # slot 0 takes the other items
        all_rows, all_sources = to_tensor_index(items, self.device)
        block_size = _SLOTS_PER_BLOCK // self.item_count + 1
        for start in range(0, self.row_count, block_size):
            entries = slice(items.offsets[start], items.offsets[min(start + block_size, self.row_count)])
            rows, sources = all_rows[entries, None], all_sources[entries]
            cells = neighbours.index_select(0, sources) + (rows - start) * self.item_count
            slots = self._build_slots(slice(start, start + block_size)).view(-1).index_select(0, cells.view(-1))
            products = (weights.index_select(0, sources) * values[:, entries, None]).flatten(1)
            cells = slots.view_as(cells) + rows * (self.width + 1)
            sums.scatter_add_(1, cells.view(1, -1).expand_as(products), products)
        return sums.view(len(values), self.row_count, self.width + 1)[:, :, 1:]

    def sum_neighbours(self, neighbours: Tensor, weights: Tensor, values: Tensor) -> Tensor:
        sums, block_size = [], _ENTRIES_PER_BLOCK // (self.width * neighbours.shape[1]) + 1
        row_offsets = torch.arange(block_size, dtype=neighbours.dtype, device=self.device) * values.shape[2]
        tables = torch.stack(values.unbind(), 2).split(block_size)
        for items, table in zip(self.items.split(block_size), tables, strict=True):
            indices = functional.embedding(items, neighbours).add_(row_offsets[: len(items), None, None]).flatten(0, 1)
            factors = weights.index_select(0, items.flatten())
            sums.append(functional.embedding_bag(indices, table.flatten(0, 1), mode="sum", per_sample_weights=factors))
        return torch.cat(sums).T.contiguous().view(len(values), self.row_count, self.width)

    def sum_features(self, features: Ragged, weights: Tensor, slots: Tensor, values: Tensor) -> Tensor:
        items = self.items.flatten().cpu().numpy()
        lengths = features.offsets[items + 1] - features.offsets[items]
        entries = Ragged.from_lengths(lengths, concatenate_ranges(features.offsets[items], lengths))
        rows = to_device(entries.row_indices, self.device)
        indices = slots.index_select(0, to_device(features.values[entries.values], self.device))
        products = values.view(-1).index_select(0, rows // self.width * values.shape[1] + indices)
        products *= weights.index_select(0, to_device(entries.values, self.device))
        return values.new_zeros(len(items)).scatter_add_(0, rows, products).view_as(self.items)
