"""KTUP (Cao et al., 2019): TransH on knowledge graph facts and on user-item pairs.

The relation of a pair (u, i) is a mixture of preferences, which have translation vectors P and hyperplane normals N:

    a = softmax((u + i) · P),    w = a N,    p = a P,    x = u − i,    score = −‖x − (w · x) w + p‖²

Each row of P and N is the sum of a preference's vector and one relation's. i is the sum of an item's and its entity's.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from graphstore.snapshot import Graph, IntArray
from models.baselines.config import KTUPConfig
from models.features.knowledge_graph import POPULARITY_RELATION, KnowledgeGraph
from models.interactions.network import UserNetwork, compute_bpr_loss, gather_rows
from models.interactions.splits import Pairs, Profiles
from models.interfaces.recommender import RowIds
from models.tensors.device import to_device


def _compute_transh_distance(x: Tensor, normal: Tensor, translation: Tensor) -> Tensor:
    """Return `‖x − (normal · x) normal + translation‖²` for each row: `[batch_size, dim]` to `[batch_size]`."""
    return (x - (x * normal).sum(1, keepdim=True) * normal + translation).square().sum(1)


class KTUP(UserNetwork):
    """A network that jointly learns item recommendation and knowledge graph completion."""

    Config = KTUPConfig
    config: KTUPConfig

    def __init__(self, graph: Graph, pairs: Pairs, config: KTUPConfig) -> None:
        super().__init__(graph, pairs, config)
        knowledge_graph = KnowledgeGraph(graph, 2)
        relation, relation_count = knowledge_graph.relation, knowledge_graph.relation_count
        is_forward_fact = (relation < relation_count) & (relation != POPULARITY_RELATION)
        # Renumber the relations by descending frequency, because preference k is tied to relation k.
        frequency_order = np.argsort(-np.bincount(relation[is_forward_fact], minlength=relation_count), kind="stable")
        relation_ranks = np.argsort(frequency_order)[relation % relation_count]
        self._facts = np.stack([knowledge_graph.head, relation_ranks, knowledge_graph.tail])[:, is_forward_fact]
        row_counts = (
            pairs.users,
            pairs.items,
            knowledge_graph.node_count,
            *[max(relation_count, config.preferences)] * 2,
            *[config.preferences] * 2,
        )
        tables = (nn.Parameter(torch.randn(row_count, config.dim) * 0.05) for row_count in row_counts)
        # `relations` and `planes` are the relations' translations and normals; `tastes` and `taste_planes` are the
        # preferences'. The names are keys of weights.safetensors.
        self.users, self.items, self.entities, self.relations, self.planes, self.tastes, self.taste_planes = tables
        self._knowledge_graph, self._frequency_order = knowledge_graph, frequency_order

    def list_row_ids(self, graph: Graph, user_ids: Sequence[str]) -> RowIds:
        knowledge_graph, preference_count = self._knowledge_graph, self.config.preferences
        node_ids = [
            *product(["item"], graph.item_ids),
            *knowledge_graph.entity_ids,
            *range(knowledge_graph.level_count),
        ]
        relation_ids = [
            *(knowledge_graph.predicate_ids[relation] for relation in self._frequency_order),
            *range(knowledge_graph.relation_count, preference_count),  # the preferences that have no relation
        ]
        row_ids: RowIds = {"users": user_ids, "items": graph.item_ids, "entities": node_ids}
        row_ids |= dict.fromkeys(("relations", "planes"), relation_ids)
        return row_ids | dict.fromkeys(("tastes", "taste_planes"), relation_ids[:preference_count])

    def _compute_tables(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the item embeddings, `[item_count, dim]`, and P and N, each `[preference_count, dim]`."""
        preference_count = self.config.preferences
        normals = functional.normalize(self.taste_planes + self.planes[:preference_count])
        return self.items + self.entities[: len(self.items)], self.tastes + self.relations[:preference_count], normals

    def score_pairs(self, users: Tensor, items: Tensor, preferences: Tensor, normals: Tensor) -> Tensor:
        """Return the score of each row of `users` and `items`: `[batch_size, dim]` to `[batch_size]`.

        `preferences` is P and `normals` is N.
        """
        mixture = ((users + items) @ preferences.T).softmax(1)
        return -_compute_transh_distance(users - items, mixture @ normals, mixture @ preferences)

    def scores(self, contexts: Profiles) -> Tensor:
        """Return `score_pairs` for every user and item, `[batch_size, item_count]`.

        The softmax factorizes into a user factor and an item factor, so each term of the score is a matrix product.
        """
        users, (items, preferences, normals) = self.users[self.get_known_users(contexts)], self._compute_tables()
        user_factors, item_factors = (users @ preferences.T).softmax(1), (items @ preferences.T).softmax(1)
        normalizer = (user_factors @ item_factors.T).clamp(min=1e-15)
        user_outer, item_outer = (
            (factors[:, :, None] * factors[:, None]).flatten(1) for factors in (user_factors, item_factors)
        )

        def dot_with_x(vectors: Tensor) -> Tensor:
            """Return `(a vectors) · x` for every user and item."""
            return (
                (user_factors * (users @ vectors.T)) @ item_factors.T
                - user_factors @ (item_factors * (items @ vectors.T)).T
            ) / normalizer

        def dot_mixtures(left: Tensor, right: Tensor) -> Tensor:
            """Return `(a left) · (a right)` for every user and item."""
            return (user_outer * (left @ right.T).flatten()) @ item_outer.T / normalizer.square()

        w_dot_x = dot_with_x(normals)
        x_squared = users.square().sum(1, keepdim=True) + items.square().sum(1) - 2 * users @ items.T
        projection_squared = x_squared + w_dot_x.square() * (dot_mixtures(normals, normals) - 2)
        return -(
            projection_squared
            + 2 * dot_with_x(preferences)
            - 2 * w_dot_x * dot_mixtures(normals, preferences)
            + dot_mixtures(preferences, preferences)
        )

    def loss(self, rows: IntArray) -> Tensor:
        (user, positive, negative), (items, preferences, normals) = self.sample_triples(rows), self._compute_tables()
        (users,), item_batches = gather_rows(self.users, user), gather_rows(items, positive, negative)
        positive_scores, negative_scores = (
            self.score_pairs(users, batch, preferences, normals) for batch in item_batches
        )
        l2_penalty = torch.stack([batch.square().sum() for batch in (users, *item_batches)]).sum() / (2 * len(rows))
        bpr_loss = compute_bpr_loss(positive_scores - negative_scores).mean()
        loss = (1 - self.config.completion) * (bpr_loss + self.config.l2 * l2_penalty)
        if not self._facts.size:
            return loss
        return loss + self.config.completion * self._compute_completion_loss(len(rows) // 4 + 1)

    def _compute_completion_loss(self, fact_count: int) -> Tensor:
        """Return TransH's margin loss on `fact_count` random facts, plus a penalty on entity norms above 1."""
        head, relation, tail = to_device(
            self._facts[:, torch.randint(self._facts.shape[1], (fact_count,)).numpy()], self.device
        )
        heads, tails, negatives = gather_rows(self.entities, head, tail, torch.randint_like(tail, len(self.entities)))
        normal = gather_rows(functional.normalize(self.planes), relation)[0]
        translation = gather_rows(self.relations, relation)[0]
        margin = (
            1
            + _compute_transh_distance(heads - tails, normal, translation)
            - _compute_transh_distance(heads - negatives, normal, translation)
        )
        norm_penalty = (torch.cat([heads, tails]).square().sum(1) - 1).relu()
        return margin.relu().mean() + norm_penalty.mean()
