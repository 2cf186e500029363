"""The Neo4j store never modifies another client's data, even while that client writes concurrently."""

import pandas as pd
import pytest

from graphstore.engines import open_store
from graphstore.errors import InputError, StoreUnavailableError
from graphstore.filesystem.polling import wait_until
from graphstore.schema import Edge
from graphstore.workspace import Workspace

SAME_AS = Edge("Item", "SAME_AS", "Entity")
PAIR = pd.DataFrame({"source": ["shop:Item:1"], "target": ["shop:Entity:1"]})


@pytest.fixture
def store(tmp_path, use_neo4j):
    """Yield a store that has just written an item, its entity and their relationship."""
    use_neo4j()
    with open_store(Workspace.at(tmp_path)) as store:
        store.create_schema()
        for label in ("Item", "Entity"):
            store.create_nodes(label, pd.DataFrame({"key": [f"shop:{label}:1"], "dataset": "shop", "hash": 1}))
        store.create_edges(SAME_AS, PAIR)
        yield store


def test_node_with_reused_id_is_not_modified(store):
    def create_customers():
        """Create nodes until one of them receives the deleted item's id."""
        cypher = """UNWIND range(1, 10000) AS index CREATE (n:Customer)
            WITH n WHERE elementId(n) = $id MATCH (e:Entity)
            SET n.name = 'Ann' CREATE (n)-[:SAME_AS]->(e) RETURN count(*)"""
        return store.run_query(cypher, id=item_id) == [[1]]

    ((item_id,),) = store.run_query("MATCH (i:Item) WITH i, elementId(i) AS id DETACH DELETE i RETURN id")
    assert wait_until(create_customers, 120, interval_seconds=0.5)
    customer_query = "MATCH (n:Customer)-[r]->(:Entity) RETURN properties(n), type(r)"

    store.update_nodes("Item", pd.DataFrame({"key": ["shop:Item:1"], "name": "Alien"}))
    assert store.run_query(customer_query) == [[{"name": "Ann"}, "SAME_AS"]]
    store.delete_edges(SAME_AS, PAIR)
    with pytest.raises(StoreUnavailableError, match="created 0 of 1 SAME_AS"):
        store.create_edges(SAME_AS, PAIR)
    store.delete_nodes({"Item": ["shop:Item:1"]})
    assert store.run_query(customer_query) == [[{"name": "Ann"}, "SAME_AS"]]


def test_relationship_added_after_check_is_not_deleted(store):
    store.run_query("MATCH (i:Item) CREATE (:Order)-[:OF]->(i)")
    with pytest.raises(StoreUnavailableError, match="Another client added a relationship"):
        store.delete_nodes({"Item": ["shop:Item:1"]})
    assert store.run_query("MATCH ()-[r]->() RETURN type(r) ORDER BY type(r)") == [["OF"], ["SAME_AS"]]


def test_relationships_to_foreign_nodes_are_not_read(store):
    has_member = Edge("Hyperedge", "HAS_MEMBER", "Item")
    store.run_query("""MATCH (own:Item)
        CREATE (h:Hyperedge {key: 'shop:Item:1:own', dataset: 'shop', hash: 1})-[:HAS_MEMBER {hop: 0}]->(own),
            (h)-[:HAS_MEMBER]->(:Item {key: 'shop:Item:1'}),
            (h)-[:HAS_MEMBER {hop: 'first'}]->(:Item {key: 'other:Item:1', dataset: 'other', hash: 1})""")
    assert store.read_edges("shop", has_member).to_numpy().tolist() == [["shop:Item:1:own", "shop:Item:1", 0]]
    store.run_query("MATCH ()-[r:HAS_MEMBER {hop: 0}]->() REMOVE r.hop")
    with pytest.raises(InputError, match="has no `hop`"):
        store.read_edges("shop", has_member)
