"""Run user-written Cypher with read-only access to the graph."""

import re
from collections.abc import Mapping
from typing import Any

from graphstore.engines.store import QueryResult
from graphstore.errors import InputError
from graphstore.schema.statements import parse_safe_statements
from graphstore.store.consistent_read import DEFAULT_TIMEOUT_SECONDS, open_consistent_store
from graphstore.workspace import Workspace, uses_neo4j
lazy from graphstore.engines.neo4j import Neo4jReader
lazy from graphstore.store.neo4j_query_check import prepare_read_query


def run_read_query(
    workspace: Workspace, cypher: str, parameters: Mapping[str, Any], timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
) -> QueryResult:
    """Run one statement in read-only mode and return its values as JSON types.

    If the statement names datasets, in a string or a parameter, only those must be completely written. Any other
    incomplete dataset then causes a warning.
    """
    statement = cypher if uses_neo4j() else _parse_embedded_query(cypher)
    quoted_names = set(re.findall(r"""['"]([\w-]+)(?=['":])""", f"{statement} {list(parameters.values())}"))
    with open_consistent_store(workspace, timeout_seconds, mentioned_names=quoted_names) as store:
        if uses_neo4j():
            assert isinstance(store, Neo4jReader)
            statement = prepare_read_query(store, statement, parameters)
        result = store.execute_query(statement, parameters)
        return QueryResult(result.columns, store.to_json_value(result.rows))


def _parse_embedded_query(cypher: str) -> str:
    statements = parse_safe_statements(cypher)
    if len(statements) != 1:
        raise InputError(f"Expected one Cypher statement, not {len(statements)}.")
    return statements[0]
