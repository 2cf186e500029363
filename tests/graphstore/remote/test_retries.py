"""Retry-After, and retries before the fallback to a cached copy, for downloads and SPARQL endpoints alike."""

import pyoxigraph
import pytest

from graphstore.errors import InputError
from graphstore.ingest.provenance import compute_source_hashes
from graphstore.tables import build_tables
from tests.graphstore.knowledge_datasets import RESOURCE, list_facts, to_ntriples, write_knowledge_dataset


@pytest.fixture
def delays(monkeypatch):
    """Return the list of the delays between retries, which are recorded instead of waited for."""
    recorded_delays = []
    monkeypatch.setattr("tenacity.nap.time", type("Clock", (), {"sleep": recorded_delays.append}))
    return recorded_delays


@pytest.fixture(params=[{"path": "facts.nt"}, {"format": "sparql"}], ids=["download", "sparql"])
def manifest(request, tmp_path, server):
    publish_director(server, "Scott")
    source = {"url": f"{server.url}/facts"} | request.param
    return write_knowledge_dataset(tmp_path, {"1": ("Alien", RESOURCE + "Alien")}, knowledge=source)


def publish_director(server, director):
    server.files["/facts"] = to_ntriples(f"Alien director {director}").encode()
    server.store.clear()
    server.store.load(server.files["/facts"], pyoxigraph.RdfFormat.N_TRIPLES)


def fetch_facts(manifest):
    compute_source_hashes(manifest)
    return list_facts(build_tables(manifest))


@pytest.mark.parametrize(
    ("status", "retry_after", "expected_delay"),
    [
        (429, "7", 7),
        (503, "Mon, 01 Jan 2024 00:01:30 GMT", 90),
        (503, "Sun, 31 Dec 2023 00:00:00 GMT", 0),
        (429, "soon", 0),
    ],
)
def test_retry_waits_for_retry_after(manifest, server, delays, status, retry_after, expected_delay):
    server.dates = "Mon, 01 Jan 2024 00:00:00 GMT", "Mon, 01 Jan 2024 00:00:00 GMT"
    server.faults = [(status, {"Retry-After": retry_after})]
    compute_source_hashes(manifest)
    assert delays == [expected_delay]


def test_retry_after_above_limit_fails_without_retry(manifest, server, delays):
    server.faults = [(429, {"Retry-After": "3600"})]
    with pytest.raises(InputError, match="HTTP 429 and a Retry-After of 3,600 s, which exceeds the limit of 300 s"):
        compute_source_hashes(manifest)
    assert (delays, len(server.responses)) == ([], 1)


def test_503_is_retried_before_cached_copy_is_used(manifest, server, caplog):
    compute_source_hashes(manifest)
    publish_director(server, "Cameron")
    server.faults = [503] * 3
    assert fetch_facts(manifest) == ["Alien director Scott"]
    assert "HTTP 503. Using the cached copy" in caplog.text
    assert server.faults == []
    server.faults = [503] * 2
    assert fetch_facts(manifest) == ["Alien director Cameron"]
