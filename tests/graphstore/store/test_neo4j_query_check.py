"""On Neo4j, any read-only Cypher 25 is accepted, and writes and access to anything outside the graph are not."""

import pytest

import queries
from graphstore.errors import InputError
from graphstore.store.query import run_read_query
from graphstore.workspace import Workspace


@pytest.fixture
def run_query(tmp_path, use_neo4j):
    use_neo4j()
    return lambda cypher: run_read_query(Workspace.at(tmp_path), cypher, {"show": 1}).rows


def test_read_only_cypher_25_is_accepted(run_query):
    for cypher, expected_rows in [
        ("LET numbers = coll.sort([2, 1]) FILTER numbers[0] = 1 RETURN numbers; // sorted", [[[1, 2]]]),
        (
            "CYPHER 25 FOR n IN [1, 2] RETURN n OFFSET 1 NEXT WHEN n = 2 THEN RETURN 'a' AS x ELSE RETURN 'b' AS x",
            [["a"]],
        ),
        ("/* plan */ PROFILE MATCH (a)((x)-->(y)){1,2}(b) FINISH", []),
        ("RETURN vector([1, 2], 2, INTEGER), s'{size('a;//')}', 'caf\\u00e9'", [[[1, 2], "4", "café"]]),
        (
            "CYPHER 5 WITH 1 AS n CALL (n) { RETURN n + 1 AS m } CALL /* subquery */ { RETURN 3 AS k } RETURN m, k",
            [[2, 3]],
        ),
        (
            "WITH {load: 1} AS call, $show AS use, 'LOAD CSV' AS `terminate it` WHERE call IS NOT NULL "
            "RETURN call {.load}, use, `terminate it`",
            [[{"load": 1}, 1, "LOAD CSV"]],
        ),
    ]:
        assert run_query(cypher) == expected_rows


def test_write_administration_and_external_access_are_rejected(run_query, tmp_path):
    load_clause = f"LOAD CSV FROM '{(tmp_path / 'absent.csv').as_uri()}' AS row RETURN row"
    for cypher, message_pattern in [
        ("LET n = 1 CREATE (:Item)", "read-only"),
        ("CREATE USER absent SET PASSWORD 'unused password'", "read-only"),
        (f"RETURN [n IN [1] | COLLECT {{ {load_clause} }}]", "may not use LOAD"),  # absent from the plan
        (f"RETURN s'{{COUNT {{ {load_clause} }}}}'", "may not use LOAD"),
        ("WITH 1 AS as CALL /* */ db.labels /* */ () YIELD label RETURN label", "may not use a procedure CALL"),
        ("RETURN 1 AS n NEXT USE neo4j RETURN n", "may not use USE"),
        ("SHOW TRANSACTIONS", "may not use SHOW"),
        ("TERMINATE TRANSACTIONS 'neo4j-transaction-0'", "may not use TERMINATE"),
        ("\\u0053HOW TRANSACTIONS", "escape"),
        ("RETURN 1; RETURN 2", "one statement"),
        ("LET n = 1 RETURN missing", "`missing` not defined"),
    ]:
        with pytest.raises(InputError, match=message_pattern):
            run_query(cypher)
    assert run_query("MATCH (n) RETURN count(*)") == [[0]]


def test_function_that_server_lists_as_plugin_is_rejected(run_query, monkeypatch):
    """The test server has no plug-in, so its `coll` functions take that role."""

    def load_query(name, **slots):
        return "RETURN 'coll.sort'" if name == "neo4j/plugin_functions" else original_load_query(name, **slots)

    original_load_query = queries.load_query
    monkeypatch.setattr(queries, "load_query", load_query)
    with pytest.raises(InputError, match="plug-in `coll`"):
        run_query("RETURN `coll` . sort([1])")
    assert run_query("WITH 'coll.sort()' AS coll RETURN coll") == [["coll.sort()"]]
