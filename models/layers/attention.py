"""Multi-head attention (Vaswani et al., 2017) and attention pooling. For each head:

    Attention(Q, K, V) = softmax(Q Kᵀ / √head_dim) V,    head_dim = dim / head_count

A query whose memory is entirely masked gives zeros.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class AttentionMemory(NamedTuple):
    """The projected keys and values of a sequence, reusable across queries."""

    keys: Tensor  # [batch_size, head_count, memory_length, head_dim]
    values: Tensor  # same shape as `keys`
    mask: Tensor | None  # [batch_size, memory_length]; False at padding


class MultiHeadAttention(nn.Module):
    """Scaled dot-product attention, with the memory projected separately from the queries."""

    def __init__(self, dim: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.query = nn.Linear(dim, dim)
        self.key_value = nn.Linear(dim, 2 * dim, bias=False)
        self.out = nn.Linear(dim, dim, bias=False)

    def project_memory(self, rows: Tensor, mask: Tensor | None = None) -> AttentionMemory:
        """Project `rows`, `[batch_size, memory_length, dim]`, to keys and values. `mask` is False at padding."""
        keys, values = self.key_value(rows).unflatten(-1, (2, self.head_count, -1)).permute(2, 0, 3, 1, 4)
        return AttentionMemory(keys, values, mask)

    def forward(self, rows: Tensor, memory: AttentionMemory, *, causal: bool = False) -> Tensor:
        """Attend from `rows` to `memory`. `rows` and the result are `[batch_size, query_length, dim]`.

        With `causal`, query i attends only to the memory positions up to i.
        """
        queries = self.query(rows).unflatten(-1, (self.head_count, -1)).transpose(1, 2)
        mask = None if memory.mask is None else memory.mask[:, None, None]
        attended = functional.scaled_dot_product_attention(queries, memory.keys, memory.values, mask, is_causal=causal)
        output: Tensor = self.out(attended.transpose(1, 2).flatten(2))
        return output


def compute_masked_mean(rows: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean of `rows`: `[batch_size, length, dim]` to `[batch_size, dim]`.

    `weights` is `[batch_size, length]` and may be boolean. A sample whose weights are all 0 gives zeros.
    """
    weights = weights.to(rows.dtype)
    return (rows * (weights / weights.sum(1, keepdim=True).clamp(min=1e-9))[..., None]).sum(1)


class AttentionPooling(nn.Module):
    """Additive attention pooling: `Σ softmax(b · tanh(A x)) x` over the unmasked rows x."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(dim, dim), nn.Tanh(), nn.Linear(dim, 1, bias=False))

    def forward(self, rows: Tensor, mask: Tensor) -> Tensor:
        """Pool `rows`: `[batch_size, length, dim]` to `[batch_size, dim]`.

        `mask` is `[batch_size, length]` and False at padding.
        """
        logits = self.score(rows).squeeze(-1).masked_fill(~mask, -1e4)
        return compute_masked_mean(rows, torch.softmax(logits, 1) * mask)
