"""The snapshot's graph, renumbered to the rows of HyCoRec's embedding table."""

import numpy as np
import torch

from graphstore.errors import InputError
from graphstore.snapshot import Graph, Hyperedges, Ragged
from models.features.item_content import combine_text_vectors
from models.features.item_facts import map_facts_to_rows
from models.hycorec.config import HyCoRecConfig
from models.layers.rgcn import RelationalEdges
from models.layers.sparse import Sparse
from models.matrices import Matrix, compute_tf_idf, normalized

ITEM_ASPECT = "dialogue"  # the hyperedge kind of the item aspect


class HyCoRecStructure:
    """HyCoRec's constant graph operators.

    The `row_count` embedding rows are, in order: items, other entities, words, other concepts. The first two groups
    make up the `entity_count` rows of the R-GCN, and the last two make up the `word_count` word rows.
    """

    def __init__(self, graph: Graph, config: HyCoRecConfig) -> None:
        self.item_count = graph.items
        self._assign_rows(graph, config.prune)
        self.first_row_by_node = self.rows_by_node.truncate_rows(1).to_padded(-1)[:, 0]  # -1 for a node without a row
        head, relation, tail, _ = map_facts_to_rows(graph, self.rows_by_node)
        self.neighbours = Ragged.from_pairs(head, tail, self.entity_count)
        self.facts = RelationalEdges(head, relation, tail, self.entity_count, max(2 * len(graph.facts.predicates), 1))
        self.item_words = Sparse(normalized(graph.item_words.matrix(self.row_count - self.entity_count), 0.5))
        self.item_facts = Sparse(compute_tf_idf(self.neighbours.matrix(self.entity_count)[: graph.items]))
        self.text_vectors = torch.from_numpy(combine_text_vectors(graph))  # [item_count, text_dim]
        self.review_words = graph.review_words.truncate_rows(config.review_words).to_padded(-1)

        snapshot_kinds = [ITEM_ASPECT, *graph.hyperedges]
        if unknown_kinds := {*(config.hyperedges or ()), *(config.skip_hyperedges or ())} - {
            *snapshot_kinds,
            "entity",
            "word",
            "review",
        }:
            raise InputError(
                f"--set hyperedges: the snapshot has no kind '{min(unknown_kinds)}'. "
                f"It has {', '.join(snapshot_kinds)}."
            )
        default_kinds = set(snapshot_kinds) - set(config.skip_hyperedges or ())
        default_kinds |= {"word"} if config.keywords else set()
        selected_kinds = default_kinds if config.hyperedges is None else config.hyperedges
        self.hyperedge_kinds = [kind for kind in snapshot_kinds if config.graph and kind in selected_kinds]
        self.item_hyperedges = {
            kind: self._build_item_hyperedges(graph, graph.hyperedges[kind], config.hyperedge_size)
            for kind in self.hyperedge_kinds
            if kind != ITEM_ASPECT
        }
        # By kind: the operators on the entity rows and the word rows whose sum averages each item's hyperedge.
        self.item_means = {
            kind: self._split_columns(normalized(members.matrix(self.row_count)))
            for kind, members in self.item_hyperedges.items()
        }

        self.keyword_hyperedges: Ragged | None = None  # by node: the rows in its `word` hyperedges
        if config.keywords and "word" in self.hyperedge_kinds:
            word_hyperedges = graph.hyperedges["word"]
            members = (
                _group_hyperedges_by_node(word_hyperedges, graph.nodes)
                .expand_values(word_hyperedges.members)
                .expand_values(self.rows_by_node)
            )
            self.keyword_hyperedges = members.deduplicate_values().truncate_rows(config.hyperedge_size)
            # [node_count, word_count]
            self.keyword_means = normalized(self.keyword_hyperedges.matrix(self.row_count))[:, self.entity_count :]

    def _split_columns(self, matrix: Matrix) -> tuple[Sparse, Sparse | None]:
        """Return the entity columns of `matrix`, and its word columns unless they are empty."""
        word_columns = matrix[:, self.entity_count :]
        return Sparse(matrix[:, : self.entity_count]), Sparse(word_columns) if word_columns.nnz else None

    def _assign_rows(self, graph: Graph, prune: bool) -> None:
        """Set `rows_by_node` and the rows' ids. An item shares a row with its entity, and a concept with its word."""
        items = np.arange(graph.items)
        degrees = np.bincount(graph.facts.head, minlength=graph.nodes)
        entities = np.setdiff1d(np.arange(graph.items, graph.first_concept), graph.item_entity)
        entities = entities[degrees[entities] > 1] if prune else entities
        self.entity_count = graph.items + len(entities)
        self.entity_ids = [graph.entity_ids[entity - graph.items] for entity in entities]  # of the other entities

        index_by_word = {word: index for index, word in enumerate(graph.vocabulary)}
        for concept in () if prune else graph.concepts:
            index_by_word.setdefault(concept, len(index_by_word))
        word_indices = np.array([index_by_word.get(concept, -1) for concept in graph.concepts], np.int64)
        self.row_count, self.words = self.entity_count + len(index_by_word), list(index_by_word)

        has_row = word_indices >= 0
        nodes = [items, graph.item_entity, entities, graph.first_concept + np.flatnonzero(has_row)]
        rows = [items, items, np.arange(graph.items, self.entity_count), self.entity_count + word_indices[has_row]]
        self.rows_by_node = Ragged.from_pairs(np.concatenate(nodes), np.concatenate(rows), graph.nodes)

    def _build_item_hyperedges(self, graph: Graph, hyperedges: Hyperedges, max_size: int) -> Ragged:
        """Return one merged hyperedge of at most `max_size` rows per item: the item, then members by hop count.

        It merges the hyperedges anchored at the item, its entity or its keywords, and the unanchored hyperedges that
        contain one of those nodes.
        """
        items = np.arange(graph.items)
        anchor_items = np.concatenate([items, items, graph.item_keywords.row_indices])
        anchors = np.concatenate([items, graph.item_entity, graph.item_keywords.values])
        hyperedges_by_item = (
            Ragged.from_pairs(anchor_items, anchors, graph.items)
            .expand_values(_group_hyperedges_by_node(hyperedges, graph.nodes))
            .truncate_rows(max_size)
        )
        # Indices into `hyperedges.members.values`, by item.
        indices = hyperedges_by_item.expand_values(Ragged(hyperedges.members.offsets, np.arange(len(hyperedges.hops))))
        sorted_indices = indices.values[np.lexsort((hyperedges.hops[indices.values], indices.row_indices))]
        members = Ragged(indices.offsets, hyperedges.members.values[sorted_indices]).expand_values(self.rows_by_node)
        pairs = np.concatenate([items, members.row_indices]), np.concatenate([items, members.values])
        return Ragged.from_pairs(*pairs, graph.items).deduplicate_values().truncate_rows(max_size)


def _group_hyperedges_by_node(hyperedges: Hyperedges, node_count: int) -> Ragged:
    """Return, for each node, the hyperedges anchored at it and the unanchored hyperedges that contain it."""
    members = hyperedges.members
    anchors = members.filter_values((hyperedges.hops == 0) | (hyperedges.anchor[members.row_indices] < 0))
    return Ragged.from_pairs(anchors.values, anchors.row_indices, node_count)
