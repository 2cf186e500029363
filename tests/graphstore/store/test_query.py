"""User queries return JSON values, and can neither write nor access anything outside the graph."""

import json

import pytest

from graphstore import steps
from graphstore.errors import InputError
from graphstore.schema.statements import parse_safe_statements
from graphstore.store.query import run_read_query
from graphstore.workspace import Workspace


@pytest.fixture
def ingested_workspace(workspace, write_dataset, shop):
    steps.ingest(workspace, write_dataset(shop))
    return workspace


def test_query_returns_same_json_values_on_both_engines(ingested_workspace):
    cypher = """MATCH p = (u:User {id: $user})-[r:INTERACTED]->(i:Item) // it's; a comment
        WHERE r.weight > $min_weight RETURN u, r, [i.id] AS ids, {name: i.name} AS map, p, date('2020-01-02') AS day;"""
    result = run_read_query(ingested_workspace, cypher, {"user": "ann", "min_weight": 4, "unused": 1})
    assert result.columns == ["u", "r", "ids", "map", "p", "day"]
    ((user, edge, ids, mapping, path, day),) = json.loads(json.dumps(result.rows))
    assert user.keys() == {"key", "dataset", "hash", "id"}
    assert edge.keys() == {"weight", "timestamp", "fold"}
    assert (ids, mapping, day) == (["007"], {"name": "Alien (1979)"}, "2020-01-02")
    assert [node["id"] for node in path] == ["ann", "007"]
    rows = run_read_query(ingested_workspace, "MATCH (m:Message) RETURN sum(m.turn), null, true, 1.0 / 0.0", {}).rows
    assert json.dumps(rows) == '[[4, null, true, "inf"]]'
    assert run_read_query(ingested_workspace, "MATCH (i:Item) WHERE i.id = 'none' RETURN i.id AS id", {}) == (
        ["id"],
        [],
    )


def test_engine_rejects_writes(ingested_workspace, read_store_contents):
    contents_before = read_store_contents(ingested_workspace)
    for clause in ["SET i.name = 'x'", "DETACH DELETE i", "CREATE (:User {key: i.id})", "MERGE (:User {key: 'x'})"]:
        with pytest.raises(InputError, match=r"(?i)read-only|read access mode"):
            run_read_query(ingested_workspace, f"MATCH (i:Item) {clause}", {})
    assert read_store_contents(ingested_workspace) == contents_before


def test_invalid_query_raises_input_error(ingested_workspace):
    for cypher, parameters, message_pattern in [
        ("MATCH (i:Item RETURN i", {}, "RETURN"),
        ("RETURN 'unclosed", {}, "rejected"),
        ("MATCH (i:Item) WHERE i.id = $item_id RETURN i", {}, "item_id"),
        ("MATCH (i:Item) WHERE i.id = $item_id RETURN i", {"other": 1}, "item_id"),
        ("RETURN $n", {"n": 10**30}, "rejected"),
        ("RETURN 1 / 0", {}, "zero"),
    ]:
        with pytest.raises(InputError, match=message_pattern):
            run_read_query(ingested_workspace, cypher, parameters)


def test_query_on_empty_workspace_suggests_ingest(tmp_path):
    with pytest.raises(InputError, match="tailgraph ingest"):
        run_read_query(Workspace.at(tmp_path), "RETURN 1", {})


@pytest.mark.parametrize(
    ("cypher", "message_pattern"),
    [
        ("LOAD CSV FROM 'file:///absent.csv' AS row RETURN row", "LOAD"),
        ("WITH 1 AS n load/* */csv FROM 'file:///absent.csv' AS row RETURN row", "LOAD"),
        ("WITH '//' AS n LOAD FROM 'absent.csv' RETURN *", "LOAD"),
        ("WITH 'a\\'' AS n LOAD WITH HEADERS (a INT64) FROM 'absent.csv' RETURN * // '", "LOAD"),
        ("WITH 1 AS `it's` LOAD FROM 'absent.csv' RETURN *", "LOAD"),
        ("WITH 1 AS n // note\rLOAD FROM 'absent.csv' RETURN *", "LOAD"),
        ("WITH 1 AS n WHERE n=1LOAD FROM 'absent.csv' RETURN *", "LOAD"),
        ("COPY (MATCH (n) RETURN n) TO 'absent/out.csv'", "COPY"),
        ("EXPLAIN COPY Item FROM 'absent.csv'", "EXPLAIN"),
        ("EXPORT DATABASE 'absent'", "EXPORT"),
        ("INSTALL absent", "INSTALL"),
        ("LOAD EXTENSION absent", "LOAD"),
        ("ATTACH 'absent' AS other (dbtype lbug)", "ATTACH"),
        ("USE system RETURN 1", "USE"),
        ("RETURN 1 UNION USE system RETURN 1", "USE"),
        ("CALL { USE `system` RETURN 1 AS n } RETURN n", "USE"),
        ("CALL db.labels()", "CALL"),
        ("MATCH (n) CALL `db`.labels() YIELD label RETURN label", "CALL"),
        ("CALL threads=1", "CALL"),
        ("SHOW TRANSACTIONS", "SHOW"),
        ("WITH 1 AS n TERMINATE TRANSACTIONS 'absent'", "TERMINATE"),
        ("RETURN apoc.cypher.runFirstColumnSingle('RETURN 1', {})", "plug-in"),
        ("RETURN `apoc.version`()", "plug-in"),
        ("RETURN 'a\\u0027'", "escape"),
        ("CREATE (:Item)", "CREATE"),
        ("RETURN 1; RETURN 2", "one Cypher statement, not 2"),
        (" // nothing\n;", "one Cypher statement, not 0"),
    ],
)
def test_unsafe_statement_is_rejected_before_store_opens(tmp_path, cypher, message_pattern):
    with pytest.raises(InputError, match=message_pattern):
        run_read_query(Workspace.at(tmp_path / "workspace"), cypher, {})
    assert not (tmp_path / "workspace").exists()


@pytest.mark.parametrize(
    "cypher",
    [
        "MATCH (i:Item) WHERE i.name = 'Call Me; LOAD CSV // USE it' RETURN i",
        'RETURN "it\'s \\" CALL x" AS `LOAD FROM`',
        "MATCH (n:Show) WHERE n.call IS NULL AND $show IS NULL RETURN n.load AS recall, {use: 1, copy: 2}",
        "MATCH (show:Item) WITH show MATCH (show)--(m) RETURN m.name AS call ORDER BY m.name",
        "MATCH (i:Item) CALL (i) { RETURN 1 AS n } CALL { RETURN 2 AS m } RETURN n + m",
        "RETURN duration.between(date('2020-01-01'), date()), 'C:\\\\users'",
        "EXPLAIN MATCH (n) RETURN n",
        "CYPHER 25 LET show = coll.sort([2, 1]) FILTER show IS NOT NULL RETURN show, 'caf\\u00e9'",
    ],
)
def test_safe_statement_with_forbidden_keywords_is_accepted(cypher):
    assert parse_safe_statements(cypher) == [cypher]
