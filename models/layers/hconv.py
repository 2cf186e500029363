"""Hypergraph convolution (Bai et al., 2021) over a batch of small hypergraphs.

    X' = V⁻¹ N E⁻¹ Nᵀ X W,    where W is the mean of the heads' matrices

X is `[node_count, dim]` and N is one hypergraph's incidence matrix, `[node_count, hyperedge_count]`. The diagonal
matrices V and E hold the node and hyperedge degrees within that hypergraph. The layer is linear, so a readout matrix R
applied after L layers gives

    R (V⁻¹ N E⁻¹ Nᵀ)^(L-1) V⁻¹ N  ·  E⁻¹ Nᵀ X  ·  W_1 … W_L

The first factor has no parameters, and `HypergraphBatch` precomputes it. The second holds each hyperedge's mean
embedding and is shared by all hypergraphs. `HConv` applies the third.
"""

import numpy as np
import torch
from torch import Tensor, nn

from graphstore.snapshot import IntArray, Ragged
from models.matrices import Matrix, build_selection_matrix, normalized


class HypergraphBatch:
    """Several hypergraphs, combined in one block-diagonal incidence matrix.

    `hyperedges` lists the nodes of each hyperedge, and `hyperedge_rows` lists each hypergraph's rows of `hyperedges`.
    A local node is a distinct (hypergraph, node) pair.
    """

    def __init__(self, hyperedge_rows: Ragged, hyperedges: Ragged, node_count: int) -> None:
        members = hyperedges.take_rows(hyperedge_rows.values)
        self._hyperedge_rows, self._node_count, self._hyperedge_count = hyperedge_rows, node_count, len(hyperedges)
        self._node_keys, local_nodes = np.unique(
            hyperedge_rows.row_indices[members.row_indices] * node_count + members.values, return_inverse=True
        )
        incidence = Ragged(members.offsets, local_nodes).matrix(len(self._node_keys))  # Nᵀ
        self._to_hyperedges = normalized(incidence)  # E⁻¹ Nᵀ
        self._to_nodes = normalized(Matrix(incidence.T))  # V⁻¹ N
        self.node_counts: IntArray = np.bincount(self._node_keys // node_count, minlength=len(hyperedge_rows))

    def build_mean_readout(self) -> Matrix:
        """Return the readout that averages each hypergraph's nodes, `[hypergraph_count, local_node_count]`."""
        local_node_count = len(self._node_keys)
        return normalized(Ragged.from_lengths(self.node_counts, np.arange(local_node_count)).matrix(local_node_count))

    def build_node_readout(self, nodes: Ragged) -> Matrix:
        """Return the readout that selects `nodes`, `[len(nodes.values), local_node_count]`.

        `nodes` has one row per hypergraph, and each node must belong to its row's hypergraph.
        """
        local_nodes = self._node_keys.searchsorted(nodes.row_indices * self._node_count + nodes.values)
        return build_selection_matrix(local_nodes, len(self._node_keys))

    def propagate_readout(self, readout: Matrix, layer_count: int) -> Matrix:
        """Return the weight of each hyperedge's mean in each row of `readout`, `[readout_rows, len(hyperedges)]`."""
        weights = readout @ self._to_nodes
        for _ in range(layer_count - 1):
            weights = weights @ self._to_hyperedges @ self._to_nodes
        shape = (weights.shape[0], self._hyperedge_count)
        return Matrix((weights.data, self._hyperedge_rows.values[weights.indices], weights.indptr), shape)


class HConv(nn.Module):
    """The parameters `W_1 … W_L` of a stack of hypergraph convolutions."""

    def __init__(self, dim: int, head_count: int, layer_count: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.eye(dim) + torch.randn(layer_count, head_count, dim, dim) * 0.5 * dim**-0.5)

    def forward(self, propagated: Tensor) -> Tensor:
        """Multiply `propagated`, `[readout_rows, dim]`, by each layer's matrix in turn."""
        for weight in self.weights.mean(1):
            propagated = propagated @ weight
        return propagated
