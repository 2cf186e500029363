"""`POST /items`, `POST /feedback` and `DELETE /users/ID`."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from graphstore.events import EventLog
from graphstore.events.database import LogDatabase
from models.advisor import Advisor
from tailgraph.service import schemas
from tailgraph.service.binding import AccessPolicy
from tailgraph.service.run_manager import RunManager
from tests.tailgraph.service.http_client import TIMEOUT_SECONDS, fetch_samples, get_item_ids, make_client
from tests.tailgraph.service.run_copies import add_latest_run
from tests.tailgraph.service.special_characters import TOKEN

ORDER = {"user_id": "new/user", "item_id": "3"}
PRODUCT = {"item_id": "p1", "title": "Mallet", "in_stock": True}


@pytest.fixture
def run_manager(shop_workspace):
    return RunManager(shop_workspace, "latest")


@pytest.fixture
def client(serve_run, run_manager):
    with serve_run(run_manager, AccessPolicy(token=TOKEN)) as base_url, make_client(base_url, TOKEN) as client:
        yield client


@pytest.fixture
def event_log(shop_workspace):
    return EventLog(shop_workspace, "shop")


def test_posts_count_in_next_request_and_survive_change_of_run(client, run_manager, shop_workspace, shop_run):
    def assert_posts_count():
        assert get_item_ids(client.post("/recommend", json={"filter": {"in_stock": True}})) == ["p1"]
        response = client.post("/recommend", json={"user_id": "new/user", "include": [3, 4, 5]})
        assert (get_item_ids(response), response.json()["unknown_ids"]) == (["5"], [])
        assert client.get("/users?q=new").json() == {"users": ["new/user"]}
        assert client.get("/about").json()["items"] == 13
        return response.headers["Tailgraph-Run"]

    assert client.post("/items", json=PRODUCT).json() == {"accepted": 1, "repeated": 0}
    feedback = [ORDER, ORDER | {"item_id": 4, "kind": "dislike"}, ORDER | {"item_id": "x"}]
    assert client.post("/feedback", json=feedback).json() == {"accepted": 3, "repeated": 0, "unknown_ids": ["x"]}
    assert assert_posts_count() == "first"
    add_latest_run(shop_run, shop_workspace, "second")
    run_manager.reload_latest_run()
    assert assert_posts_count() == "second"


def test_all_body_formats_are_equivalent_and_repeats_are_counted(client):
    for path, record, list_keys in [
        ("/items", PRODUCT | {"items": 6}, ["items"]),
        ("/feedback", ORDER, ["feedback", "interactions", "events"]),
    ]:
        bodies = [record, [record], *({key: [record]} for key in list_keys), []]
        receipts = [client.post(path, json=body).raise_for_status().json() for body in bodies]
        counts = [(receipt["accepted"], receipt["repeated"]) for receipt in receipts]
        assert counts == [(1, 0), *[(0, 1)] * (1 + len(list_keys)), (0, 0)]
    assert fetch_samples(client, "tailgraph_events_total", "kind", "outcome") == {
        ("item", "accepted"): 1,
        ("item", "repeated"): 2,
        ("feedback", "accepted"): 1,
        ("feedback", "repeated"): 4,
    }


def test_invalid_record_is_named_and_nothing_is_stored(client, event_log):
    for path, body, expected_detail in [
        ("/feedback", [ORDER, {"user_id": "c1"}], "index 1 is invalid: `item_id`"),
        ("/feedback", {"events": [ORDER, ORDER | {"kind": "stolen"}]}, "index 1 is invalid: `kind`"),
        ("/feedback", [ORDER, 7], "index 1"),
        ("/feedback", "text", "index 0"),
        ("/feedback", None, "body"),
        ("/feedback", [ORDER] * (schemas.MAX_RECORDS + 1), f"at most {schemas.MAX_RECORDS:,}"),
        ("/items", {"items": [PRODUCT, PRODUCT | {"title": ""}]}, "index 1 is invalid: `title`"),
        ("/items", {}, "`item_id`"),
    ]:
        response = client.post(path, json=body)
        assert response.status_code == 422
        assert expected_detail in response.json()["detail"]
    assert event_log.read_last_sequence() == 0


@pytest.mark.parametrize(("token", "expected_status"), [(None, 403), (TOKEN, 401)])
def test_writes_need_token_on_loopback(serve_run, run_manager, event_log, token, expected_status):
    with serve_run(run_manager, AccessPolicy(token=token)) as base_url, make_client(base_url, "wrong") as client:
        responses = [client.post("/items", json=PRODUCT), client.post("/feedback", json=ORDER)]
        for response in [*responses, client.delete("/users/c1")]:
            assert response.status_code == expected_status
            assert ("Bearer" if token else "TAILGRAPH_TOKEN") in response.json()["detail"]
    assert event_log.read_last_sequence() == 0


def test_deleted_user_is_unknown(client):
    client.post("/feedback", json=ORDER)
    for user_id, expected_count in [("new/user", 1), ("new/user", 0), ("c1", 0)]:
        assert client.delete(f"/users/{user_id}").raise_for_status().json()["erased_events"] == expected_count
        assert client.post("/recommend", json={"user_id": user_id}).json()["unknown_ids"] == [user_id]
        assert user_id not in client.get("/users", params={"q": user_id}).json()["users"]
    assert client.delete("/users/").status_code == 422


def test_post_does_not_wait_for_scoring(client, monkeypatch):
    barrier, search = threading.Barrier(3, timeout=TIMEOUT_SECONDS), Advisor.search

    def search_after_post(*arguments):
        barrier.wait()
        barrier.wait()
        return search(*arguments)

    monkeypatch.setattr(Advisor, "search", search_after_post)
    with ThreadPoolExecutor(2) as executor:
        futures = [executor.submit(client.get, "/items?q=anvil") for _ in range(2)]
        barrier.wait()  # both scoring threads are now busy
        assert client.post("/feedback", json=ORDER).json()["accepted"] == 1
        barrier.wait()
    assert [future.result().status_code for future in futures] == [200, 200]


def test_locked_log_gives_503_and_retry_succeeds(client, event_log, monkeypatch):
    monkeypatch.setattr("graphstore.events.database._LOCK_TIMEOUT_SECONDS", 0.05)
    event_log.add_items([PRODUCT])
    with closing(sqlite3.connect(event_log.database.path, autocommit=True)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        response = client.post("/feedback", json=ORDER)
        assert response.status_code == 503
        assert "locked" in response.json()["detail"]
        assert get_item_ids(client.post("/recommend", json={}))
    assert client.post("/feedback", json=ORDER).json()["accepted"] == 1


def test_full_disk_gives_507_and_stores_nothing(client, event_log, monkeypatch):
    open_connection = LogDatabase._open_connection

    def open_connection_without_space(*arguments):
        connection = open_connection(*arguments)
        connection.execute("PRAGMA max_page_count = 1")  # SQLite raises it to the current size
        return connection

    monkeypatch.setattr(LogDatabase, "_open_connection", open_connection_without_space)
    response = client.post("/items", json=[PRODUCT, {"item_id": "p2", "description": "long " * 10_000}])
    assert response.status_code == 507
    assert "Not enough space" in response.json()["detail"]
    assert event_log.read_last_sequence() == 0
