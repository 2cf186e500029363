"""Readers enforce their query limits, and report partial or concurrent writes."""

import threading
from contextlib import closing, contextmanager, nullcontext

import pytest

from graphstore import steps
from graphstore.engines import open_store
from graphstore.engines.neo4j import Neo4jReader
from graphstore.engines.store import QueryLimits
from graphstore.errors import InputError
from graphstore.store import load
from graphstore.store.consistent_read import open_consistent_store
from graphstore.store.query import run_read_query
from graphstore.workspace import Workspace

SLOW_QUERY = "UNWIND range(1, 100000) AS a UNWIND range(1, 100000) AS b RETURN sum(a * b % 7)"


def test_query_enforces_timeout_and_row_limit(workspace, write_dataset, shop):
    steps.ingest(workspace, write_dataset(shop))
    with pytest.raises(InputError, match=r"timed out after 0\.3 s"):
        run_read_query(workspace, SLOW_QUERY, {}, timeout_seconds=0.3)
    with open_store(workspace, limits=QueryLimits(60, max_rows=3)) as store:
        assert len(store.run_query("MATCH (i:Item) RETURN i.id LIMIT 3")) == 3
        with pytest.raises(InputError, match="over 3 rows"):
            store.run_query("MATCH (i:Item) RETURN i.id")
    with pytest.raises(InputError, match="query timeout must be"):
        run_read_query(workspace, "RETURN 1", {}, timeout_seconds=0)


@pytest.mark.parametrize("times_out", [False, True])
def test_neo4j_driver_closes_after_last_session(empty_neo4j, monkeypatch, times_out):
    events, reader_exited, driver_closed = [], threading.Event(), threading.Event()
    reader = Neo4jReader(empty_neo4j, QueryLimits(0.3 if times_out else 60))
    open_session, close_driver = reader._bolt.open_session, reader._bolt.close

    @contextmanager
    def open_session_with_delayed_exit(**options):
        try:
            with open_session(**options) as session:
                yield session
        finally:
            reader_exited.wait(60 if times_out else 0.2)
            events.append("session closed")

    def record_driver_close():
        events.append("driver closed")
        close_driver()
        driver_closed.set()

    monkeypatch.setattr(reader._bolt, "open_session", open_session_with_delayed_exit)
    monkeypatch.setattr(reader._bolt, "close", record_driver_close)
    with pytest.raises(InputError, match="timed out after") if times_out else nullcontext(), closing(reader):
        assert reader.run_query("RETURN 1") == [[1]]
    reader_exited.set()
    assert driver_closed.wait(60)
    assert events == ["session closed", "driver closed"]


def test_timeout_interrupts_single_function_in_embedded_store(tmp_path, write_dataset, shop):
    workspace = Workspace.at(tmp_path / "workspace")
    steps.ingest(workspace, write_dataset(shop))
    cypher = "RETURN levenshtein(repeat('ab', 200000), repeat('ba', 200000))"
    with pytest.raises(InputError, match="timed out after"):
        run_read_query(workspace, cypher, {}, timeout_seconds=0.3)


def test_incomplete_dataset_blocks_only_readers_that_require_it(workspace, write_dataset, shop, monkeypatch, caplog):
    steps.ingest(workspace, write_dataset(shop))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(load, "_load_edges", lambda *_: 1 / 0)
        steps.ingest(workspace, write_dataset(shop, name="other"))
    count_query = "MATCH (i:Item) WHERE i.dataset = $name RETURN count(*)"
    for cypher, parameters in [("MATCH (i:Item) RETURN count(*)", {}), (count_query, {"name": "other"})]:
        with pytest.raises(InputError, match="'other' is half-written"):
            run_read_query(workspace, cypher, parameters)
    with pytest.raises(InputError, match="'other' is half-written"), open_consistent_store(workspace):
        pass
    with open_consistent_store(workspace, dataset="shop") as store:
        assert store.count_nodes("shop", "Item") == 4
    assert "half-written" not in caplog.text
    assert run_read_query(workspace, count_query, {"name": "shop"}).rows == [[4]]
    assert "Rows of other" in caplog.text


def test_write_from_another_host_during_read_raises_error(tmp_path, use_neo4j, write_dataset, shop):
    use_neo4j()
    reader_workspace, writer_workspace = Workspace.at(tmp_path / "reader"), Workspace.at(tmp_path / "writer")
    steps.ingest(writer_workspace, write_dataset(shop))
    with open_consistent_store(reader_workspace):
        steps.ingest(writer_workspace, write_dataset(shop))  # the sources are unchanged, so this writes nothing
    with (
        pytest.raises(InputError, match="wrote 'shop' while it was being read"),
        open_consistent_store(reader_workspace),
    ):
        steps.ingest(writer_workspace, write_dataset(shop | {"items": shop["items"] + "5,Brazil,,,\n"}))
