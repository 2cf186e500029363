"""The safeguards of an unattended build: the lease, the source size check and the detection of concurrent changes."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import pytest

from benchmarks.etl_faults import HANG_TIMEOUT_SECONDS, compute_reference_snapshot_name
from graphstore import steps
from graphstore.engines import lease, open_store
from graphstore.errors import InputError, StoreUnavailableError
from graphstore.ingest.provenance import compute_source_hashes
from graphstore.ingest.sources import read_verified_tables
from graphstore.manifest import Manifest, load_manifest
from graphstore.steps.dataset_builder import open_dataset_builder
from graphstore.store.query import run_read_query
from graphstore.store.state import ConcurrentChangeError
from graphstore.tables import build_tables
from graphstore.workspace import Workspace


class Host(NamedTuple):
    """The arguments with which one simulated host runs the ETL steps."""

    workspace: Workspace
    manifest: Manifest


@pytest.fixture
def local_workspace(tmp_path):
    """Return an empty workspace, which uses the embedded store unless the test calls `use_neo4j`."""
    return Workspace.at(tmp_path / "workspace")


@pytest.fixture
def hosts(tmp_path, use_neo4j, write_dataset, shop, monkeypatch):
    """Return two hosts that share one Neo4j. The second host's version of `shop` has a fifth item."""
    use_neo4j()
    monkeypatch.setattr(lease, "LEASE_TTL_SECONDS", 2.0)
    second_manifest = write_dataset(shop | {"items": shop["items"] + "5,Brazil,,,\n"}, name="other")
    return (
        Host(Workspace.at(tmp_path / "first"), write_dataset(shop)),
        Host(Workspace.at(tmp_path / "second"), second_manifest.model_copy(update={"name": "shop"})),
    )


def test_lease_blocks_other_host_and_reader_during_build(hosts):
    first_host, second_host = hosts
    count_query = "MATCH (:Item)-[:HAS_POPULARITY]->() RETURN count(*)"
    with ThreadPoolExecutor() as pool:
        with open_dataset_builder(*first_host) as builder:
            builder.ingest_sources(force=False)
            build_future = pool.submit(steps.build_dataset, *second_host)
            query_future = pool.submit(run_read_query, second_host.workspace, count_query, {})
            assert not wait([build_future, query_future], timeout=1.5 * lease.LEASE_TTL_SECONDS).done
            builder.materialize_graph()
            assert query_future.result().rows == [[4]]
            first_snapshot_directory = builder.export_graph()
        snapshot_names = [first_snapshot_directory.name, build_future.result().name]
    assert snapshot_names == [compute_reference_snapshot_name(host.manifest) for host in hosts]


@pytest.mark.parametrize("holds_locks", [False, True])
def test_suspended_run_commits_nothing_after_losing_lease(hosts, read_store_contents, monkeypatch, holds_locks):
    first_host, second_host = hosts
    suspended, resumed = threading.Event(), threading.Event()
    original_renew, first_run_writes = lease.Lease.renew, []  # the first run's lease, once per write

    def renew_with_suspension(self, run_statement=None, **options):
        """Suspend the first run in its third write: after the renewal if `holds_locks`, and otherwise before it."""
        if first_run_writes and self is not first_run_writes[0]:
            return original_renew(self, run_statement, **options)
        if run_statement is None:  # the renewal thread
            return None if suspended.is_set() else original_renew(self)
        first_run_writes.append(self)
        if holds_locks:
            original_renew(self, run_statement, **options)
        if len(first_run_writes) == 3:
            suspended.set()
            resumed.wait(HANG_TIMEOUT_SECONDS)
        return None if holds_locks else original_renew(self, run_statement, **options)

    monkeypatch.setattr(lease.Lease, "renew", renew_with_suspension)
    with ThreadPoolExecutor() as pool:
        first_ingest = pool.submit(steps.ingest, *first_host)
        try:
            assert suspended.wait(HANG_TIMEOUT_SECONDS)
            steps.ingest(*second_host)
            expected_contents = read_store_contents(second_host.workspace)
        finally:
            resumed.set()
        assert isinstance(first_ingest.exception(), StoreUnavailableError)
    assert read_store_contents(second_host.workspace) == expected_contents
    assert len(expected_contents["Item"]) == 5


