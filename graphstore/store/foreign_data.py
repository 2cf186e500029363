"""Protect the relationships, labels and properties that other clients of a shared Neo4j added to a dataset.

Most foreign data is outside the schema. A foreign relationship that conforms to it is detected by comparison with what
was written: by its table's digest, or by the relationship count of its derived part.
"""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import batched
from typing import NamedTuple

import pandas as pd

import queries
from graphstore.engines.store import Store
from graphstore.errors import InputError
from graphstore.schema import COMMON_PROPERTIES, DERIVED_NODES, DERIVED_PROPERTIES, EDGES, NODES, SOURCE_EDGES
from graphstore.store.deletion import Deletion
from graphstore.store.state import DatasetState
lazy from graphstore.engines.neo4j import Neo4jStore, build_incident_ownership_condition, load_node_query

log = logging.getLogger(__name__)

_EDGE_COUNTS_PROPERTY = "edge_counts"  # on the Dataset node: JSON, keyed by each part's name and fingerprint
_NEO4J_PROPERTIES = {"Dataset": ("expires", "revision", _EDGE_COUNTS_PROPERTY)}
_PLURALS = {"relationship": "relationships", "label": "labels", "property": "properties"}
_MAX_LISTED_NAMES = 5


class _Finding(NamedTuple):
    """The occurrences of one foreign relationship type, label or property in one batch."""

    category: str  # a key of `_PLURALS`
    name: str
    is_on_hyperedge: bool  # whether it is on one of the dataset's hyperedges, or on a relationship from one
    example_key: str
    identifiers: list[str]  # of the nodes or relationships on which it occurs


def protect_foreign_data(
    store: Store,
    dataset: str,
    state: DatasetState,
    deletion: Deletion,
    *,
    force: bool = False,
    kept_parts: Collection[str] = (),
    custom_names: Collection[str] = (),
) -> None:
    """Raise InputError if `deletion` would lose foreign data. With `force`, log it and delete its relationships.

    `kept_parts` are the derived parts that are not deleted. `custom_names` are the labels, relationship types and
    properties that custom kinds may give to their hyperedges.
    """
    if not store.is_shared:
        return
    assert isinstance(store, Neo4jStore)
    findings, blocking_labels = [], set()
    needs_search = not deletion.is_whole_dataset or _has_data_outside_schema(store, dataset)
    for label, keys in deletion.keys.items() if needs_search else ():
        for finding in _find_on_nodes(store, label, keys, deletion):
            if finding.category == "relationship":
                blocking_labels.add(label)
            if not (finding.is_on_hyperedge and finding.name in custom_names):
                findings.append(finding)
    for edge, deleted_edges in deletion.edges.items():
        rows = store.run_edge_query("foreign_edge_properties", edge, deleted_edges.pairs, properties=list(EDGES[edge]))
        findings += map(_Finding._make, rows)
    deleted_parts = {part: fingerprint for part, fingerprint in state.parts.items() if part not in kept_parts}
    losses = [
        *_describe_findings(findings),
        *_describe_modified_tables(state, deletion),
        *_describe_extended_parts(store, dataset, deleted_parts),
    ]
    if losses and not force:
        raise InputError(
            f"The nodes and relationships to delete from '{dataset}' have {'; and '.join(losses)}. "
            "Nothing was changed. Move that data in Neo4j, or accept its loss with --force, or force=true in a flow."
        )
    if losses:
        log.warning("Deleting from %s %s", dataset, "; and ".join(losses))
    store.delete_foreign_edges({label: deletion.keys[label] for label in blocking_labels})


def _list_node_properties(label: str) -> list[str]:
    return [*COMMON_PROPERTIES, *NODES[label], *DERIVED_PROPERTIES.get(label, ()), *_NEO4J_PROPERTIES.get(label, ())]


def _has_data_outside_schema(store: Store, dataset: str) -> bool:
    """Return whether a node of `dataset` has a label, a property or a relationship that the schema does not declare.

    Each relationship is read only from its source. If all of those end inside the dataset, then any further incoming
    relationship starts outside it.
    """
    unexplained_count = 0
    for label in NODES:
        alternatives = [
            " AND ".join(
                [f"r:{edge.type} AND m:{edge.target} AND size(keys(r)) = {len(properties)}"]
                + [f"r.{name} IS NOT NULL" for name in properties]
            )
            for edge, properties in EDGES.items()
            if edge.source == label
        ]
        condition = " OR ".join(alternatives) or "false"
        cypher = queries.load_query("neo4j/count_unexplained", label=label, condition=condition)
        for page in store.iter_pages(dataset, label):
            unexplained_count += store.run_query(cypher, **page, properties=_list_node_properties(label))[0][0]
    return unexplained_count != 0


