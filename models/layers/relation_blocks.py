"""The product `Y_i = X_i W_r` for rows i that each have a relation r, as one batched matrix product."""

from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from graphstore.snapshot import IntArray
from models.tensors.device import to_device

_BLOCKS_PER_RELATION = 4  # on average, so that about an eighth of the slots are padding


class RelationBlocks:
    """A layout of rows in equal blocks of slots, where each block has one relation.

    `relations` is the sorted relation of each row, and `slot_by_row` is where that row belongs. The sparse matrices
    before and after the product index slots, so the padding costs no copy.
    """

    def __init__(self, relations: IntArray) -> None:
        used_relations, first_rows, row_counts = np.unique(relations, return_index=True, return_counts=True)
        self._block_size = len(relations) // (_BLOCKS_PER_RELATION * len(used_relations) + 1) + 1
        block_counts = -(-row_counts // self._block_size)
        first_slots = (block_counts.cumsum() - block_counts) * self._block_size
        self.slot_by_row: IntArray = np.arange(len(relations)) + np.repeat(first_slots - first_rows, row_counts)
        self.slot_count = int(block_counts.sum()) * self._block_size
        self._get_block_relations = cache(partial(to_device, np.repeat(used_relations, block_counts)))

    def transform_slots(self, slots: Tensor, weights: Tensor) -> Tensor:
        """Multiply each of `slots`, `[slot_count, dim]`, by its relation's matrix in `[relation_count, dim, dim]`."""
        block_weights = weights.index_select(0, self._get_block_relations(weights.device))
        return torch.bmm(slots.unflatten(0, (len(block_weights), self._block_size)), block_weights).flatten(0, 1)
