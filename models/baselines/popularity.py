"""Baselines that rank by item popularity."""

from collections.abc import Sized
from typing import Any

import torch
from torch import Tensor

from graphstore.snapshot import Graph
from models.config import ModelConfig
from models.counting import Counting, TrainingData
from models.dialogues.contexts import Contexts
from models.interfaces.recommender import Recommender
from models.tensors.device import to_device, to_tensor_index


class Popularity(Counting[Any]):
    """A baseline that gives every sample the same scores, `log(1 + popularity)`."""

    counts: Tensor  # [item_count]: the number of baskets that contain each item

    def __init__(self, graph: Graph, config: ModelConfig) -> None:
        super().__init__(graph, config)
        self.register_buffer("counts", torch.zeros(graph.items, dtype=torch.int64))

    def learn(self, data: TrainingData) -> None:
        self.counts.copy_(torch.from_numpy(data.popularity))

    def scores(self, contexts: Sized) -> Tensor:
        return self.counts.float().log1p().repeat(len(contexts), 1)


class Repeat(Recommender[Contexts]):
    """A baseline that ranks the items mentioned in the dialogue, latest first, and then the others by popularity."""

    def __init__(self, popularity: Popularity) -> None:
        super().__init__()
        self.popularity = popularity

    def scores(self, contexts: Contexts) -> Tensor:
        scores, mentioned = self.popularity.scores(contexts), contexts.items.what
        recency_bonus = 1 + to_device(mentioned.lengths[mentioned.row_indices] - mentioned.positions, self.device)
        return scores.index_put_(
            to_tensor_index(mentioned, self.device), self.popularity.counts.max().float().log1p() + recency_bonus
        )
