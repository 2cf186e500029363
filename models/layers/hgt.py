"""The heterogeneous graph transformer layer (Hu et al., 2020). For each head and each edge s → t of type e:

    a = μ_e · K(x_s) W_att^e Q(x_t)ᵀ / √head_dim,    h_t = Σ softmax(a) · V(x_s) W_msg^e

K, Q and V are linear maps specific to the node type, and the softmax runs over all incoming edges of t. The output is

    LayerNorm(α · A(h_t) + (1 − α) · x_t)

where A and α are specific to the node type. x is `[node_count, dim]`, sorted by type; `dim = head_count · head_dim`.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.layers.typed_edges import ChunkedEdges, FactEdges


class HGT(nn.Module):
    """One HGT layer. Its parameters are named after the symbols in the module docstring."""

    def __init__(self, dim: int, head_count: int, node_type_count: int, edge_type_count: int, dropout: float) -> None:
        super().__init__()
        head_dim = dim // head_count

        def make_near_identity(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.eye(shape[-1]) + torch.randn(*shape, shape[-1]) * 0.3 * shape[-1] ** -0.5)

        self.k, self.q, self.v, self.a = (make_near_identity(node_type_count, dim) for _ in range(4))
        self.w_att = make_near_identity(edge_type_count, head_count, head_dim)
        self.w_msg = make_near_identity(edge_type_count, head_count, head_dim)
        self.priority = nn.Parameter(torch.ones(edge_type_count, head_count))  # μ
        self.skip = nn.Parameter(torch.zeros(node_type_count))  # α = sigmoid(skip)
        self.dropout, self.norm = nn.Dropout(dropout), nn.LayerNorm(dim)

    def compute_attention_weights(self) -> Tensor:
        """Return `μ W_att / √head_dim`, `[edge_type_count, head_count, head_dim, head_dim]`."""
        return self.w_att * self.priority[..., None, None] / math.sqrt(self.w_att.shape[2])

    def forward(
        self, sources: dict[int, Tensor], targets: dict[int, Tensor], edges: Sequence[FactEdges | ChunkedEdges]
    ) -> list[Tensor]:
        """Return the updated embeddings of `targets`, one tensor per node type.

        `sources` and `targets` map a node type to its embeddings, `[nodes_of_type, dim]`. `edges` index the rows of
        the concatenated sources and of the concatenated targets, both in dictionary order.
        """

        def project_nodes(nodes: dict[int, Tensor], weights: Tensor) -> Tensor:
            return torch.cat([embeddings @ weights[node_type] for node_type, embeddings in nodes.items()])

        q, k, v = project_nodes(targets, self.q), project_nodes(sources, self.k), project_nodes(sources, self.v)
        w_att = self.compute_attention_weights()
        terms = [edge_set.compute_attention(q, k, v, w_att, self.w_msg) for edge_set in edges]
        messages, weight_sum, max_logit = map(torch.stack, zip(*terms, strict=True))
        scale = (max_logit - max_logit.amax(0)).exp()  # rescales the edge sets to a common maximum
        attended = (messages * scale[..., None]).sum(0) / (weight_sum * scale).sum(0).clamp(min=1e-20)[..., None]
        attended_by_type = attended.flatten(1).split([len(x) for x in targets.values()])
        return [
            self.norm(torch.lerp(x, self.dropout(h @ self.a[node_type]).to(x.dtype), self.skip[node_type].sigmoid()))
            for (node_type, x), h in zip(targets.items(), attended_by_type, strict=True)
        ]
