"""The base class of the signals of one kind of context."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from graphstore.snapshot import FloatArray, Graph, IntArray, Ragged
from models.config import NetworkConfig
from models.counting import TrainingData
from models.features.item_content import ItemContent
from models.signals.content_regression import ContentRegression
from models.tensors.columns import Columns
from models.tensors.device import to_device

_RECENT_SHARES = 0.02, 0.15  # of the training data, over which an event's weight falls by the factor e


class Signals[ContextT](nn.Module, ABC):
    """The inputs of the blend, and the further features that the reranker reads.

    The options select the signals. Their names are keys of run.json, and their order indexes stored weights.
    """

    RECENT_POPULARITY_NAMES = ("latest popularity", "recent popularity")

    names: list[str]  # starting with the network's
    content_names: list[str]  # the signals that use none of an item's own interactions
    item_feature_count: int
    context_feature_count: int
    text_vectors: Tensor  # [item_count, text_dim]
    recent_popularity: Tensor  # [len(RECENT_POPULARITY_NAMES), item_count]

    def __init__(self, graph: Graph, config: NetworkConfig, *, uses_time: bool) -> None:
        super().__init__()
        self.content, self.uses_time = ItemContent(graph), uses_time
        self.regression = ContentRegression(graph.items) if config.content else None
        self.uses_text = config.content and graph.item_vectors.size > 0
        if self.uses_text:
            self.register_buffer("text_vectors", self.content.text_vectors, persistent=False)
        if uses_time:
            self.register_buffer("recent_popularity", torch.zeros(len(_RECENT_SHARES), graph.items))

    @property
    def feature_count(self) -> int:
        """Return the number of the reranker's inputs: the blend's score, the signals and the features."""
        return 1 + len(self.names) + self.item_feature_count + self.context_feature_count

    def learn(self, data: TrainingData) -> None:
        """Fit the signals to `data`, replacing any previous fit."""
        if self.regression:
            self.regression.learn(self.content, data.popularity)

    def count_recent_events(self, items: IntArray, ages: NDArray[np.floating]) -> None:
        """Set `recent_popularity` from events. An event's age is the share of the training data that is later."""
        item_count = self.recent_popularity.shape[1]
        counts = [np.bincount(items, np.exp(-ages / share), item_count) for share in _RECENT_SHARES]
        self.recent_popularity.copy_(torch.from_numpy(np.log(np.array(counts) + 0.3)))

    def compute_text_similarity(self, items: Ragged, weights: FloatArray, columns: Columns) -> Tensor:
        """Return `[sample_count, width]`: the similarity of each item's text to that of a sample's weighted `items`."""
        rows = items.row_indices
        weights = (weights / np.sqrt(np.bincount(rows, weights)[rows])).astype(np.float32)
        indices, offsets, factors = (to_device(part, columns.device) for part in (items.values, items.offsets, weights))
        sums = functional.embedding_bag(
            indices, self.text_vectors, offsets[:-1], mode="sum", per_sample_weights=factors
        )
        return columns.multiply_vectors(sums, self.text_vectors)

    def get_item_signals(self, ease: Any) -> dict[str, Tensor]:
        """Return the signals that are the same for every context, each `[item_count]`, by name."""
        return {}

    def select_columns(self, logits: Tensor, contexts: ContextT, ease: Any, is_cold: Tensor | None) -> Columns:
        """Return the items whose signals are computed, by default all. It may lower the excluded items' `logits`.

        If `is_cold`, `[item_count]`, is given, they include the best cold items.
        """
        return Columns(len(logits), logits.shape[1], logits.device)

    @abstractmethod
    def get_excluded_items(self, contexts: ContextT) -> Ragged:
        """Return the items that cannot be a target of each context."""

    @abstractmethod
    def compute_signals(self, logits: Tensor, contexts: ContextT, ease: Any, columns: Columns) -> Iterator[Tensor]:
        """Yield the signals of `names`, each `[sample_count, width]`. `logits` is `[sample_count, item_count]`."""

    @abstractmethod
    def compute_features(self, contexts: ContextT, popularity: Tensor) -> tuple[Tensor, Tensor]:
        """Return `[item_count, item_feature_count]` and `[sample_count, context_feature_count]`."""