def _find_on_nodes(store: Neo4jStore, label: str, keys: list[str], deletion: Deletion) -> Iterator[_Finding]:
    own_edges = [edge for edge in EDGES if edge in deletion.edges or edge not in SOURCE_EDGES]
    condition = build_incident_ownership_condition(label, own_edges)
    edge_query = load_node_query("foreign_edges", label, ownership_condition=condition)
    node_query = load_node_query("foreign_node_data", label)
    edge_properties = defaultdict[str, list[str]](list)
    for edge, properties in EDGES.items():
        edge_properties[edge.type] += properties
    node_properties = _list_node_properties(label)
    for batch in map(list, batched(sorted(keys), store.page_size, strict=False)):
        yield from map(_Finding._make, store.run_query(edge_query, keys=batch, properties=dict(edge_properties)))
        yield from map(_Finding._make, store.run_query(node_query, keys=batch, label=label, properties=node_properties))


def _describe_findings(findings: list[_Finding]) -> Iterator[str]:
    for category, plural in _PLURALS.items():
        identifiers, example_keys = defaultdict[str, set[str]](set), dict[str, str]()
        for finding in findings:
            if finding.category == category:
                identifiers[finding.name].update(finding.identifiers)
                example_keys.setdefault(finding.name, finding.example_key)
        if count := sum(map(len, identifiers.values())):
            names = sorted(identifiers)
            examples = [f"`{name}` at {example_keys[name]}" for name in names[:_MAX_LISTED_NAMES]]
            noun = category if count == 1 else plural
            qualifier = "such as " if count > len(examples) else ""
            yield f"{count:,} {noun} that tailgraph did not create ({qualifier}{', '.join(examples)})"


def _describe_modified_tables(state: DatasetState, deletion: Deletion) -> Iterator[str]:
    for edge, deleted_edges in deletion.edges.items():
        written_digest = state.tables.get(str(edge))
        if written_digest and deleted_edges.stored_digest not in (None, written_digest):
            yield f"{edge} relationships that another client added or changed"


def _describe_extended_parts(store: Store, dataset: str, deleted_parts: Mapping[str, str]) -> Iterator[str]:
    if deleted_parts and (written_counts := _read_edge_counts(store, dataset)):
        stored_counts = _count_derived_edges(store, dataset)
        for part, fingerprint in deleted_parts.items():
            if stored_counts[part] > written_counts.get(f"{part} {fingerprint}", stored_counts[part]):
                yield f"`HAS_MEMBER` or `HAS_POPULARITY` relationships that another client added to its {part} nodes"


def record_derived_edge_counts(
    store: Store, dataset: str, fingerprints: Mapping[str, str], kept_parts: Collection[str]
) -> None:
    """Record the relationship count of each part that was just materialized. `kept_parts` keep their old counts."""
    if store.is_shared:
        old_counts, stored_counts, counts = _read_edge_counts(store, dataset), _count_derived_edges(store, dataset), {}
        for part, fingerprint in fingerprints.items():
            name = f"{part} {fingerprint}"
            counts[name] = old_counts.get(name, stored_counts[part]) if part in kept_parts else stored_counts[part]
        node = {"key": f"{dataset}:Dataset", _EDGE_COUNTS_PROPERTY: json.dumps(counts)}
        store.update_nodes("Dataset", pd.DataFrame([node]))


def _read_edge_counts(store: Store, dataset: str) -> dict[str, int]:
    counts: dict[str, int] = json.loads(store.read_datasets().get(dataset, {}).get(_EDGE_COUNTS_PROPERTY, "{}"))
    return counts


def _count_derived_edges(store: Store, dataset: str) -> Counter[str]:
    counts = Counter[str]()
    for label in DERIVED_NODES:
        cypher = queries.load_query("neo4j/count_derived_edges", label=label)
        for page in store.iter_pages(dataset, label):
            counts.update(dict(map(tuple, store.run_query(cypher, **page))))
    return counts
