"""The edge sets that an HGT layer attends over. Each computes its terms of the softmax of `models.layers.hgt`."""

from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from graphstore.snapshot import IntArray, Ragged
from models.layers.relation_blocks import RelationBlocks
from models.layers.sparse import Sparse
from models.matrices import Matrix, build_selection_matrix
from models.tensors.device import to_device
from models.tensors.static_shapes import Capacities, expand_ranges

_MIN_LOGIT, _MASKED_LOGIT = -1e20, -1e30  # a masked edge has no weight even if its target has no other edge
_CHUNK_WIDTH_RANGE = 4, 32


class PartialAttention(NamedTuple):
    """One edge set's terms of each target's softmax. `HGT.forward` merges and normalizes them."""

    messages: Tensor  # [target_count, head_count, head_dim]: Σ exp(a − max_logit) · message
    weight_sum: Tensor  # [target_count, head_count]: Σ exp(a − max_logit)
    max_logit: Tensor  # [target_count, head_count]; at most _MIN_LOGIT for a target without edges


def to_block_diagonal(weights: Tensor) -> Tensor:
    """Convert `[type_count, head_count, head_dim, head_dim]` to block-diagonal matrices, `[type_count, dim, dim]`."""
    blocks = weights.permute(0, 2, 3, 1).diag_embed(dim1=1, dim2=3)
    return blocks.flatten(3).flatten(1, 2)


