"""Without `force`, no step deletes what other clients of a shared Neo4j added, and a refused step changes nothing."""

from unittest import mock

import pytest

from graphstore import steps
from graphstore.engines import open_store
from graphstore.errors import InputError
from graphstore.store import foreign_data
from graphstore.store.query import run_read_query
from graphstore.store.state import ConcurrentChangeError
from graphstore.workspace import Workspace

SOURCES = {
    "items": "item_id,title\n1,Alien\n2,Brazil\n3,Casablanca\n",
    "interactions": "user_id,item_id\nann,1\nann,2\nbob,1\n",
    "knowledge": [("1", "director", "Scott"), ("2", "director", "Gilliam"), ("1", "writer", "Shusett")],
}
WITHOUT_ITEM = SOURCES | {"items": "item_id,title\n1,Alien\n2,Brazil\n"}
WITHOUT_FACT = SOURCES | {"knowledge": [*SOURCES["knowledge"][:2], ("1", "producer", "Shusett")]}


@pytest.fixture
def shared_workspace(tmp_path, use_neo4j, write_dataset):
    """Return a workspace whose Neo4j holds the materialized `SOURCES`."""
    use_neo4j()
    workspace = Workspace.at(tmp_path / "workspace")
    steps.ingest(workspace, write_dataset(SOURCES))
    steps.materialize_dataset(workspace, write_dataset(SOURCES))
    return workspace


@pytest.fixture
def run_cypher(shared_workspace):
    with open_store(shared_workspace) as store:
        yield store.run_query


@pytest.fixture
def get_refusal(shared_workspace):
    """Return a function that runs a step, asserts that it fails and leaves a readable, equal graph, and returns why."""

    def read_graph():
        cypher = """MATCH (n) OPTIONAL MATCH (n)-[r]->(m)
            RETURN labels(n), n, type(r), r, m.key ORDER BY elementId(n), elementId(r)"""
        return run_read_query(shared_workspace, cypher, {}).rows

    def run_step(step, argument):
        graph_before = read_graph()
        with pytest.raises(InputError, match=r"Nothing was changed.*--force") as error:
            step(shared_workspace, argument)
        assert read_graph() == graph_before
        return str(error.value)

    return run_step


def test_ingest_keeps_foreign_data_on_removed_item(shared_workspace, run_cypher, get_refusal, write_dataset):
    run_cypher("""MATCH (i:Item {id: '3'}), (kept:Item {id: '1'}), (u:User {id: 'bob'})
        SET i:Classic, i.price = 5, kept.stock = 2
        CREATE (:Order)-[:OF]->(i), (:Order)-[:OF]->(kept),
            (u)-[:INTERACTED {weight: 1.0, timestamp: 0, fold: 0}]->(i)""")
    manifest = write_dataset(WITHOUT_ITEM)
    message = get_refusal(steps.ingest, manifest)
    assert "2 relationships that tailgraph did not create (`INTERACTED` at shop:Item:3, `OF` at shop:Item:3)" in message
    assert "1 label that tailgraph did not create (`Classic` at shop:Item:3)" in message
    assert "1 property that tailgraph did not create (`price` at shop:Item:3)" in message
    assert steps.ingest(shared_workspace, manifest, force=True)["nodes"]["Item"] == 2
    assert run_cypher("MATCH (:Order)-[:OF]->(i) RETURN i.id, i.stock") == [["1", 2]]


def test_rebuild_keeps_foreign_data_on_derived_nodes(shared_workspace, run_cypher, get_refusal, write_dataset):
    run_cypher("MATCH (p:Popularity {level: 1}) CREATE (:Campaign)-[:TARGETS]->(p)")
    manifest = write_dataset(WITHOUT_FACT)  # rebuilds the hyperedges, but not the popularity nodes
    steps.ingest(shared_workspace, manifest)
    steps.materialize_dataset(shared_workspace, manifest)
    manifest = write_dataset(WITHOUT_FACT, overrides={"graph.popularity_levels": 1})
    for step in (steps.materialize_dataset, steps.export, steps.build_dataset):
        assert "(`TARGETS` at shop:Popularity:1)" in get_refusal(step, manifest)
    assert steps.materialize_dataset(shared_workspace, manifest, force=True)["nodes"]["Popularity"] == 1

    run_cypher("MATCH (h:Hyperedge {name: 'Alien'}), (i:Item {id: '2'}) CREATE (h)-[:HAS_MEMBER {hop: 1}]->(i)")
    assert "another client added to its entity nodes" in get_refusal(steps.ingest, write_dataset(SOURCES))


