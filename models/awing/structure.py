"""AWING's heterogeneous graph. The node types are items, entities, popularity nodes and users, in that order.

With R relations there are four consecutive blocks of R edge types: the relations, their reverses, the preferences from
user to item, and the preferences from item to user.
"""

from collections.abc import Callable, Hashable
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphstore.snapshot import BoolArray, Graph, IntArray, Ragged
from models.awing.config import AWINGConfig
from models.awing.evidence import ItemFacts
from models.awing.node_types import ITEM
from models.features.knowledge_graph import KnowledgeGraph
from models.interactions.splits import Pairs, Profiles
from models.layers.relation_blocks import RelationBlocks
from models.layers.sparse import Sparse
from models.layers.typed_edges import EdgeChunks, FactEdges
from models.matrices import Matrix
from models.tensors.device import to_device


class ItemNeighbours:
    """The edges `neighbour → item`, with one slot for each distinct (preference, neighbour).

    A slot's key is thus computed once, however many items have that neighbour.
    """

    def __init__(
        self, neighbours: IntArray, preferences: IntArray, items: IntArray, node_counts: list[int], relation_count: int
    ) -> None:
        node_count = sum(node_counts)
        kinds = np.cumsum(node_counts).searchsorted(neighbours, "right") * relation_count + preferences
        keys, row_by_edge = np.unique(kinds * node_count + neighbours, return_inverse=True)
        self._blocks = blocks = RelationBlocks(keys // node_count)
        self.preference_by_slot, nodes = np.zeros((2, blocks.slot_count), np.int64)
        self.preference_by_slot[blocks.slot_by_row] = keys // node_count % relation_count
        nodes[blocks.slot_by_row] = keys % node_count
        self._get_nodes = cache(partial(to_device, nodes))
        groups = items * relation_count + preferences
        weights = (1 / np.bincount(groups)[groups]).astype(np.float32)
        # [item_count, slot_count]: sums, over the preferences, the mean of an item's neighbours.
        entries = items, blocks.slot_by_row[row_by_edge]
        self.sum_of_means = Sparse(Matrix((weights, entries), (node_counts[ITEM], blocks.slot_count)))

    def compute_slot_keys(self, nodes: list[Tensor], matrices: Tensor) -> Tensor:
        """Return `[slot_count, dim]` from `nodes` by type. `matrices` is `[len(nodes), relation_count, dim, dim]`."""
        slots = torch.cat(nodes).index_select(0, self._get_nodes(matrices.device))
        return self._blocks.transform_slots(slots, matrices.flatten(0, 1))


class AWINGStructure:
    """AWING's constant graph operators. Above `most_edges` edges, `is_sampled` is set and edges are subsampled."""

    def __init__(self, graph: Graph, pairs: Pairs, config: AWINGConfig) -> None:
        self.knowledge_graph = knowledge_graph = KnowledgeGraph(graph, 2 if config.prune else 1)
        self.pairs, self.relation_count = pairs, knowledge_graph.relation_count
        self.node_counts = [knowledge_graph.item_count, knowledge_graph.entity_count, knowledge_graph.level_count]
        self.is_sampled = len(knowledge_graph.head) + 2 * len(pairs.user) > config.most_edges
        edge_mask = knowledge_graph.is_sampled if self.is_sampled else np.ones(len(knowledge_graph.head), bool)
        self.head = knowledge_graph.head[edge_mask]
        self.relation = knowledge_graph.relation[edge_mask]
        self.tail = knowledge_graph.tail[edge_mask]
        self.to_item_edge_types = slice(2 * self.relation_count, 3 * self.relation_count)
        self.to_user_edge_types = slice(3 * self.relation_count, 4 * self.relation_count)
        self._node_count = knowledge_graph.node_count + (pairs.users if config.users == "id" else 0)
        self.uses_order = config.users == "profile" and config.recency and pairs.has_order
        self.config = config
        log_popularity = np.log1p(pairs.popularity, dtype=np.float32)[:, None]
        self.get_log_popularity = cache(partial(to_device, log_popularity))  # [item_count, 1] on a device
        self._shared_values: dict[Hashable, Any] = {}

    @cached_property
    def fact_edges(self) -> FactEdges:
        """Return the knowledge graph's edges as input to an HGT layer."""
        return FactEdges(self.head, self.relation, self.tail, self._node_count, 2 * self.relation_count)

    @cached_property
    def item_facts(self) -> ItemFacts:
        """Return the facts that evidence scores, which use all edges even if `is_sampled` is set."""
        return ItemFacts(self.knowledge_graph, self.pairs.popularity)

    @cached_property
    def item_neighbours(self) -> ItemNeighbours:
        """Return each item's neighbours under each relation, with a relation and its reverse merged."""
        mask = self.tail < self.knowledge_graph.item_count
        preferences = self.relation[mask] % self.relation_count
        return ItemNeighbours(self.head[mask], preferences, self.tail[mask], self.node_counts, self.relation_count)

    def get_shared[ValueT](self, build: Callable[..., ValueT], *arguments: Hashable) -> ValueT:
        """Return `build(self, *arguments)`, which is computed once for all members."""
        if (build, arguments) not in self._shared_values:
            self._shared_values[build, arguments] = build(self, *arguments)
        value: ValueT = self._shared_values[build, arguments]
        return value

    def find_unsampled_items(self, profiles: Profiles) -> BoolArray:
        """Return whether each of `profiles.items.values` is a training pair outside the sample of its user."""
        indices, is_stored = self.pairs.find_pairs(profiles.users[profiles.items.row_indices], profiles.items.values)
        return is_stored & ~self.pairs.to_user[indices]


class UserGraphEdges:
    """The edges into the items and the users of `structure`, on `device`. A preference edge's index is its pair's."""

    def __init__(self, structure: AWINGStructure, device: torch.device) -> None:
        pairs, first_user_node = structure.pairs, structure.knowledge_graph.node_count

        def list_edges(targets: IntArray, mask: BoolArray, target_count: int) -> Ragged:
            return Ragged.from_pairs(targets[mask], np.flatnonzero(mask), target_count)

        facts_by_item = list_edges(structure.tail, structure.tail < pairs.items, pairs.items)
        pairs_by_item = list_edges(pairs.item, pairs.to_item | (not structure.is_sampled), pairs.items)
        pairs_by_user = list_edges(pairs.user, pairs.to_user | (not structure.is_sampled), pairs.users)
        fact_types = slice(0, 2 * structure.relation_count)
        self.facts = EdgeChunks(facts_by_item, structure.head, fact_types, device, structure.relation)
        self.to_items = EdgeChunks(pairs_by_item, first_user_node + pairs.user, structure.to_item_edge_types, device)
        self.to_users = EdgeChunks(pairs_by_user, pairs.item, structure.to_user_edge_types, device)
