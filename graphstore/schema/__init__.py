"""The graph's labels, relationships and properties. Both engines derive their statements from them."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

STORE_FORMAT = 3
MIN_STORE_FORMAT = 2  # readers accept it, and a writer migrates it
BASE_IRI = "http://tailgraph.invalid/resource/"  # resolves relative IRIs
HASH_LIMIT = 2**53  # JSON and Neo4j Browser represent smaller integers exactly
_MAX_ID_LENGTH = 200  # Neo4j cannot index a very long key

Properties = dict[str, type]

# `hash` is computed from `key`. It breaks ties identically on both engines, and its ranges divide work into pages.
COMMON_PROPERTIES: Properties = {"key": str, "dataset": str, "hash": int}

# Format 2 lacks these properties of an Item. `attributes` is a JSON object in the text form of
# `graphstore.text.attributes`, and `skus` has one SKU per line. Each is "" if there are none.
ITEM_CATALOGUE_PROPERTIES: Properties = {"attributes": str, "skus": str}

SOURCE_NODES: dict[str, Properties] = {
    "Item": {"id": str, "name": str, "description": str} | ITEM_CATALOGUE_PROPERTIES,
    "Entity": {"id": str, "name": str, "nameable": bool},  # `nameable`: a message can mention it by its name
    "Concept": {"id": str, "name": str},
    "User": {"id": str},
    "Dialogue": {"id": str, "split": str, "position": int},
    "Message": {"turn": int, "role": str, "text": str},
    "Review": {"text": str},
}
DERIVED_NODES: dict[str, Properties] = {
    "Hyperedge": {"kind": str, "id": str, "name": str},
    "Popularity": {"level": int, "low": int, "high": int},  # the lowest and highest popularity in the level
}
NODES: dict[str, Properties] = SOURCE_NODES | DERIVED_NODES
NODES["Dataset"] = {
    "format": int,
    "language": str,
    "sources": str,
    "options": str,
    "contents": str,
    "state": str,
    "lease": str,
}

# Materialization sets these properties on source nodes.
DERIVED_PROPERTIES: dict[str, Properties] = {
    "Item": {"popularity": int},
    "Entity": {"degree": int},
    "Concept": {"degree": int},
}


class Edge(NamedTuple):
    """A relationship type with the labels of its source and target nodes."""

    source: str
    type: str
    target: str

    def __str__(self) -> str:
        return "-".join(self)


INTERACTED = Edge("User", "INTERACTED", "Item")  # at most one relationship connects two nodes
_MENTION_PROPERTIES: Properties = {"position": int, "length": int, "polarity": int}
SOURCE_EDGES: dict[Edge, Properties] = {
    INTERACTED: {"weight": float, "timestamp": int, "fold": int},
    Edge("User", "HAD", "Dialogue"): {},
    Edge("Dialogue", "HAS_MESSAGE", "Message"): {},
    Edge("Message", "MENTIONS", "Item"): _MENTION_PROPERTIES,
    Edge("Message", "MENTIONS", "Entity"): _MENTION_PROPERTIES,
    Edge("Message", "MENTIONS", "Concept"): _MENTION_PROPERTIES,
    Edge("Item", "MENTIONS", "Concept"): {"weight": float},
    Edge("Review", "MENTIONS", "Concept"): {"weight": float},
    Edge("Review", "REVIEWS", "Item"): {},
    Edge("Item", "SAME_AS", "Entity"): {},
    Edge("Entity", "RELATED", "Entity"): {"predicate": str},
    Edge("Concept", "RELATED", "Concept"): {"predicate": str, "weight": float},
}
EDGES: dict[Edge, Properties] = SOURCE_EDGES | {
    Edge("Hyperedge", "HAS_MEMBER", "Item"): {"hop": int},
    Edge("Hyperedge", "HAS_MEMBER", "Entity"): {"hop": int},
    Edge("Hyperedge", "HAS_MEMBER", "Concept"): {"hop": int},
    Edge("Item", "HAS_POPULARITY", "Popularity"): {"count": int},
}


def build_node_keys(dataset: str, label: str, ids: Iterable[str]) -> list[str]:
    """Return the key `DATASET:LABEL:ID` for each of `ids`. An overlong id is replaced by its SHA-256."""
    prefix = f"{dataset}:{label}:"
    return [
        prefix + (node_id if len(node_id) <= _MAX_ID_LENGTH else hashlib.sha256(node_id.encode()).hexdigest())
        for node_id in ids
    ]


def hash_key(key: str) -> int:
    """Return a node's `hash`. It ignores the dataset name, so that renaming a dataset changes no hyperedge."""
    digest = hashlib.blake2b(key.partition(":")[2].encode(), digest_size=8).digest()
    return int.from_bytes(digest) % HASH_LIMIT
