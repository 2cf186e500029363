"""Lookup of a run's items by id or by approximate title, and of the hyperedges around an item."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import repeat

import numpy as np

from graphstore.errors import InputError
from graphstore.snapshot import BoolArray, Graph, Ragged
from graphstore.text.names import NameIndex, format_entity_name
from models.explanation.identifiers import is_opaque_entity_name, is_opaque_title
from models.explanation.types import Hyperedge, Item, Member, Node
from models.metrics.bias import compute_head_mask

_MAX_HYPEREDGES_PER_KIND = 6
_NODE_CACHE_SIZE = 2**14


class UnknownItemError(InputError):
    """A request is about one item, which the catalogue lacks."""


def compute_popular_mask(graph: Graph) -> BoolArray:
    """Return `[item_count]`: whether each item is called popular, in every interface. The others are the long tail."""
    return compute_head_mask(graph.popularity)


class Catalogue:
    """A view of a graph that converts between its indices and the ids, names and result types of the API."""

    def __init__(self, graph: Graph, dialogue_hyperedges: Ragged) -> None:
        """`dialogue_hyperedges` has the items of each dialogue that may be shown to a client."""
        self.graph, self._dialogue_hyperedges = graph, dialogue_hyperedges
        self.is_popular = compute_popular_mask(graph)
        self._row_by_item_id = {item_id: row for row, item_id in enumerate(graph.item_ids)}
        self._item_by_node = np.full(graph.nodes, -1)  # maps both an item and its entity to the item; else -1
        self._item_by_node[graph.item_entity] = self._item_by_node[: graph.items] = np.arange(graph.items)
        self.get_node = lru_cache(_NODE_CACHE_SIZE)(self._get_node)
        self.has_display_name = lru_cache(_NODE_CACHE_SIZE)(self._has_display_name)

    def find_item_row(self, item_id: str) -> int | None:
        """Return the row of the item whose id, or else one of whose SKUs, is `item_id`."""
        rows = self._row_by_item_id
        return rows.get(item_id if item_id in rows else self.graph.item_id_by_sku.get(item_id, item_id))

    def find_item_rows(self, item_ids: Iterable[str]) -> tuple[list[int], list[str]]:
        """Return the distinct rows of the known ids and SKUs among `item_ids`, and the unknown ids."""
        row_by_id = {item_id: self.find_item_row(item_id) for item_id in item_ids}
        rows = dict.fromkeys(row for row in row_by_id.values() if row is not None)
        return list(rows), [item_id for item_id, row in row_by_id.items() if row is None]

    def get_item_row(self, item_id: str) -> int:
        """Return the result of `find_item_row`, or raise `UnknownItemError`."""
        if (row := self.find_item_row(item_id)) is None:
            raise UnknownItemError(f"The catalogue has no item with the id {item_id!r}. Search for its title.")
        return row

    def _get_node(self, node: int) -> Node:
        """Return the name and label of the node with index `node`. An item's entity is returned as that item."""
        graph, item = self.graph, self._item_by_node[node]
        if item >= 0:
            return Node(graph.titles[item], "Item", graph.item_ids[item])
        if node < graph.first_concept:
            return Node(format_entity_name(graph.entity_names[node - graph.items]), "Entity", None)
        return Node(graph.concepts[node - graph.first_concept], "Concept", None)

    def _has_display_name(self, index: int) -> bool:
        """Return whether the name of the node `index` is meaningful to a user, unlike an id."""
        node = self.get_node(index)
        return not (is_opaque_title(node.name, node.item_id) if node.item_id else is_opaque_entity_name(node.name))

    @cached_property
    def _title_index(self) -> NameIndex:
        return NameIndex(self.graph.titles, self.graph.popularity.tolist())

    def search_items(self, text: str, k: int) -> list[Item]:
        """Return up to `k` items whose titles approximately match `text`, best first."""
        graph, matches = self.graph, self._title_index.find_matches(text, k)
        return [
            Item(graph.item_ids[row], graph.titles[row], int(graph.popularity_level[row]), bool(self.is_popular[row]))
            for row, _ in matches
        ]

    def iter_hyperedges(self, item: int) -> Iterator[Hyperedge]:
        """Yield the hyperedges around `item`, up to `_MAX_HYPEREDGES_PER_KIND` of each kind.

        These are the hyperedges anchored at the item, its entity or its keywords, the unanchored ones that contain it,
        and the latest training dialogues that mention it. Entities whose name is only an id are left out of them.
        """
        graph, entity = self.graph, self.graph.item_entity[item]
        # If the run does not store this kind, or the item was posted, its facts give the first hop.
        stored = graph.hyperedges.get("entity")
        has_stored_entity_edge = stored is not None and np.isin([item, entity], stored.anchor).any()
        neighbours = [] if has_stored_entity_edge else np.unique(graph.facts.tail[graph.facts.head == entity]).tolist()
        counts: Counter[str] = Counter(entity=int(bool(neighbours)))
        for kind, edges in graph.hyperedges.items():
            member_indices = np.flatnonzero(edges.members.values == item)
            containing_edges = edges.members.offsets.searchsorted(member_indices, "right") - 1
            anchored_edges = np.flatnonzero(np.isin(edges.anchor, [item, entity, *graph.item_keywords[item]]))
            unanchored_edges = containing_edges[edges.anchor[containing_edges] < 0]
            counts[kind] += len(anchored_edges) + len(unanchored_edges)
            for edge in np.concatenate([anchored_edges, unanchored_edges])[:_MAX_HYPEREDGES_PER_KIND].tolist():
                members = zip(edges.members[edge], Ragged(edges.members.offsets, edges.hops)[edge], strict=True)
                yield self._build_hyperedge(kind, edges.anchor[edge], members, counts[kind])
        if neighbours:
            yield self._build_hyperedge("entity", item, [(item, 0), *zip(neighbours, repeat(1))], counts["entity"])
        dialogues = self._dialogue_hyperedges
        containing_dialogues = dialogues.row_indices[dialogues.values == item]
        for dialogue in containing_dialogues[::-1][:_MAX_HYPEREDGES_PER_KIND].tolist():
            yield self._build_hyperedge("dialogue", -1, zip(dialogues[dialogue], repeat(1)), len(containing_dialogues))

    def _build_hyperedge(
        self, kind: str, anchor: int, nodes_and_hops: Iterable[tuple[int, int]], kind_total: int
    ) -> Hyperedge:
        members = [
            Member(**vars(self.get_node(node)), hop=int(hop))
            for node, hop in nodes_and_hops
            if self._item_by_node[node] >= 0 or self.has_display_name(node)
        ]
        return Hyperedge(kind, self.get_node(anchor).name if anchor >= 0 else None, members, kind_total)
