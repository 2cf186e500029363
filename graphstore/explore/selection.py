"""Read a set of nodes and the edges between them from the store into memory."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import queries
from graphstore.errors import InputError
from graphstore.explore.dataset import StoredDataset
from graphstore.explore.node_view import NodeView, get_key_label
from graphstore.schema import EDGES, ITEM_CATALOGUE_PROPERTIES, NODES, Edge, build_node_keys

_KNOWLEDGE_LABELS = ("Item", "Entity")
_KNOWLEDGE_EDGES = (Edge("Item", "SAME_AS", "Entity"), Edge("Entity", "RELATED", "Entity"))


class SelectedEdge(NamedTuple):
    """An edge between the nodes with the keys `source` and `target`."""

    source: str
    type: str
    target: str
    properties: dict[str, Any]


class GraphSelection(NamedTuple):
    """A subgraph in a form that does not depend on the engine."""

    nodes: dict[str, dict[str, dict[str, Any]]]  # label -> key -> properties
    edges: list[SelectedEdge]


def select_by_keys(graph: StoredDataset, keys: Iterable[str]) -> GraphSelection:
    """Return the nodes with these `keys`, and every edge between two of them."""
    store, requested_keys, selection = graph.store, list(dict.fromkeys(keys)), GraphSelection({}, [])
    for label in NODES:
        # A hyperedge's key starts with the key of its anchor or dialogue, so any key may belong to a Hyperedge.
        if candidate_keys := [key for key in requested_keys if label in (get_key_label(key), "Hyperedge")]:
            rows = store.to_json_value(graph.query_by_keys("nodes", candidate_keys, label=label))
            selection.nodes[label] = {node["key"]: node for (node,) in rows}
    if missing_keys := set(requested_keys).difference(*selection.nodes.values()):
        raise InputError(f"No node has the key '{min(missing_keys)}'. A key has the form {graph.name}:Item:ID.")
    for edge in EDGES:
        sources, targets = (list(selection.nodes.get(label, ())) for label in (edge.source, edge.target))
        if sources and targets:
            rows = store.run_query(
                queries.load_query("explore/edges", **edge._asdict()), sources=sources, targets=targets
            )
            selection.edges.extend(
                SelectedEdge(source, edge.type, target, properties)
                for source, target, properties in store.to_json_value(rows)
            )
    return selection


def select_view_nodes(graph: StoredDataset, node_view: NodeView) -> GraphSelection:
    """Return the node of `node_view`, its hyperedges, their members, and the Popularity nodes of those items."""
    hyperedge_keys = [hyperedge.key for hyperedge in node_view.hyperedges if hyperedge.key]
    items = [member for hyperedge in node_view.hyperedges for member in hyperedge.members if member.level]
    levels = {node_view.level, *(item.level for item in items)} - {None}
    keys = [*build_node_keys(graph.name, node_view.label, [node_view.id]), *hyperedge_keys]
    keys += [key for (key,) in graph.query_by_keys("member_keys", hyperedge_keys)]
    keys += build_node_keys(graph.name, "Item", [item.id for item in items])
    return select_by_keys(graph, keys + build_node_keys(graph.name, "Popularity", map(str, levels)))


def select_knowledge_graph(graph: StoredDataset) -> GraphSelection:
    """Return all items and entities, with their SAME_AS and RELATED edges, but without attributes and SKUs."""
    selection = GraphSelection({}, [])
    for label in _KNOWLEDGE_LABELS:
        types = {"key": str} | {
            name: type_ for name, type_ in NODES[label].items() if name not in ITEM_CATALOGUE_PROPERTIES
        }
        rows = graph.store.read_node_properties(graph.name, label, types).itertuples(index=False)
        selection.nodes[label] = {row[0]: dict(zip(types, row, strict=True)) for row in rows}
    for edge in _KNOWLEDGE_EDGES:
        for source, target, *values in graph.store.read_edges(graph.name, edge).itertuples(index=False):
            selection.edges.append(SelectedEdge(source, edge.type, target, dict(zip(EDGES[edge], values, strict=True))))
    return selection
