"""The part of the knowledge graph adjacent to the catalogue's items, extended with popularity nodes."""

from dataclasses import replace

import numpy as np

from graphstore.snapshot import Graph, Ragged
from graphstore.snapshot.types import Relations
from graphstore.text.names import shorten_predicate
from models.features.item_facts import map_facts_to_rows
from models.matrices import Matrix

POPULARITY_RELATION = 0  # the index of the relation `has_popularity`


def remove_knowledge(graph: Graph) -> Graph:
    """Return `graph` without facts, word relations and hyperedges. Items keep their text."""
    no_edges = np.zeros(0, np.int64)
    relations = Relations([], no_edges, no_edges, no_edges, np.zeros(0, bool))
    return replace(graph, facts=relations, word_relations=relations, hyperedges={})


class KnowledgeGraph:
    """A renumbered edge list: `head`, `relation`, `tail` and `is_sampled`, each `[edge_count]`.

    Nodes are the items, then the other entities adjacent to at least `min_item_count` items, then the popularity nodes.
    Relations are `has_popularity` and each predicate incident to an item; `relation_count + r` is the reverse of `r`.
    """

    def __init__(self, graph: Graph, min_item_count: int) -> None:
        facts, self.item_count = graph.facts, graph.items
        items, is_item = np.arange(graph.items), np.zeros(graph.nodes, bool)
        is_item[graph.item_entity] = True
        pair_keys = np.unique((facts.head * graph.nodes + facts.tail)[is_item[facts.head] & ~is_item[facts.tail]])
        entities = np.flatnonzero(np.bincount(pair_keys % graph.nodes, minlength=graph.nodes) >= min_item_count)
        self.entity_count, self.level_count = len(entities), int(graph.popularity_level.max())
        first_level_row = self.item_count + self.entity_count
        self.node_count = first_level_row + self.level_count
        self.node_names = [*graph.titles, *(graph.entity_names[entity - graph.items] for entity in entities)]
        self.entity_ids = [graph.entity_ids[entity - graph.items] for entity in entities]

        rows_by_node = Ragged.from_pairs(
            np.concatenate([graph.item_entity, entities]), np.arange(first_level_row), graph.nodes
        )
        head, relation, tail, is_sampled = map_facts_to_rows(graph, rows_by_node)
        is_reverse, predicate = np.divmod(relation, max(len(facts.predicates), 1))
        item_predicates = np.unique(predicate[(head < self.item_count) & (head != tail)])
        edge_mask = np.isin(predicate, item_predicates) & (head != tail)
        self.predicate_ids = ["", *(facts.predicates[index] for index in item_predicates)]
        self.predicates = ["has_popularity", *map(shorten_predicate, self.predicate_ids[1:])]
        self.relation_count = len(self.predicates)
        relation = 1 + item_predicates.searchsorted(predicate[edge_mask]) + self.relation_count * is_reverse[edge_mask]

        # Append an edge from each item to its popularity node, and the reverse edge.
        level_rows = first_level_row + graph.popularity_level - 1
        self.head = np.concatenate([head[edge_mask], items, level_rows])
        self.tail = np.concatenate([tail[edge_mask], level_rows, items])
        self.relation = np.concatenate(
            [relation, np.repeat([POPULARITY_RELATION, self.relation_count + POPULARITY_RELATION], self.item_count)]
        )
        self.is_sampled = np.concatenate([is_sampled[edge_mask], np.ones(2 * self.item_count, bool)])

    def build_item_features(self) -> Matrix:
        """Return the binary adjacency `[item_count, node_count]`, with self-loops and without popularity edges."""
        is_item_fact = (self.head < self.item_count) & (self.relation != POPULARITY_RELATION)
        items = np.arange(self.item_count)
        endpoints = np.concatenate([self.head[is_item_fact], items]), np.concatenate([self.tail[is_item_fact], items])
        return Matrix(Ragged.from_pairs(*endpoints, self.item_count).deduplicate_values().matrix(self.node_count))
