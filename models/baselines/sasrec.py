"""SASRec (Kang and McAuley, 2018) for dialogues, trained with softmax cross-entropy."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from graphstore.snapshot import Graph, IntArray, Ragged
from models.baselines.config import SASRecConfig
from models.dialogues.contexts import Contexts
from models.dialogues.network import DialogueNetwork
from models.interfaces.recommender import RowIds
from models.tensors.device import to_device
from models.tensors.sampled_softmax import SampledCandidates


class SASRec(DialogueNetwork):
    """A causal Transformer over the items of the user's history and of the current dialogue."""

    Config = SASRecConfig
    takes_shortlist = True

    def __init__(self, graph: Graph, config: SASRecConfig) -> None:
        super().__init__(graph, config)
        self.sequence_length, self.head_count = config.length, config.heads
        self.items = nn.Parameter(torch.randn(graph.items, config.dim) * 0.05)
        self.bias = nn.Parameter(torch.zeros(graph.items))
        self.positions = nn.Parameter(torch.randn(config.length, config.dim) * 0.05)
        self.marks = nn.Parameter(torch.randn(4, config.dim) * 0.05)  # segment embeddings; see `prepare`
        self.dropout = nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                config.dim, config.heads, 2 * config.dim, config.dropout, batch_first=True, norm_first=True
            )
            for _ in range(config.layers)
        )
        self.norm = nn.LayerNorm(config.dim)

    def list_row_ids(self, graph: Graph, user_ids: Sequence[str]) -> RowIds:
        return {"items": graph.item_ids, "bias": graph.item_ids}

    def scores(self, contexts: Contexts) -> Tensor:
        return self.logits(*self.select_all(contexts), SampledCandidates(len(self.items)))

    def prepare(self, contexts: Contexts) -> tuple[IntArray, IntArray]:
        """Return the item sequences and their segment ids, each `[sample_count, sequence_length]`.

        A sequence is latest first and padded with -1. A segment id is twice the role of the next speaker, plus 1 if
        the item is from the current dialogue.
        """
        mentioned = contexts.items.what
        history = contexts.histories.items.truncate_rows(self.sequence_length).take_rows(contexts.histories.of_sample)
        row_indices = np.concatenate([mentioned.row_indices, history.row_indices])
        sequences = (
            Ragged.from_pairs(row_indices, np.concatenate([mentioned.values, history.values]), len(contexts))
            .truncate_rows(self.sequence_length)
            .to_padded(-1, min_width=self.sequence_length)
        )
        segment_ids = 2 * contexts.speaker[:, None] + (np.arange(self.sequence_length) < mentioned.lengths[:, None])
        return sequences, segment_ids

    def logits(self, prepared: tuple[IntArray, IntArray], rows: IntArray, candidates: SampledCandidates) -> Tensor:
        """Return the logits, `[batch_size, candidate_count]`, from the output at position 0, the latest item."""
        sequences, segment_ids = (to_device(array[rows], self.device) for array in prepared)
        is_padding = sequences < 0
        x = nn.functional.embedding(sequences.clamp(min=0), self.items) * ~is_padding[..., None]
        x = self.dropout(x * x.shape[2] ** 0.5 + self.positions + nn.functional.embedding(segment_ids, self.marks))
        positions = torch.arange(self.sequence_length, device=x.device)
        # [batch_size, sequence_length, sequence_length]: a position attends only to itself and to older items.
        is_masked = (positions < positions[:, None]) | (is_padding[:, None] & (positions != positions[:, None]))
        for layer in self.layers:
            x = layer(x, is_masked.repeat_interleave(self.head_count, 0))
        return torch.addmm(candidates.rows(self.bias), self.dropout(self.norm(x[:, 0])), candidates.rows(self.items).T)
