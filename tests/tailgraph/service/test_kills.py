"""SIGKILL of `tailgraph serve` after and during posts."""

import signal
from contextlib import contextmanager

import pytest
from neo4j import GraphDatabase

from benchmarks.service_kills import count_events_after_kills
from graphstore import steps
from graphstore.events import EventLog
from graphstore.manifest import load_manifest
from models.metadata.plan import make_plan
from models.train import train_run
from tests.tailgraph.service.http_client import get_item_ids, make_client
from tests.tailgraph.service.service_process import start_service
from tests.tailgraph.service.special_characters import TOKEN
from tests.tiny_shop import append_order, write_shop

KILL_COUNT = 12  # benchmarks/service_kills.py runs more


def test_kills_lose_no_acknowledged_event(shop_workspace):
    @contextmanager
    def open_service():
        with start_service(shop_workspace, "latest") as service:
            yield service.wait_for_url()

    event_log = EventLog(shop_workspace, "shop")
    counts = count_events_after_kills(open_service, event_log, TOKEN, KILL_COUNT, max_post_count=8)
    assert counts["acknowledged"] > KILL_COUNT
    assert (counts["lost"], counts["duplicated"]) == (0, 0)


@pytest.mark.parametrize("workspace", ["neo4j"], indirect=True)
def test_posts_take_effect_survive_kill_and_enter_neo4j_once(workspace, neo4j, tmp_path):
    shop_directory = write_shop(tmp_path / "shop", name="shop")
    snapshot_directory = steps.build_dataset(workspace, load_manifest(shop_directory))
    train_run(snapshot_directory, workspace.runs_directory, make_plan("item-knn", tail=0), "cpu")
    product, order = {"item_id": "p1", "title": "Mallet"}, {"user_id": "ann", "item_id": "p1", "order_id": "o1"}
    query = (
        "MATCH (item:Item {id: 'p1'}) OPTIONAL MATCH (user:User)-[edge:INTERACTED]->(item) "
        "RETURN item.name, user.id, edge.weight"
    )
    for expected_count in (1, 0):  # the second round repeats the posts
        with start_service(workspace, "latest") as service, make_client(service.wait_for_url(), TOKEN) as client:
            assert client.post("/items", json=product).json()["accepted"] == expected_count
            assert "p1" in get_item_ids(client.post("/recommend", json={"user_id": "c1", "k": 20}))
            assert client.post("/feedback", json=order).json()["accepted"] == expected_count
            response = client.post("/recommend", json={"user_id": "ann", "k": 20})
            assert sorted(get_item_ids(response)) == sorted(map(str, range(12)))
            assert response.json()["unknown_ids"] == []
        assert service.wait_for_exit_code() == -signal.SIGKILL

        append_order(shop_directory, f"late{expected_count}")  # the second ETL must not be skipped as up to date
        steps.build_dataset(workspace, load_manifest(shop_directory))
        auth = neo4j["NEO4J_USERNAME"], neo4j["NEO4J_PASSWORD"]
        with GraphDatabase.driver(neo4j["NEO4J_URI"], auth=auth) as driver:
            assert [tuple(record) for record in driver.execute_query(query).records] == [("Mallet", "ann", 1.0)]
    assert EventLog(workspace, "shop").count_changes() == (1, 1, 0)
