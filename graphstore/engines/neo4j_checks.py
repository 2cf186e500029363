"""Compatibility checks for a Neo4j server. Every test write is rolled back."""

import queries
from graphstore.engines.bolt import BoltConnection
from graphstore.schema import COMMON_PROPERTIES, DERIVED_PROPERTIES, EDGES, NODES

MIN_TESTED_VERSION = (5, 26)


def get_server_version(bolt: BoltConnection) -> tuple[str, str]:
    """Return the server's version and edition."""
    with bolt.open_session(read_only=True) as session:
        version, edition = session.run(queries.load_query("neo4j/version")).single(strict=True)
    return version, edition


def check_privileges(bolt: BoltConnection) -> None:
    """Raise InputError unless the user has the privileges that an ingest needs. Only the `Dataset` label is locked."""
    index_statement = queries.load_query(
        "neo4j/index", index="tailgraph_Dataset_lookup", label="Dataset", properties="n.key"
    )
    with bolt.open_session() as session:
        index_names = {name for name, *_ in session.run(queries.load_query("neo4j/indexes"))}
        schema_statements = (
            [] if "tailgraph_dataset" in index_names else [index_statement, queries.load_query("neo4j/constraint")]
        )
        for statement in [queries.load_query("neo4j/try_write"), *schema_statements]:
            with session.begin_transaction(timeout=10) as transaction:
                transaction.run(statement).consume()
                transaction.rollback()


def find_conflicting_constraints(bolt: BoltConnection) -> list[str]:
    """Describe the foreign constraints that a dataset could violate, by itself or together with foreign data."""
    schema_properties = {
        label: {*COMMON_PROPERTIES, *NODES[label], *DERIVED_PROPERTIES.get(label, ())} for label in NODES
    }
    for edge, properties in EDGES.items():
        schema_properties.setdefault(edge.type, set()).update(properties)
    with bolt.open_session(read_only=True) as session:
        constraints = session.run(queries.load_query("neo4j/constraints")).values()
    return [
        f"{name} on {label}({', '.join(properties)})"
        for name, constraint_type, label, properties in constraints
        if label in schema_properties
        and ("UNIQUENESS" not in constraint_type or set(properties) <= schema_properties[label] - {"key"})
    ]
