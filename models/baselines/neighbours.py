"""Item-to-item baselines for user profiles: item kNN, EASE, and EASE with knowledge graph features."""

from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse
from torch import Tensor

from graphstore.snapshot import Graph, IntArray
from models.baselines.ease_solver import EASESolver
from models.baselines.item_item import ItemItemModel, Solver
from models.baselines.shared_baskets import find_cosine_neighbours
from models.config import ModelConfig
from models.features.knowledge_graph import KnowledgeGraph
from models.interactions.splits import Profiles
from models.matrices import Matrix, compute_tf_idf, pad_rows
from models.tensors.device import to_device

_L2_PENALTIES = (3, 10, 20, 40, 80, 150, 300, 600, 1200, 2500, 5000)  # candidate values of EASE's λ
# Graph features correlate rare items strongly, so block elimination would cost accuracy. This is exact to 10,000 items.
_GRAPH_CORE_SCALE = 48


class ProfileItemItemModel(ItemItemModel[Profiles]):
    """An item-to-item model whose input x is the binary vector of a user's items."""

    learns_from = "interactions"

    def score_related_items(self, contexts: Profiles) -> Tensor:
        return self.apply_weights(contexts.items.matrix(self.items))


class ItemKNN(ProfileItemItemModel):
    """Item kNN: B holds the cosine similarity, with shrinkage, of each item to its nearest neighbours."""

    SETTINGS_GRID = (0, 3, 10, 30, 100, 300), (10, 25, 50, 100, 200, 400)  # the shrinkage; the neighbour count
    SOLVER_SETTING_COUNT = 2

    def make_solver(self, baskets: Matrix, popularity: IntArray) -> Solver:
        def solve_weights() -> tuple[Tensor, Tensor]:
            shrinkage, neighbour_count = self.settings.tolist()
            width = min(max(int(neighbour_count), 1), self.items)
            neighbours, weights = pad_rows(find_cosine_neighbours(baskets, width, shrinkage), width)
            return to_device(neighbours, self.device), to_device(weights, self.device)

        return solve_weights


class EASE(ProfileItemItemModel):
    """EASE (Steck, 2019) on user-item interactions."""

    SETTINGS_GRID = (_L2_PENALTIES,)
    SOLVER_SETTING_COUNT = 1


class GraphEASE(ProfileItemItemModel):
    """EASE with each knowledge graph node as an additional user, whose items are the node's adjacent items."""

    SETTINGS_GRID = _L2_PENALTIES, (3, 10, 20, 40, 80, 150, 300, 600)  # λ; the weight of the graph features
    SOLVER_SETTING_COUNT = 2

    def __init__(self, graph: Graph, config: ModelConfig) -> None:
        super().__init__(graph, config)
        self._graph = graph

    @cached_property
    def _item_features(self) -> Matrix:
        return compute_tf_idf(KnowledgeGraph(self._graph, 2).build_item_features())

    def make_solver(self, baskets: Matrix, popularity: IntArray) -> Solver:
        @lru_cache(1)
        def count_baskets(feature_weight: float) -> EASESolver:
            node_baskets = self._item_features.T * np.float32(feature_weight**0.5)
            all_baskets = Matrix(sparse.vstack([baskets, node_baskets]))
            return EASESolver(all_baskets, popularity, self.width, self.device, core_scale=_GRAPH_CORE_SCALE)

        return lambda: count_baskets(float(self.settings[1])).solve_weights(float(self.settings[0]))
