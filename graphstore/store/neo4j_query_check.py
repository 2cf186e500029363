"""Validate a user's statement by having Neo4j plan it, so that the server's own grammar determines what it does.

A plan does not show a clause that is nested in an expression, such as a `LOAD CSV` in a list comprehension. Instead,
each restricted word is altered throughout the text, and the statement is planned again. That is only a renaming if the
word occurs in names and strings, and an error if it is a keyword or a plug-in's namespace.
"""

import re
from collections.abc import Mapping
from typing import Any

import queries
from graphstore.engines.neo4j import Neo4jReader
from graphstore.engines.store import QueryError
from graphstore.errors import InputError
from graphstore.schema.statements import reject_ascii_escapes

_LATEST_CYPHER_VERSION = "25"
_GAP = r"(?>\s|//[^\r\n]*|/\*.*?\*/)*+"  # whitespace and comments
_OPTION_PATTERN = re.compile(
    rf"{_GAP}(?:CYPHER(?:{_GAP}(?P<version>\d+))?|EXPLAIN|(?P<profile>PROFILE)|\w+{_GAP}={_GAP}\w+)\b",
    re.IGNORECASE | re.DOTALL,
)
_SUBQUERY_START = rf"{_GAP}(?:\(|\{{(?!\s*(?:[.}}]|\w+\s*[:,])))"  # not a map after a variable named `call`
# Even in read-only mode, these clauses can access files, the network, other databases or other transactions.
_RESTRICTED_PATTERNS = {
    "LOAD": r"LOAD\b",
    "a procedure CALL": rf"CALL\b(?!{_SUBQUERY_START})",
    "USE": r"USE\b",
    "SHOW": r"SHOW\b",
    "TERMINATE": r"TERMINATE\b",
}


def prepare_read_query(reader: Neo4jReader, statement: str, parameters: Mapping[str, Any]) -> str:
    """Return `statement`, prefixed with the latest Cypher version if it is invalid in the server's default one.

    Raise InputError unless it only reads the graph. Nothing of it is run.
    """
    reject_ascii_escapes(statement)
    plannable_statement, version = _parse_options(statement)
    prefix = ""
    try:
        query_type = reader.explain_query(plannable_statement, parameters)
    except QueryError:
        if version or [_LATEST_CYPHER_VERSION] not in reader.run_query(queries.load_query("neo4j/cypher_versions")):
            raise
        version = _LATEST_CYPHER_VERSION
        prefix = f"CYPHER {version} "
        query_type = reader.explain_query(prefix + plannable_statement, parameters)
    if query_type != "r":
        raise InputError("A query must be read-only. This one would write to the graph or administer the server.")
    for construct, pattern in (_RESTRICTED_PATTERNS | _build_plugin_patterns(reader, version)).items():
        altered_statement, count = re.subn(pattern, r"\g<0>_", plannable_statement, flags=re.IGNORECASE | re.DOTALL)
        try:
            if count:
                reader.explain_query(prefix + altered_statement, parameters)
        except QueryError:
            raise InputError(
                f"A query may not use {construct}, which can access resources outside the graph."
            ) from None
    return prefix + statement


def _parse_options(statement: str) -> tuple[str, str | None]:
    """Return `statement` without its PROFILE option, which conflicts with EXPLAIN, and its Cypher version, if any."""
    position, version = 0, None
    while option := _OPTION_PATTERN.match(statement, position):
        position, version = option.end(), option["version"] or version
        if option["profile"]:
            statement = f"{statement[: option.start('profile')]}EXPLAIN{statement[position:]}"
    return statement, version


def _build_plugin_patterns(reader: Neo4jReader, version: str | None) -> dict[str, str]:
    """Return a pattern for each plug-in's namespace. A function such as APOC's can run Cypher that is in a string."""
    cypher = queries.load_query("neo4j/plugin_functions", options=f"CYPHER {version}" if version else "")
    namespaces = sorted({name.partition(".")[0] for (name,) in reader.run_query(cypher)})
    return {f"a function of the plug-in `{name}`": rf"(?<![a-z]){re.escape(name)}\b" for name in namespaces}
