"""Three ways to fuse the aspects' preferences into P_rec, the vector that scores the items.

P_c represents the current dialogue and P_h the user's history. Each module takes `AspectPreferences` and a list of text
vectors, each `[batch_size, dim]`, and returns P_rec, `[batch_size, dim]`.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from models.hycorec.config import HyCoRecConfig
from models.hycorec.inputs import MENTION_FEATURE_COUNT
from models.layers.attention import AttentionPooling, MultiHeadAttention, compute_masked_mean
from models.layers.ragged_batch import RaggedBatch

_MAX_POOLING_LOGIT = 40  # keeps the exponentials and their gradients finite


class AspectPreferences(NamedTuple):
    """The encoded aspects of a batch, before fusion."""

    mentions: RaggedBatch
    current: Tensor  # P_c, [mention_count, dim]: one row per entry of `mentions`
    current_weight: Tensor  # [mention_count]; 0 for padding and for dropped mentions, else 1
    history: Tensor  # P_h, [batch_size, history_row_count, dim]
    history_weight: Tensor  # [batch_size, history_row_count]: the number of nodes or words that a row represents
    speaker: Tensor  # [batch_size]: the role of the next speaker

    def pad_current(self, width: int) -> tuple[Tensor, Tensor]:
        """Return each sample's first `width` rows of P_c, `[batch_size, width, dim]`, and their mask."""
        return self.mentions.pad_rows(self.current, width), self.mentions.pad_rows(self.current_weight, width) > 0


class MeanFusion(nn.Module):
    """HyCoRec's fusion: `Pool([Pool(P_h); P_c])` with mean pooling."""

    def forward(self, preferences: AspectPreferences, text_vectors: list[Tensor]) -> Tensor:
        """Return the pooled preferences plus `text_vectors`, `[batch_size, dim]`."""
        rows, mask = preferences.pad_current(preferences.mentions.max_length)
        rows = torch.cat([compute_masked_mean(preferences.history, preferences.history_weight)[:, None], rows], 1)
        mask = torch.cat([preferences.history_weight.sum(1, keepdim=True) > 0, mask], 1)
        return sum(text_vectors, compute_masked_mean(rows, mask))


class AttentionFusion(nn.Module):
    """MHIM's fusion: `Pool([Pool(MHA(P_c, P_h, P_h)); P_c])` with attention pooling. Without P_h it is KBRD's."""

    def __init__(self, config: HyCoRecConfig) -> None:
        super().__init__()
        self.attention = MultiHeadAttention(config.dim, config.heads)
        self.pool_history = AttentionPooling(config.dim)
        self.pool = AttentionPooling(config.dim)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, preferences: AspectPreferences, text_vectors: list[Tensor]) -> Tensor:
        """Return the pooled preferences plus `text_vectors`, `[batch_size, dim]`."""
        rows, mask = preferences.pad_current(preferences.mentions.max_length)
        if preferences.history.shape[1]:
            history_mask = preferences.history_weight > 0
            # The first row is always a query, so the history contributes even if the dialogue has no mentions.
            query_mask = torch.cat([torch.ones_like(mask[:, :1]), mask[:, 1:]], 1)
            attended_history = self.attention(
                rows * mask[..., None], self.attention.project_memory(preferences.history, history_mask)
            )
            rows = torch.cat([self.pool_history(attended_history, query_mask)[:, None], rows], 1)
            mask = torch.cat([history_mask.any(1, keepdim=True), mask], 1)
        fused: Tensor = self.dropout(sum(text_vectors, self.pool(rows, mask)))
        return fused


class GatedFusion(nn.Module):
    """The default fusion, which pools P_c with a prior learned from each mention's age, speaker and polarity."""

    def __init__(self, config: HyCoRecConfig) -> None:
        super().__init__()
        dim = config.dim
        self.prior = nn.Sequential(nn.Linear(MENTION_FEATURE_COUNT, 32), nn.ReLU(), nn.Linear(32, 1))
        self.pool = AttentionPooling(dim)
        self.speaker = nn.Embedding(2, dim)
        nn.init.zeros_(self.speaker.weight)
        self.dropout = nn.Dropout(config.dropout)
        self.norm = nn.LayerNorm(dim)
        self.mix = nn.Sequential(  # the residual feed-forward block
            nn.Linear(dim, 2 * dim), nn.GELU(), nn.Dropout(config.dropout), nn.Linear(2 * dim, dim)
        )

    def forward(self, preferences: AspectPreferences, text_vectors: list[Tensor]) -> Tensor:
        """Sum the pooled P_c, `text_vectors` and P_h, and apply a feed-forward block. Return `[batch_size, dim]`."""
        mentions = preferences.mentions
        logits = self.pool.score(preferences.current).add(self.prior(mentions.features[:, :-1]), alpha=3).squeeze(1)
        weights = logits.clamp(-_MAX_POOLING_LOGIT, _MAX_POOLING_LOGIT).exp() * preferences.current_weight
        current = mentions.average_rows(preferences.current, weights)
        terms = torch.cat([torch.stack([current, *text_vectors], 1), preferences.history], 1)
        total = self.norm(self.dropout(terms).sum(1) + self.speaker(preferences.speaker))
        fused: Tensor = self.dropout(total + self.mix(total))
        return fused


def make_fusion(config: HyCoRecConfig) -> nn.Module:
    """Create the fusion module that `config.pooling` selects."""
    if config.pooling == "mean":
        return MeanFusion()
    return AttentionFusion(config) if config.pooling == "attention" else GatedFusion(config)
