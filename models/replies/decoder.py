"""One layer of HyCoRec's reply decoder.

    A0 = MHA(Y, Y, Y)    Ad = MHA(A0, D, D)    A1 = MHA(Ad, P_con, P_con)
    A4 = β · MHA(A1, P_c, P_c) + (1 − β) · MHA(A1, P_h, P_h)    Y' = FFN(A4)

D is the encoded dialogue, and P_con fuses the current preference P_c with the historical preference P_h. Each sublayer
normalizes its input and has a residual connection.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from models.layers.attention import AttentionMemory, MultiHeadAttention


class AttentionSource(NamedTuple):
    """A sequence that the decoder attends to."""

    rows: Tensor  # [batch_size, length, dim]
    mask: Tensor  # [batch_size, length], false for padding


class KeyValueCache:
    """One layer's self-attention keys and values for the words decoded so far."""

    def __init__(self) -> None:
        self.memory: AttentionMemory | None = None

    def extend_memory(self, new: AttentionMemory) -> AttentionMemory:
        """Append the keys and values of `new` along the length axis, and return the extended memory."""
        cached = self.memory
        if cached is not None:
            keys, values = torch.cat([cached.keys, new.keys], 2), torch.cat([cached.values, new.values], 2)
            new = AttentionMemory(keys, values, None)
        self.memory = new
        return new


class DecoderLayer(nn.Module):
    """Causal self-attention, cross-attention to the dialogue and the preferences, and a feed-forward network."""

    def __init__(self, dim: int, head_count: int, beta: float, dropout: float) -> None:
        super().__init__()
        self.beta = beta
        # These names are weight keys. `own` is the self-attention; the others attend to D, P_con, P_c and P_h.
        self.own, self.dialogue, self.fused, self.current, self.history = (
            MultiHeadAttention(dim, head_count) for _ in range(5)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(dim) for _ in range(5))
        self.feed_forward = nn.Sequential(nn.Linear(dim, 4 * dim), nn.ReLU(), nn.Linear(4 * dim, dim))
        self.dropout = nn.Dropout(dropout)

    def project_memories(self, sources: list[AttentionSource]) -> list[AttentionMemory]:
        """Project `sources`, which are D, P_con, P_c and P_h in that order, to this layer's keys and values."""
        attentions = self.dialogue, self.fused, self.current, self.history
        return [attention.project_memory(*source) for attention, source in zip(attentions, sources, strict=True)]

    def forward(self, rows: Tensor, memories: list[AttentionMemory], cache: KeyValueCache | None = None) -> Tensor:
        """Transform the hidden states `rows`, of shape `[batch_size, length, dim]`.

        With a `cache`, `rows` is `[batch_size, candidate_count, dim]`: the latest word of each candidate reply.
        """
        dialogue, fused, current, history = memories
        queries = self.norms[0](rows)
        if cache is None:
            rows = rows + self.dropout(self.own(queries, self.own.project_memory(queries), causal=True))
        else:
            queries = queries.flatten(0, 1)[:, None]
            rows = rows + self.own(queries, cache.extend_memory(self.own.project_memory(queries))).view_as(rows)
        rows = rows + self.dropout(self.dialogue(self.norms[1](rows), dialogue))
        rows = rows + self.dropout(self.fused(self.norms[2](rows), fused))
        queries = self.norms[3](rows)
        rows = rows + self.dropout(
            torch.lerp(self.history(queries, history), self.current(queries, current), self.beta)
        )
        output: Tensor = rows + self.dropout(self.feed_forward(self.norms[4](rows)))
        return output
