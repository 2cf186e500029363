"""`GET /metrics` and `HEAD /health`."""

import pytest

from tailgraph.service.binding import AccessPolicy
from tests.tailgraph.service.http_client import fetch_samples, make_client
from tests.tailgraph.service.special_characters import TOKEN


@pytest.fixture
def client(serve_run, shop_run):
    with serve_run(shop_run, AccessPolicy(token=TOKEN)) as base_url, make_client(base_url, TOKEN) as client:
        yield client


def test_requests_are_counted_by_route_method_and_status(client, shop_run, monkeypatch):
    for body in [{}, {}, {"k": 0}]:
        client.post("/recommend", json=body)
    for index, unusual_method in enumerate(["PURGE", "PROPFIND"]):
        client.get(f"/items/secret{index}/hyperedges")
        client.get(f"/secret{index}")
        client.request(unusual_method, "/about")
        assert client.request(f"SECRET{index}", "/about").status_code == 400  # from the HTTP parser
    assert client.get("/metrics", headers={"Authorization": ""}).status_code == 401
    monkeypatch.setattr("models.advisor.Advisor.search", lambda *_: 1 / 0)
    assert client.get("/items?q=secret", headers={"Connection": "close"}).status_code == 500

    assert fetch_samples(client, "tailgraph_http_requests_total", "route", "method", "status") == {
        ("/recommend", "POST", "200"): 2,
        ("/recommend", "POST", "422"): 1,
        ("/items/{item_id}/hyperedges", "GET", "404"): 2,
        ("other", "GET", "404"): 2,
        ("/about", "other", "405"): 2,
        ("other", "GET", "401"): 1,
        ("/items", "GET", "500"): 1,
    }
    bucket_counts = fetch_samples(client, "tailgraph_http_request_duration_seconds_bucket", "route", "le")
    assert bucket_counts["/recommend", "+Inf"] == 3
    assert fetch_samples(client, "tailgraph_run_info", "run", "dataset") == {(shop_run.name, "shop"): 1}
    response = client.get("/metrics")
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    assert "secret" not in response.text.lower()


def test_head_health_needs_no_token(client):
    response = client.head("/health", headers={"Authorization": ""})
    assert (response.status_code, response.content) == (200, b"")
