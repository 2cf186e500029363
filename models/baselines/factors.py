"""Baselines that score by the dot product of a user embedding and an item embedding, trained with the BPR loss."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from graphstore.snapshot import Graph, IntArray, Ragged
from models.baselines.config import BPRMFConfig, ESAMConfig, IPSConfig, LightGCNConfig
from models.interactions.network import UserNetwork, compute_bpr_loss, gather_rows
from models.interactions.splits import Pairs, Profiles
from models.interfaces.recommender import RowIds
from models.layers.sparse import Sparse
from models.matrices import Matrix, normalized
from models.metrics.bias import compute_head_mask
from models.tensors.device import to_device


class BPRMF(UserNetwork):
    """Matrix factorization with Bayesian personalized ranking (Rendle et al., 2009)."""

    Config = BPRMFConfig
    config: BPRMFConfig

    def __init__(self, graph: Graph, pairs: Pairs, config: BPRMFConfig) -> None:
        super().__init__(graph, pairs, config)
        self.table = nn.Parameter(torch.randn(pairs.items + pairs.users, config.dim) * 0.05)  # items, then users

    def list_row_ids(self, graph: Graph, user_ids: Sequence[str]) -> RowIds:
        return {"table": [*product(["item"], graph.item_ids), *product(["user"], user_ids)]}

    def compute_embeddings(self) -> Tensor:
        """Return the embeddings used for scoring, `[item_count + user_count, dim]`."""
        return self.table

    def scores(self, contexts: Profiles) -> Tensor:
        items, users = torch.split(self.compute_embeddings(), [self.pairs.items, self.pairs.users])
        return users[self.get_known_users(contexts)] @ items.T

    def loss(self, rows: IntArray) -> Tensor:
        users, positives, negatives = self.sample_triples(rows)
        indices, embeddings = (users + self.pairs.items, positives, negatives), self.compute_embeddings()
        table_rows = gather_rows(self.table, *indices)
        l2_penalty = torch.stack([vectors.square().sum() for vectors in table_rows]).sum() / (2 * len(rows))
        batch_embeddings = table_rows if embeddings is self.table else gather_rows(embeddings, *indices)
        return self.compute_ranking_loss(rows, *batch_embeddings) + self.config.l2 * l2_penalty

    def compute_ranking_loss(self, rows: IntArray, user: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        """Return the loss of the pairs `rows`, without the L2 penalty. The embeddings are `[batch_size, dim]`."""
        return compute_bpr_loss((user * (positive - negative)).sum(1)).mean()


class LightGCN(BPRMF):
    """LightGCN (He et al., 2020): embeddings are the mean of `(D^-½ A D^-½)^k X` for k from 0 to `layers`."""

    Config = LightGCNConfig

    def __init__(self, graph: Graph, pairs: Pairs, config: LightGCNConfig) -> None:
        super().__init__(graph, pairs, config)
        endpoints, node_count = np.stack([pairs.item, pairs.items + pairs.user]), len(self.table)
        adjacency = Ragged.from_pairs(endpoints.ravel(), endpoints[::-1].ravel(), node_count).matrix(node_count)
        column_scale = np.asarray(adjacency.sum(axis=0), np.float32).clip(min=1) ** -0.5
        self.layer_count, self.adjacency = config.layers, Sparse(Matrix(normalized(adjacency, 0.5) * column_scale))

    def compute_embeddings(self) -> Tensor:
        layer_outputs: list[Tensor] = [self.table]
        for _ in range(self.layer_count):
            layer_outputs.append(self.adjacency @ layer_outputs[-1])
        return sum(layer_outputs[1:], layer_outputs[0]) / len(layer_outputs)


class IPSCN(BPRMF):
    """IPS-CN (Gruson et al., 2019): each pair is weighted by its item's inverse popularity, capped and normalized."""

    Config = IPSConfig

    def __init__(self, graph: Graph, pairs: Pairs, config: IPSConfig) -> None:
        super().__init__(graph, pairs, config)
        popularity = pairs.popularity[pairs.item]
        self._pair_weights = (popularity.mean() / popularity).clip(max=config.cap).astype(np.float32)

    def compute_ranking_loss(self, rows: IntArray, user: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return compute_bpr_loss((user * (positive - negative)).sum(1)) @ to_device(
            self._pair_weights[rows] / self._pair_weights[rows].sum(), user.device
        )


class ESAM(BPRMF):
    """ESAM (Chen et al., 2020), with the head items as the source domain and the tail items as the target domain."""

    _ITEMS_PER_DOMAIN = 256  # sampled in each step
    Config = ESAMConfig
    config: ESAMConfig

    def __init__(self, graph: Graph, pairs: Pairs, config: ESAMConfig) -> None:
        super().__init__(graph, pairs, config)
        is_head = compute_head_mask(pairs.popularity)
        self._domains = [np.flatnonzero(mask if mask.any() else ~mask) for mask in (is_head, ~is_head)]

    def compute_ranking_loss(self, rows: IntArray, user: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        samples = [domain[torch.randint(len(domain), (self._ITEMS_PER_DOMAIN,)).numpy()] for domain in self._domains]
        head, tail = gather_rows(self.table, *(to_device(items, user.device) for items in samples))
        # Alignment: match the feature correlation matrices of the two domains.
        alignment = (head.T @ head - tail.T @ tail).div(self._ITEMS_PER_DOMAIN).square().mean()
        # Clustering: minimize the distance from a positive item to its user, and maximize it to the negative item.
        unit_vectors = functional.normalize(torch.stack([user, positive, negative]), dim=2)
        user_distance = (unit_vectors[1] - unit_vectors[0]).square().sum(1)
        negative_distance = (unit_vectors[1] - unit_vectors[2]).square().sum(1)
        clustering = ((user_distance - 0.2).relu() + (0.7 - negative_distance).relu()).mean()
        # Self-training: minimize the entropy of the predictions for tail items that are already confident.
        probability = (user[: self._ITEMS_PER_DOMAIN] @ tail.T).sigmoid().clamp(min=1e-6)
        is_confident = (probability < 0.2) | (probability > 0.8)
        entropy = -(probability * probability.log() * is_confident).sum() / is_confident.sum().clamp(min=1)
        config = self.config
        auxiliary_loss = config.alignment * alignment + config.clustering * clustering + config.self_training * entropy
        total_loss: Tensor = super().compute_ranking_loss(rows, user, positive, negative) + auxiliary_loss
        return total_loss