def test_run_that_lost_lease_between_writes_is_fenced(hosts, read_store_contents):
    first_host, second_host = hosts
    with open_dataset_builder(*first_host) as builder:
        with open_store(second_host.workspace) as store:
            store.run_query("MATCH (d:Dataset) SET d.lease = 'expired token of a third run', d.expires = 0")
        steps.ingest(*second_host)
        expected_contents = read_store_contents(second_host.workspace)
        with pytest.raises(StoreUnavailableError, match="lost its lease"):
            builder.ingest_sources(force=False)
    assert read_store_contents(second_host.workspace) == expected_contents


def test_build_restores_graph_after_external_neo4j_change(
    use_neo4j, local_workspace, write_dataset, read_store_contents, shop
):
    def run_external_write(cypher):
        with open_store(local_workspace) as store:
            store.run_query(cypher)

    use_neo4j()
    manifest = write_dataset(shop)
    expected = steps.build_dataset(local_workspace, manifest), read_store_contents(local_workspace)
    duplicate_user = "MATCH (n:User {id: 'ann'}) CREATE (copy:User) SET copy = properties(n)"
    for cypher in ("MATCH (n) DETACH DELETE n", "MATCH (n:User) DETACH DELETE n", duplicate_user):
        run_external_write(cypher)
        with pytest.raises(InputError, match="tailgraph ingest"):
            steps.export(local_workspace, manifest)
        assert (steps.build_dataset(local_workspace, manifest), read_store_contents(local_workspace)) == expected
    run_external_write("MATCH ()-[r:INTERACTED]->() SET r.weight = 0.0")
    manifest = write_dataset(shop, overrides={"graph.popularity_levels": 2})
    with pytest.raises(ConcurrentChangeError, match="User-INTERACTED-Item"):
        steps.build_dataset(local_workspace, manifest)
    assert steps.build_dataset(local_workspace, manifest).name == compute_reference_snapshot_name(manifest)


def test_export_applies_changed_options_but_rejects_changed_files(local_workspace, write_dataset, shop):
    steps.ingest(local_workspace, write_dataset(shop))
    overrides = {"split.min_rating": 4, "graph.hops": 1}
    manifest = write_dataset(shop, overrides=overrides)
    snapshot_directory = steps.export(local_workspace, manifest)
    assert snapshot_directory.name == compute_reference_snapshot_name(manifest)
    manifest = write_dataset(shop | {"reviews": shop["reviews"][1:]}, overrides=overrides)
    with pytest.raises(InputError, match="have changed since they were ingested"):
        steps.export(local_workspace, manifest)
    assert steps.export(local_workspace, manifest, as_stored=True) == snapshot_directory
    assert steps.find_snapshot(local_workspace, manifest) is None


@pytest.mark.parametrize("is_reverted", [False, True])
def test_file_changed_during_read_is_not_loaded(local_workspace, write_dataset, shop, monkeypatch, is_reverted):
    def build_tables_from_changed_files(*arguments):
        write_dataset(shop | {"items": shop["items"] + "5,Brazil,,,\n"})
        tables = build_tables(*arguments)
        if is_reverted:
            write_dataset(shop)
        return tables

    with monkeypatch.context() as patch, pytest.raises(ConcurrentChangeError, match="changed while it was being read"):
        patch.setattr("graphstore.ingest.sources.build_tables", build_tables_from_changed_files)
        steps.ingest(local_workspace, write_dataset(shop))
    assert steps.ingest(local_workspace, write_dataset(shop))["nodes"]["Item"] == 4


def test_file_changed_between_hashing_and_reading_is_not_loaded(write_dataset, shop):
    source_hashes = compute_source_hashes(write_dataset(shop))
    with pytest.raises(ConcurrentChangeError):
        read_verified_tables(write_dataset(shop | {"reviews": shop["reviews"][1:]}), source_hashes)


def test_ingest_reports_skipped_line_and_diagnostic_counts(local_workspace, write_dataset, shop, caplog):
    facts = "".join(f"4\tstarring\tactor{index}\n" for index in range(300))
    manifest = write_dataset(shop | {"knowledge": facts + "truncated line\n"})
    counts = steps.ingest(local_workspace, manifest)["counts"]
    assert "facts.tsv, line 301: skipped" in caplog.text
    assert counts["triples read"] == 300
    assert steps.ingest(local_workspace, manifest)["counts"] == counts


