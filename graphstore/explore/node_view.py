"""Collect the hyperedges and popularity of one node. The dataclasses' field names are keys of `show --json`."""

from collections import defaultdict
from dataclasses import dataclass

import queries
from graphstore.errors import InputError
from graphstore.explore.dataset import StoredDataset
from graphstore.explore.node_search import LABELS_BY_NODE_TYPE, NodeMatch, find_nodes
from graphstore.explore.saved_queries import MAX_PARAMETER_VALUE, SavedQuery

DEFAULT_HYPEREDGES_PER_KIND = 4
_MAX_HYPEREDGES_PER_KIND = 1_000


@dataclass(frozen=True)
class HyperedgeMember:
    """An item, entity or concept in a hyperedge."""

    label: str
    id: str
    name: str
    hop: int
    level: int | None  # the popularity level of an item; None for other labels


@dataclass(frozen=True)
class Hyperedge:
    """A hyperedge with its members."""

    kind: str
    name: str
    key: str | None  # None for a user's items, which are displayed as a hyperedge but have no Hyperedge node
    members: list[HyperedgeMember]


@dataclass(frozen=True)
class PopularityLevel:
    """A Popularity node, with the lowest and highest popularity of its items."""

    level: int
    low: int
    high: int


@dataclass(frozen=True)
class NodeView:
    """An item, entity, word or user, with its nearest hyperedges."""

    dataset: str
    type: str  # a key of LABELS_BY_NODE_TYPE
    label: str
    id: str
    name: str
    popularity: int | None  # an item's count of training dialogues and users; None for other types
    level: int | None  # an item's popularity level
    levels: list[PopularityLevel]  # all levels of the dataset
    hyperedges: list[Hyperedge]
    totals: dict[str, int]  # the hyperedge count of each kind, before the limit is applied
    also: list[NodeMatch]  # the other matches for the search text


def build_node_view(
    graph: StoredDataset, text: str, node_type: str | None = None, limit: int = DEFAULT_HYPEREDGES_PER_KIND
) -> NodeView:
    """Return the view of the best match for `text`, with its `limit` nearest hyperedges of each kind."""
    if not 1 <= limit <= _MAX_HYPEREDGES_PER_KIND:
        raise InputError(f"The limit must be from 1 to {_MAX_HYPEREDGES_PER_KIND:,} hyperedges per kind, not {limit}.")
    graph.require_hyperedges()
    match, *other_matches = find_nodes(graph, text, node_type)
    query = SavedQuery.from_name("user_hypergraph" if match.type == "user" else f"{match.type}_hyperedges")
    rows_by_kind = defaultdict(list)
    for row in query.fetch_rows(graph, **{match.type: match.id}, limit=MAX_PARAMETER_VALUE):
        rows_by_kind[row["kind"]].append(row)
    selected_rows = [row for rows in rows_by_kind.values() for row in rows[:limit]]
    levels = [
        PopularityLevel(row["level"], row["low"], row["high"])
        for row in SavedQuery.from_name("popularity_levels").fetch_rows(graph)
    ]

    def find_level(popularity: int | None) -> int | None:
        return None if popularity is None else next(entry.level for entry in levels if popularity <= entry.high)

    def build_member(key: str, node_id: str, name: str, hop: int, popularity: int | None) -> HyperedgeMember:
        return HyperedgeMember(get_key_label(key), node_id, name, hop, find_level(popularity))

    members_by_key = defaultdict(list)
    for key, *values in graph.query_by_keys("members", [row["key"] for row in selected_rows]):
        members_by_key[key].append(build_member(*values))
    hyperedges = [Hyperedge(row["kind"], row["name"], row["key"], members_by_key[row["key"]]) for row in selected_rows]
    popularity = None
    if match.type == "item":
        ((node,),) = graph.query_by_keys("nodes", [match.get_node_key(graph.name)], label="Item")
        popularity = node["popularity"]
    elif match.type == "user":
        items = [
            build_member(*row)
            for row in graph.store.run_query(
                queries.load_query("explore/user_items"), key=match.get_node_key(graph.name)
            )
        ]
        hyperedges.insert(0, Hyperedge("user", match.name, None, items))
    totals = {kind: len(rows) for kind, rows in rows_by_kind.items()}
    node_fields = graph.name, match.type, LABELS_BY_NODE_TYPE[match.type], match.id, match.name
    return NodeView(*node_fields, popularity, find_level(popularity), levels, hyperedges, totals, other_matches)


def get_key_label(key: str) -> str:
    """Return the label in a node key of the form `DATASET:LABEL:ID`."""
    return key.partition(":")[2].partition(":")[0]
