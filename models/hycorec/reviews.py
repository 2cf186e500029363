"""HyCoRec's review aspect."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from graphstore.snapshot import IntArray
from models.layers.attention import MultiHeadAttention, compute_masked_mean
from models.layers.ragged_batch import RaggedBatch


class ReviewEncoder(nn.Module):
    """Residual self-attention layers over the words of an item's reviews, followed by mean pooling.

    `review_words` holds vocabulary indices, `[item_count, max_length]`, padded with -1.
    """

    review_words: Tensor

    def __init__(self, review_words: IntArray, dim: int, head_count: int, layer_count: int) -> None:
        super().__init__()
        self.register_buffer("review_words", torch.from_numpy(review_words), persistent=False)
        self.positions = nn.Parameter(torch.zeros(review_words.shape[1], dim))
        self.layers = nn.ModuleList(MultiHeadAttention(dim, head_count) for _ in range(layer_count))

    def forward(self, reviewed_items: RaggedBatch, word_embeddings: Tensor) -> Tensor:
        """Return the mean encoding of each sample's `reviewed_items`, `[batch_size, dim]`.

        `word_embeddings` is `[word_count, dim]`.
        """
        if not len(reviewed_items.columns):
            return word_embeddings.new_zeros(len(reviewed_items), word_embeddings.shape[1])
        words = self.review_words[reviewed_items.columns]
        mask = words >= 0
        x = functional.embedding(words.clamp(min=0), word_embeddings) + self.positions  # [entry_count, max_length, dim]
        for layer in self.layers:
            assert isinstance(layer, MultiHeadAttention)
            x = x + layer(x, layer.project_memory(x, mask))
        return reviewed_items.average_rows(compute_masked_mean(x, mask), reviewed_items.weights)