def test_edit_rewrites_only_dependent_tables_and_hyperedges(local_workspace, write_dataset, shop, caplog):
    steps.build_dataset(local_workspace, write_dataset(shop))
    caplog.set_level("INFO")
    manifest = write_dataset(shop | {"conceptnet": [*shop["conceptnet"], ("star", "cold")]})
    assert steps.ingest(local_workspace, manifest)["changes"] == {"added": 1, "updated": 0, "removed": 0}
    snapshot_directory = steps.export(local_workspace, manifest)
    materialization_messages = [message for message in caplog.messages if message.startswith("Materializing")]
    assert materialization_messages == ["Materializing word hyperedges"]
    assert snapshot_directory.name == compute_reference_snapshot_name(manifest)


def test_shrunk_source_is_rejected_unless_forced_or_removed_from_manifest(
    local_workspace, write_dataset, read_store_contents, shop
):
    def set_knowledge_entry(toml_value):
        manifest_path = directory / "dataset.toml"
        lines = [line for line in manifest_path.read_text().splitlines() if not line.startswith("knowledge")]
        manifest_path.write_text("\n".join([*lines, f"knowledge = {toml_value}"]))
        return load_manifest(directory)

    directory = write_dataset(shop).base_directory
    (directory / "more.tsv").write_text("3\tdirector\thttp://x.test/resource/John_Lasseter\n" * 2)
    two_files = '["facts.tsv", { path = "more.tsv", optional = true }]'
    steps.ingest(local_workspace, set_knowledge_entry(two_files))
    contents_before = read_store_contents(local_workspace)

    shrunk_sources = shop | {"conceptnet": shop["conceptnet"][:1]}
    write_dataset(shrunk_sources)
    with pytest.raises(InputError, match=r"`conceptnet` has shrunk.*words\.tsv had 4 records, and now 1.*--force"):
        steps.build_dataset(local_workspace, set_knowledge_entry(two_files))
    write_dataset(shop)
    (directory / "more.tsv").write_text("3\tby\tx\n")
    with pytest.raises(InputError, match=r"more\.tsv had 96 bytes, and now 7"):
        steps.ingest(local_workspace, set_knowledge_entry(two_files))
    (directory / "more.tsv").unlink()
    with pytest.raises(InputError, match=r"more\.tsv is missing"):
        steps.ingest(local_workspace, set_knowledge_entry(two_files))
    assert read_store_contents(local_workspace) == contents_before

    assert steps.ingest(local_workspace, set_knowledge_entry("[]"))["changes"]["removed"]
    assert steps.ingest(local_workspace, write_dataset(shrunk_sources), force=True)["changes"]["removed"]


def test_unchanged_build_removes_partial_files_of_killed_run(local_workspace, write_dataset, shop):
    snapshot_directory = steps.build_dataset(local_workspace, write_dataset(shop))
    (local_workspace.snapshots_directory / ".partial-1" / "snapshot").mkdir(parents=True)
    (local_workspace.home / "graph.partial.wal").touch()
    assert steps.build_dataset(local_workspace, write_dataset(shop)) == snapshot_directory
    assert not list(local_workspace.home.rglob("*.partial*"))


def test_store_format_1_is_rejected_and_left_unchanged(workspace, write_dataset, shop):
    steps.ingest(workspace, write_dataset(shop))
    with open_store(workspace) as store:
        store.run_query("MATCH (d:Dataset) SET d.format = 1")
        dataset_nodes = store.read_datasets(allow_other_formats=True)
    message = "dataset 'shop' is in format 1, and this tailgraph reads formats 2 to 3.*ingest again"
    with pytest.raises(InputError, match=message):
        run_read_query(workspace, "MATCH (i:Item) RETURN count(*)", {})
    with pytest.raises(InputError, match=message):
        steps.ingest(workspace, write_dataset(shop, name="other"))
    with open_store(workspace, read_only=True) as store:
        assert store.read_datasets(allow_other_formats=True) == dataset_nodes


def test_neo4j_schema_allows_duplicate_keys_on_foreign_nodes(local_workspace, use_neo4j, write_dataset, shop):
    use_neo4j()
    steps.ingest(local_workspace, write_dataset(shop))
    with open_store(local_workspace) as store:
        assert len(store.run_query("UNWIND [1, 2] AS n CREATE (i:Item {key: 'foreign'}) RETURN i")) == 2