class FactEdges:
    """A constant set of edges `head → tail`, each of the single type `relation`. The arrays are `[edge_count]`.

    Edges with the same relation and tail share a slot, so a relation's matrices are applied once per slot.
    """

    def __init__(self, head: IntArray, relation: IntArray, tail: IntArray, node_count: int, type_count: int) -> None:
        keys, row_by_edge = np.unique(relation * node_count + tail, return_inverse=True)
        self._blocks = blocks = RelationBlocks(keys // node_count)
        self._type_count, self._get_tails = type_count, cache(partial(to_device, tail))
        self._sources = Sparse(build_selection_matrix(head, node_count))
        entries = np.ones(len(keys), np.float32), (blocks.slot_by_row, keys % node_count)
        self._targets = Sparse(Matrix(entries, (blocks.slot_count, node_count)))
        self._slots = Sparse(build_selection_matrix(blocks.slot_by_row[row_by_edge], blocks.slot_count))
        self._sum_by_slot, self._sum_by_target = self._slots.transpose(), self._targets.transpose()

    def compute_attention(self, q: Tensor, k: Tensor, v: Tensor, w_att: Tensor, w_msg: Tensor) -> PartialAttention:
        """Return the softmax terms of these edges.

        `q` is `[target_count, dim]`, `k` and `v` are `[node_count, dim]`, and `w_att` and `w_msg` are
        `[edge_type_count, head_count, head_dim, head_dim]`.
        """
        head_shape, tails = w_att.shape[1:3], self._get_tails(q.device)
        w_att, w_msg = (to_block_diagonal(weights[: self._type_count]) for weights in (w_att, w_msg))
        edge_queries = self._slots @ self._blocks.transform_slots(self._targets @ q, w_att.mT)
        logits = ((self._sources @ k) * edge_queries).unflatten(1, head_shape).sum(2)  # [edge_count, head_count]
        max_logit = logits.new_full((len(q), head_shape[0]), _MIN_LOGIT).scatter_reduce(
            0, tails[:, None].expand_as(logits), logits.detach(), "amax"
        )
        weights = (logits - max_logit[tails]).exp()
        value_sums = self._sum_by_slot @ ((self._sources @ v).unflatten(1, head_shape) * weights[..., None]).flatten(1)
        messages = self._sum_by_target @ self._blocks.transform_slots(value_sums, w_msg)
        weight_sum = self._sum_by_target @ (self._sum_by_slot @ weights)
        return PartialAttention(messages.unflatten(1, head_shape), weight_sum, max_logit)


class ChunkedEdges(NamedTuple):
    """Edges in chunks of equal width that each have one target, so that attention is two batched matrix products."""

    edge_types: slice
    target_rows: slice  # of the layer's targets
    targets: Tensor  # [chunk_count]: indices into `target_rows`
    sources: Tensor  # [chunk_count, width]
    is_masked: Tensor  # [chunk_count, 1 or type_count, width]

    def compute_attention(self, q: Tensor, k: Tensor, v: Tensor, w_att: Tensor, w_msg: Tensor) -> PartialAttention:
        """Return the softmax terms of these edges. The shapes are those of `FactEdges.compute_attention`."""
        (head_count, head_dim), rows, targets = w_att.shape[1:3], self.target_rows, self.targets
        # Subscripts: n is the target, h the head, p the edge type; i and j run over head_dim.
        queries = torch.einsum("nhj,phij->hnpi", q[rows].unflatten(1, (head_count, -1)), w_att[self.edge_types])
        heads = torch.arange(head_count, device=q.device)[:, None, None]
        source_rows = heads.add(self.sources, alpha=head_count)  # [head_count, chunk_count, width]
        keys, values = (
            table.view(-1, head_dim).index_select(0, source_rows.view(-1)).unflatten(0, source_rows.shape)
            for table in (k, v)
        )
        # [head_count, chunk_count, type_count, width]
        logits = (queries.index_select(1, targets) @ keys.mT).float().masked_fill(self.is_masked, _MASKED_LOGIT)
        max_logit = logits.new_full(queries.shape[:2], _MIN_LOGIT).scatter_reduce(
            1, targets.expand(head_count, -1), logits.detach().amax((2, 3)), "amax"
        )
        weights = (logits - max_logit.index_select(1, targets)[..., None, None]).exp_()
        value_sums = queries.new_zeros(queries.shape).index_add(1, targets, weights @ values)
        messages = torch.einsum("hnpi,phij->nhj", value_sums, w_msg[self.edge_types])
        weight_sum = torch.zeros_like(max_logit).index_add(1, targets, weights.sum((2, 3)))
        padding = 0, 0, rows.start, len(q) - rows.stop
        return PartialAttention(
            functional.pad(messages, (0, 0, *padding)),
            functional.pad(weight_sum.T, padding),
            functional.pad(max_logit.T, padding, value=_MIN_LOGIT),
        )


class EdgeChunks:
    """The incoming edges of a range of targets, on `device`.

    `edges_by_target` lists indices into `sources` and `types`. Without `types`, an edge exists once for every type in
    `edge_types`, but is stored only once.
    """

    def __init__(
        self,
        edges_by_target: Ragged,
        sources: IntArray,
        edge_types: slice,
        device: torch.device,
        types: IntArray | None = None,
    ) -> None:
        degrees, self._edge_types = edges_by_target.lengths, edge_types
        width = int(np.clip(degrees.sum() // max(int(np.count_nonzero(degrees)), 1), *_CHUNK_WIDTH_RANGE))
        counts = np.append(-(-degrees // width), 0)  # the last target is padding
        starts = counts.cumsum() - counts
        edges = np.full((max(counts.sum(), 1), width), -1)
        edges.ravel()[starts[edges_by_target.row_indices] * width + edges_by_target.positions] = edges_by_target.values
        self._starts, self._counts = to_device(starts, device), to_device(counts, device)
        self._edges, self._sources = to_device(edges.clip(min=0), device), to_device(sources[edges], device)
        self._is_padding = to_device(edges < 0, device)
        self._types = None if types is None else to_device(types[edges] - edge_types.start, device)

    def select_edges(
        self, targets: Tensor, first_row: int, capacities: Capacities, is_visible: Tensor | None = None
    ) -> ChunkedEdges:
        """Return the edges into `targets`, which are a layer's targets from `first_row` on.

        The index after the last target is padding. An edge is masked where `is_visible` is False.
        """
        counts, edge_types = self._counts[targets], self._edge_types
        capacity = capacities.get_capacity(f"chunks of {edge_types}", counts)
        _, rows, chunks, is_chunk = expand_ranges(self._starts[targets], counts, capacity)
        is_masked = self._is_padding[chunks] | ~is_chunk[:, None]
        if is_visible is not None:
            is_masked |= ~is_visible[self._edges[chunks]]
        is_masked = is_masked[:, None]
        if self._types is not None:
            all_types = torch.arange(edge_types.stop - edge_types.start, device=targets.device)[:, None]
            is_masked = is_masked | (self._types[chunks][:, None] != all_types)
        return ChunkedEdges(
            edge_types, slice(first_row, first_row + len(targets)), rows, self._sources[chunks], is_masked
        )

    def select_all_edges(self, first_row: int, is_visible: Tensor | None = None) -> ChunkedEdges:
        """Return `select_edges` of all targets."""
        targets = torch.arange(len(self._counts) - 1, device=self._counts.device)
        return self.select_edges(
            targets, first_row, Capacities({f"chunks of {self._edge_types}": len(self._edges)}), is_visible
        )
