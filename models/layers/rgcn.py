"""Relational graph convolution with basis decomposition (Schlichtkrull et al., 2018).

    x'_i = W_0 x_i + b + Σ_r Σ_{j ∈ N_r(i)} W_r x_j / |N_r(i)|,    W_r = Σ_b a_rb V_b

An edge (head, relation, tail) passes a message from its head to its tail.
"""

import numpy as np
import torch
from torch import Tensor, nn

from graphstore.snapshot import IntArray
from models.layers.relation_blocks import RelationBlocks
from models.layers.sparse import Sparse
from models.matrices import Matrix


class RelationalEdges:
    """Typed edges, factored as `scatter @ W(gather @ x)` so that each W_r multiplies as few rows as possible.

    A relation with fewer heads than tails, such as from genres to films, has one row per head. Any other relation has
    one row per tail, which is the mean of its heads.
    """

    def __init__(
        self, head: IntArray, relation: IntArray, tail: IntArray, node_count: int, relation_count: int
    ) -> None:
        self.relation_count = relation_count
        head_keys, tail_keys = relation * node_count + head, relation * node_count + tail
        distinct_tail_keys, tail_indices, degrees = np.unique(tail_keys, return_inverse=True, return_counts=True)
        head_counts, tail_counts = (
            np.bincount(keys // node_count, minlength=relation_count)
            for keys in (np.unique(head_keys), distinct_tail_keys)
        )
        is_by_head = (head_counts < tail_counts)[relation]
        keys, rows, edge_counts = np.unique(
            np.where(is_by_head, head_keys, tail_keys), return_inverse=True, return_counts=True
        )
        self.blocks = RelationBlocks(keys // node_count)
        slots, shape = self.blocks.slot_by_row[rows], (self.blocks.slot_count, node_count)
        # The matrices sum duplicate entries, so a row gathers the mean over its edges.
        self.gather = Sparse(Matrix((1 / edge_counts[rows], (slots, head)), shape, dtype=np.float32))
        self.scatter = Sparse(Matrix((1 / degrees[tail_indices], (tail, slots)), shape[::-1], dtype=np.float32))


class RGCN(nn.Module):
    """One R-GCN layer, without an activation function."""

    def __init__(self, dim: int, relation_count: int, basis_count: int) -> None:
        super().__init__()
        self.bases = nn.Parameter(torch.randn(basis_count, dim, dim) * dim**-0.5)  # V
        self.coefficients = nn.Parameter(torch.randn(relation_count, basis_count) * 0.5 * basis_count**-0.5)  # a
        self.root = nn.Parameter(torch.eye(dim))  # W_0
        self.bias = nn.Parameter(torch.zeros(dim))

    def forward(self, x: Tensor, edges: RelationalEdges) -> Tensor:
        """Return the updated node embeddings. `x` and the result are `[node_count, dim]`."""
        weights = torch.tensordot(self.coefficients, self.bases, 1)
        messages = edges.blocks.transform_slots(edges.gather @ x, weights)
        return torch.addmm(self.bias, x, self.root).add_(edges.scatter @ messages)
