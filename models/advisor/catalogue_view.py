"""A run's catalogue with the items that were posted since, and the indexes that requests need of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from graphstore.snapshot import Graph
from graphstore.snapshot.changes import ItemChange
from models.advisor.adapters import RankerAdapter
from models.advisor.content_neighbours import ContentNeighbours
from models.advisor.posted_items import apply_attributes, apply_content, changes_content, merge_changes
from models.chat.state_tracker import ConversationParser
from models.explanation.catalogue import Catalogue
from models.explanation.facts import CatalogueFacts
from models.explanation.paths import PathExplainer
from models.filtering import ItemFilter
from models.search.item_vectors import LiveItemVectors
from models.search.rare_words import merge_rare_words
from models.search.relevance import RelevanceIndex
from models.similarity import ItemSimilarity
from models.text.encoder import TextEncoder


class ContentIndexes:
    """The indexes over the titles, facts and words of `graph`, each built at its first use."""

    def __init__(
        self, adapter: RankerAdapter, graph: Graph, neighbours: ContentNeighbours, vectors: LiveItemVectors | None
    ) -> None:
        self.adapter, self.graph, self.neighbours, self.vectors = adapter, graph, neighbours, vectors
        self.catalogue = Catalogue(graph, adapter.dialogue_hyperedges)

    @cached_property
    def facts(self) -> CatalogueFacts:
        """The items' facts and words."""
        counts = self.adapter.ranker.popularity.counts.numpy()
        return CatalogueFacts(self.graph, np.pad(counts, (0, self.graph.items - len(counts))))

    @cached_property
    def explainer(self) -> PathExplainer:
        """The builder of reasons."""
        return PathExplainer(self.catalogue, self.facts, self.adapter.baskets)

    @cached_property
    def parser(self) -> ConversationParser:
        """The parser of messages."""
        return ConversationParser(self.facts, self.catalogue, uses_message_text=self.adapter.uses_message_text)

    @cached_property
    def relevance(self) -> RelevanceIndex:
        """The relevance of items to a description."""
        return RelevanceIndex(self.facts, self.vectors)

    @cached_property
    def similarity(self) -> ItemSimilarity:
        """The similarity between items."""
        return ItemSimilarity(self.graph, self.adapter.baskets)


@dataclass(frozen=True)
class CatalogueView:
    """One state of the catalogue. A change of attributes alone, such as the stock, keeps `content`."""

    graph: Graph
    content: ContentIndexes
    sequence: int  # of the latest change that it contains
    item_filter: ItemFilter

    @classmethod
    def from_adapter(cls, adapter: RankerAdapter, text_encoder: TextEncoder | None) -> Self:
        """Return the catalogue that the adapter's model was trained on."""
        graph = merge_rare_words(adapter.ranker.graph)
        vectors = LiveItemVectors(text_encoder) if text_encoder else None
        content = ContentIndexes(adapter, graph, ContentNeighbours(), vectors)
        return cls(graph, content, graph.event_sequence, ItemFilter(graph))

    def apply_changes(self, changes: Sequence[ItemChange]) -> "CatalogueView":
        """Return the state after `changes`, which follow `sequence`."""
        graph, content = self.graph, self.content
        change_by_row = merge_changes(changes, content.catalogue, graph)
        if content_changes := {
            row: change for row, change in change_by_row.items() if row >= graph.items or changes_content(change)
        }:
            graph, rows = apply_content(graph, content_changes), np.array(list(content_changes))
            neighbours = content.neighbours.add_items(graph, rows[graph.popularity[rows] == 0])
            vectors = content.vectors and content.vectors.add_items(content_changes)
            content = ContentIndexes(content.adapter, graph, neighbours, vectors)
        graph = apply_attributes(graph, change_by_row)
        return CatalogueView(graph, content, changes[-1].sequence, ItemFilter(graph, self.item_filter))
