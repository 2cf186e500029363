"""What a service without a token reveals about the users of a dataset."""

import re

import pytest

from tailgraph.service.binding import AccessPolicy
from tests.tailgraph.service.http_client import make_client
from tests.tailgraph.service.special_characters import TOKEN


@pytest.fixture(scope="module")
def anonymous_client(serve_run, shop_run):
    with serve_run(shop_run) as base_url, make_client(base_url) as client:
        yield client


@pytest.fixture(scope="module")
def authenticated_client(serve_run, shop_run):
    with serve_run(shop_run, AccessPolicy(token=TOKEN)) as base_url, make_client(base_url, TOKEN) as client:
        yield client


def test_users_are_listed_only_with_token(anonymous_client, authenticated_client):
    assert authenticated_client.get("/users?q=ann").json() == {"users": ["ann@example.com"]}
    assert [anonymous_client.get(path).status_code for path in ("/users", "/users?q=ann")] == [403, 403]
    for path in ("/users", "/about", "/health", "/openapi.json", "/", "/items?q=ann", "/items/0/hyperedges"):
        assert "example.com" not in anonymous_client.get(path).text


@pytest.mark.parametrize("path", ["/recommend", "/chat"])
def test_known_id_gets_same_answer_without_token(anonymous_client, authenticated_client, path):
    response, expected_response = (
        client.post(path, json={"user_id": "ann@example.com"}) for client in (anonymous_client, authenticated_client)
    )
    assert len(response.json()["items"]) == 10
    assert response.json() == expected_response.json()
    assert "example.com" not in response.text


def test_unknown_id_suggests_no_other_id(anonymous_client, caplog):
    response = anonymous_client.post("/recommend", json={"user_id": "ann@example.co"})
    assert response.json()["unknown_ids"] == ["ann@example.co"]
    assert "example.com" not in response.text
    assert "example.co" not in caplog.text


def test_counts_are_hidden_by_request_or_for_all_requests(anonymous_client, serve_run, shop_run):
    def find_responses_with_counts(client, **options):
        responses = [
            *(client.post(path, json={"user_id": "c1"} | options) for path in ("/recommend", "/chat")),
            client.get("/items/0/similar", params=options),
        ]
        return [any(map(has_count, response.json()["items"])) for response in responses]

    def has_count(item):
        return re.search(r"\d", " ".join(item["reasons"]))

    assert find_responses_with_counts(anonymous_client) == [True] * 3
    assert find_responses_with_counts(anonymous_client, show_counts=False) == [False] * 3
    with serve_run(shop_run, hide_counts=True) as base_url, make_client(base_url) as client:
        assert find_responses_with_counts(client, show_counts=True) == [False] * 3