def test_foreign_relationship_that_conforms_to_schema_is_kept(shared_workspace, run_cypher, get_refusal, write_dataset):
    run_cypher(
        "MATCH (a:Entity {name: 'Scott'}), (b:Entity {name: 'Gilliam'}) CREATE (a)-[:RELATED {predicate: 'knows'}]->(b)"
    )
    expected = "Entity-RELATED-Entity relationships that another client added or changed"
    assert expected in get_refusal(steps.ingest, write_dataset(WITHOUT_FACT))
    assert expected in get_refusal(steps.delete_dataset, "shop")
    manifest = write_dataset(SOURCES)
    with pytest.raises(ConcurrentChangeError):  # makes the next ingest compare the unchanged tables too
        steps.export(shared_workspace, manifest)
    assert expected in get_refusal(steps.ingest, manifest)
    assert steps.ingest(shared_workspace, manifest, force=True)["changes"]["removed"] == 1


def test_foreign_property_on_replaced_relationship_is_kept(run_cypher, get_refusal, write_dataset):
    run_cypher("MATCH ()-[r:RELATED]->() SET r.verified = true")
    message = get_refusal(steps.ingest, write_dataset(WITHOUT_FACT))
    assert "1 property that tailgraph did not create (`verified` at shop:Entity:item:1)" in message


def test_data_of_custom_kind_is_not_foreign(shared_workspace, run_cypher, write_dataset):
    (write_dataset(SOURCES).base_directory / "own.cypher").write_text("""
        MATCH (i:Item) WHERE i.dataset = $dataset AND i.hash >= $low AND i.hash < $high
        CREATE (h:Hyperedge {key: i.key + ':own', dataset: $dataset, hash: i.hash, kind: $kind, id: i.id, name: i.name,
            size: 1})-[:HAS_MEMBER {hop: 0, score: 1}]->(i), (h)-[:ABOUT]->(i)""")
    for sources in (SOURCES, WITHOUT_ITEM):
        manifest = write_dataset(sources, overrides={"graph.hyperedges": ["own.cypher"]})
        steps.ingest(shared_workspace, manifest)
        steps.materialize_dataset(shared_workspace, manifest)
    assert run_cypher("MATCH (h)-[:ABOUT]->() RETURN h.name ORDER BY h.name") == [["Alien"], ["Brazil"]]


def test_removal_detects_each_kind_of_foreign_data(shared_workspace, run_cypher):
    with mock.patch.object(foreign_data, "_find_on_nodes", side_effect=AssertionError("a clean dataset is searched")):
        steps.check_dataset_deletion(shared_workspace, "shop")
    for addition, reversal, name in [
        ("SET p:Top", "REMOVE p:Top", "Top"),
        ("SET p.colour = 'red'", "REMOVE p.colour", "colour"),
        ("SET r.checked = true", "REMOVE r.checked", "checked"),
        ("CREATE (:Note)-[:ABOUT]->(p)", "MATCH (n:Note) DETACH DELETE n", "ABOUT"),
        ("CREATE (i)-[:HAS_POPULARITY {count: 1}]->(:Popularity:Note)", "MATCH (n:Note) DETACH DELETE n", "HAS_POP"),
        ("CREATE (p)-[:LOOP]->(p)", "MATCH ()-[loop:LOOP]->() DELETE loop", "LOOP"),
    ]:
        match = "MATCH (i:Item {id: '1'})-[r:HAS_POPULARITY]->(p {dataset: 'shop'})"
        run_cypher(f"{match} {addition}")
        with pytest.raises(InputError, match=f"did not create \\(`{name}"):
            steps.check_dataset_deletion(shared_workspace, "shop")
        run_cypher(f"{match} {reversal}")
