"""The HGT layer that maps a profile to a query, with its linear maps multiplied out.

The user is the only target and the profile's items are the only sources, so K folds into the query and V into the
output map. No item is projected, and all heads and preferences read the same rows of the item keys.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from models.awing.node_types import ITEM, USER
from models.layers.hgt import HGT

AGE_SCALES = 2, 10  # in items, over which an item's weight in a mean of the latest items falls by the factor e


class ProfileWindow(NamedTuple):
    """The items that the layer reads. Each tensor is `[batch_size, width]`."""

    items: Tensor
    log_weights: Tensor  # of the items in the profile's means
    attention_bias: Tensor  # added to the items' attention logits
    ages: Tensor | None = None  # None unless the network reads the order


class ProfileLayer(NamedTuple):
    """The weights of one network or, with a leading member axis on each tensor, of an ensemble."""

    to_typed_queries: Tensor  # [dim, head_count * preference_count * dim]
    to_messages: Tensor  # [head_count * preference_count * dim, dim]
    gate: Tensor  # [1, 1]
    norm_weight: Tensor  # [1, dim]
    norm_bias: Tensor  # [1, dim]
    to_query: Tensor  # [dim, dim]
    recent_to_query: Tensor | None  # [len(AGE_SCALES) * dim, dim]
    head_count: int

    @classmethod
    def fold(cls, layer: HGT, edge_types: slice, attention_weights: Tensor, recent: Tensor | None) -> "ProfileLayer":
        """Multiply out the maps of `layer` for `edge_types`, whose `μ W_att / √head_dim` are `attention_weights`."""
        head_count, to_query = attention_weights.shape[1], layer.q[USER]
        q, k, v = (weights.unflatten(1, (head_count, -1)) for weights in (to_query, layer.k[ITEM], layer.v[ITEM]))
        a = layer.a[USER].unflatten(0, (head_count, -1))
        # Subscripts: h is the head, p the edge type; u and s run over a user's and a source's dim, i, j over head_dim.
        return cls(
            torch.einsum("phij,shi,uhj->uhps", attention_weights, k, q).flatten(1),
            torch.einsum("phij,shi,hju->hpsu", layer.w_msg[edge_types], v, a).flatten(0, 2),
            layer.skip[USER].sigmoid().view(1, 1),
            layer.norm.weight[None],
            layer.norm.bias[None],
            to_query,
            None if recent is None else recent.T,
            head_count,
        )

    @classmethod
    def stack(cls, layers: Sequence["ProfileLayer"]) -> "ProfileLayer":
        """Return the layer of an ensemble."""
        fields = zip(*layers, strict=True)
        return cls._make(torch.stack(field) if isinstance(field[0], Tensor) else field[0] for field in fields)

    def compute_queries(self, keys: Tensor, window: ProfileWindow, dropout: float = 0.0) -> Tensor:
        """Return `Q(h_u)`, `[..., batch_size, dim]`, from the window's `keys`, `[..., batch_size, width, dim]`."""
        mean_logits = window.log_weights[:, None]
        if window.ages is not None:
            decayed = (window.log_weights.add(window.ages, alpha=-1 / scale) for scale in AGE_SCALES)
            mean_logits = torch.stack([window.log_weights, *decayed], 1)
        *row_shape, width, dim = keys.shape
        means = (mean_logits.softmax(2) @ keys).flatten(-2)
        means, recent_means = (means, None) if window.ages is None else means.split([dim, len(AGE_SCALES) * dim], -1)
        typed_queries = (means @ self.to_typed_queries).view(*row_shape, -1, dim)
        logits = typed_queries @ keys.mT + window.attention_bias[:, None]
        # One softmax per head, over all preferences and items.
        weights = logits.view(*row_shape, self.head_count, -1).softmax(-1).view(*row_shape, -1, width)
        messages = functional.dropout((weights @ keys).flatten(-2) @ self.to_messages, dropout)
        users = functional.layer_norm(means + self.gate * (messages - means), [dim])
        queries = functional.dropout(self.norm_bias.addcmul(users, self.norm_weight), dropout) @ self.to_query
        if recent_means is not None and self.recent_to_query is not None:
            queries = queries + functional.dropout(recent_means, dropout) @ self.recent_to_query
        return queries
