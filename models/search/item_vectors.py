"""Sentence vectors for search: those of a run's items, of the items posted since, and of a description."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from graphstore.snapshot import Graph
from graphstore.snapshot.ragged import HalfArray
from models.text.encoder import TextEncoder
from models.text.passages import MAX_ITEM_TOKENS, format_item, format_message

_REVIEW_WEIGHT = 0.3


@dataclass(frozen=True)
class LiveItemVectors:
    """A run's encoder, and the items whose text was posted. Those are encoded at the next search, each text once."""

    encoder: TextEncoder
    posted_items: frozenset[int] = frozenset()
    vector_by_passage: dict[str, HalfArray] = field(default_factory=dict)  # shared with the copies of `add_items`

    def add_items(self, items: Collection[int]) -> Self:
        """Return a copy in which the stored vectors of `items` are outdated."""
        return replace(self, posted_items=self.posted_items.union(items))

    def encode_description(self, description: str) -> HalfArray:
        """Return the unit vector of a user's `description`, `[text_dim]`."""
        return self.encoder.encode_messages([format_message(description)])[0]

    def build_table(self, graph: Graph) -> Tensor:
        """Return `[item_count, text_dim]` in float16: each item's vector, averaged with that of its reviews if any."""
        table, review_vectors = torch.tensor(graph.item_vectors), torch.from_numpy(graph.review_vectors)
        if items := sorted(self.posted_items):
            table[items] = torch.from_numpy(self._encode_posted_items(graph, items))
        return table.lerp_(review_vectors, (_REVIEW_WEIGHT * review_vectors.any(1, keepdim=True)).half())

    def _encode_posted_items(self, graph: Graph, items: list[int]) -> HalfArray:
        """Encode `items` from their titles and words, because a graph has no descriptions."""
        word_lists = ([graph.vocabulary[word] for word in graph.item_words[item]] for item in items)
        passages = [
            format_item(graph.item_ids[item], graph.titles[item], (), " ".join(words))
            for item, words in zip(items, word_lists, strict=True)
        ]
        if new_passages := [passage for passage in dict.fromkeys(passages) if passage not in self.vector_by_passage]:
            vectors = self.encoder.encode_passages(new_passages, MAX_ITEM_TOKENS)
            self.vector_by_passage.update(zip(new_passages, vectors, strict=True))
        return np.stack([self.vector_by_passage[passage] for passage in passages])
