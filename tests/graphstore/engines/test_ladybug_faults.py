"""Regression tests for faults of past Ladybug releases, and tests of the workarounds for those that remain."""

import random
import shutil
import tarfile
from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.etl_faults import compute_reference_snapshot_name
from graphstore import steps
from graphstore.engines import open_store
from graphstore.engines.ladybug import LadybugStore
from graphstore.engines.store import QueryError
from graphstore.manifest import load_manifest
from graphstore.schema import Edge
from graphstore.store.query import run_read_query
from graphstore.workspace import Workspace

FIXTURES = Path(__file__).parents[2] / "fixtures"
ROW_COUNT = 15_000  # several faults need more rows than one vector of 2,048
RELATED = Edge("Entity", "RELATED", "Entity")
ENTITY_COLUMNS = ["key", "name", "degree"]


def generate_entities(indices):
    """Return entities whose names repeat and share a long prefix."""
    generator = random.Random(0)
    rows = [
        (f"big:Entity:{index}", f"entity of group {generator.randrange(500)}", generator.randrange(10**6))
        for index in indices
    ]
    return pd.DataFrame(rows, columns=ENTITY_COLUMNS)


def list_rows(frame):
    return frame.to_numpy().tolist()


@pytest.fixture(scope="module")
def entities():
    return generate_entities(range(ROW_COUNT))


@pytest.fixture(scope="module")
def edges(entities):
    keys = entities["key"].tolist()
    return pd.DataFrame({"source": keys, "target": keys[1:] + keys[:1], "predicate": entities["name"]})


@pytest.fixture(scope="module")
def store_path(tmp_path_factory, entities, edges):
    path = tmp_path_factory.mktemp("ladybug") / "graph.lbug"
    with closing(LadybugStore.open_for_writing(path)) as store:
        store.create_nodes("Entity", entities)
        store.create_edges(RELATED, edges)
    return path


@pytest.fixture
def store(store_path):
    with closing(LadybugStore(store_path, read_only=True)) as store:
        yield store


def test_sum_after_order_by_and_limit_uses_top_rows(store, entities):
    """Ladybug 0.19 to 0.22 summed other rows."""
    rows = store.run_query("MATCH (e:Entity) WITH e ORDER BY e.degree DESC LIMIT 2 RETURN sum(e.degree)")
    assert rows == [[entities["degree"].nlargest(2).sum().item()]]


def test_sort_keys_after_string_key_are_applied(store, entities):
    """Ladybug 0.18.3 misordered them."""
    expected = entities.sort_values(["name", "degree"], ascending=[True, False])[["name", "degree"]]
    rows = store.run_query("MATCH (e:Entity) RETURN e.name, e.degree ORDER BY e.name, e.degree DESC")
    assert rows == list_rows(expected)


def test_count_after_count_distinct_counts_all_rows(store, entities):
    """Ladybug 0.18.3 returned 0 for count(*)."""
    names_by_parity = defaultdict(list)
    for _, name, degree in list_rows(entities):
        names_by_parity[degree % 2].append(name)
    rows = store.run_query("MATCH (e:Entity) RETURN e.degree % 2 AS parity, count(DISTINCT e.name), count(*)")
    assert sorted(rows) == [
        [parity, len(set(names_by_parity[parity])), len(names_by_parity[parity])] for parity in (0, 1)
    ]


def test_finished_statements_release_their_memory(store_path):
    """A connection of Ladybug 0.24.1 keeps the hash tables of every distinct parameterized statement."""
    used_bytes = []
    with closing(LadybugStore(store_path, read_only=True)) as store:
        for index in range(8):
            cypher = (
                "MATCH (s:Entity)-[:RELATED]->(t:Entity) WHERE s.degree >= $minimum "
                f"WITH s.key AS key, collect(t.name) AS names RETURN count(names) AS count_{index}"
            )
            assert store.run_query(cypher, minimum=0) == [[ROW_COUNT]]
            used_bytes.append(store.run_query("CALL bm_info() RETURN mem_usage")[0][0])
    assert used_bytes[-1] < 1.5 * used_bytes[0]


@pytest.mark.parametrize(("deleted_fifths", "is_rebuilt"), [(1, False), (4, True)], ids=["in place", "rebuild"])
def test_insert_after_delete_keeps_other_rows(store_path, entities, edges, tmp_path, deleted_fifths, is_rebuilt):
    """Ladybug 0.18.3 corrupted the strings of the remaining rows at the first insert after a DELETE."""
    path = tmp_path / store_path.name
    shutil.copy(store_path, path)
    deleted_keys, inode = entities["key"][entities.index % 5 < deleted_fifths].tolist(), path.stat().st_ino
    with closing(LadybugStore(path)) as store:
        store.delete_nodes({"Entity": deleted_keys})
    assert (path.stat().st_ino != inode) == is_rebuilt
    added_entities = generate_entities([0, 5, *range(ROW_COUNT, ROW_COUNT + 500)])  # the first two reuse deleted keys
    with closing(LadybugStore(path)) as store:
        store.create_nodes("Entity", added_entities)
    with closing(LadybugStore(path, read_only=True)) as store:
        node_rows = store.run_query("MATCH (e:Entity) RETURN e.key, e.name, e.degree")
        edge_rows = store.run_query("MATCH (s:Entity)-[r:RELATED]->(t:Entity) RETURN s.key, t.key, r.predicate")
    assert sorted(node_rows) == sorted(
        list_rows(entities[~entities["key"].isin(deleted_keys)]) + list_rows(added_entities)
    )
    assert sorted(edge_rows) == sorted(list_rows(edges[~edges[["source", "target"]].isin(deleted_keys).any(axis=1)]))


def test_count_by_key_with_order_by_and_limit_does_not_crash(tmp_path):
    """The optimizer of Ladybug 0.18.3 crashed with a segmentation fault."""
    workspace = Workspace.at(tmp_path)
    steps.ingest(workspace, load_manifest("sample"))  # a smaller graph gets another plan
    match = "MATCH (u:User)-[:HAD]->(d:Dialogue)"
    counts = Counter(key for (key,) in run_read_query(workspace, f"{match} RETURN u.key", {}).rows)
    rows = run_read_query(workspace, f"{match} RETURN u.key, count(*) AS n ORDER BY n DESC LIMIT 2", {}).rows
    assert rows == [list(pair) for pair in counts.most_common(2)]


def test_empty_list_parameter_is_accepted(store):
    assert store.run_query("MATCH (e:Entity) WHERE NOT e.name IN $names RETURN count(*)", names=[]) == [[ROW_COUNT]]


def test_missing_parameter_is_rejected(store):
    """Ladybug itself runs the statement without the parameter."""
    with pytest.raises(QueryError, match=r"parameter \$name"):
        store.run_query("MATCH (e:Entity) WHERE e.name = $name RETURN count(*)")


def test_popularity_levels_do_not_overflow_small_integer_parameters(tmp_path, write_dataset):
    """Ladybug binds an integer below 128 as INT8, in which the square of a level's size of 100 overflows."""
    workspace = Workspace.at(tmp_path / "workspace")
    items = "item_id,title\n" + "".join(f"{index},Film {index}\n" for index in range(100))
    manifest = write_dataset({"items": items, "interactions": "user_id,item_id\nann,1\n"})
    steps.ingest(workspace, manifest)
    steps.materialize_dataset(workspace, manifest)
    statement = "MATCH (:Item)-[r:HAS_POPULARITY]->(:Popularity) RETURN count(r)"
    assert run_read_query(workspace, statement, {}).rows == [[100]]


@pytest.mark.parametrize("reader", ["open_store", "query"])
def test_reader_completes_interrupted_checkpoint(tmp_path, reader):
    """Ladybug cannot open a store read-only after its writer was killed during a checkpoint."""
    workspace = Workspace.at(tmp_path / "killed")
    workspace.home.mkdir()
    with closing(LadybugStore.open_for_writing(tmp_path / "graph.lbug")) as store:
        store.run_query("CREATE (:User {key: 'ann'})")
        # A checkpoint starts by renaming the write-ahead log and creating the shadow file.
        shutil.copy(tmp_path / "graph.lbug", workspace.store_path)
        shutil.copy(tmp_path / "graph.lbug.wal", f"{workspace.store_path}.wal.checkpoint")
        (workspace.home / "graph.lbug.shadow").touch()
    statement = "MATCH (u:User) RETURN u.key"
    if reader == "query":
        assert run_read_query(workspace, statement, {}).rows == [["ann"]]
    else:
        with open_store(workspace, read_only=True) as store:
            assert store.run_query(statement) == [["ann"]]
            with pytest.raises(QueryError, match="read-only"):
                store.run_query("CREATE (:User {key: 'bob'})")
    assert [path.name for path in workspace.home.glob("graph.*")] == ["graph.lbug"]


@pytest.fixture
def legacy_workspace(tmp_path):
    """Return a workspace whose store Ladybug 0.18.3 wrote, with non-ASCII keys, and with its sources in `films`."""
    with tarfile.open(FIXTURES / "non-ascii-store-2.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return Workspace.at(tmp_path)


def test_legacy_store_finds_non_ascii_key(legacy_workspace):
    """Ladybug hashes such keys differently after 0.20, and rejects a lookup in an older index."""
    statement = "MATCH (i:Item {key: $key}) RETURN i.name"
    assert run_read_query(legacy_workspace, statement, {"key": "films:Item:amélie"}).rows == [["Amélie (2001)"]]


def test_legacy_store_update_matches_fresh_build(legacy_workspace):
    directory = legacy_workspace.home / "films"
    (directory / "items.csv").write_text("item_id,title\namélie,Amélie\n千与千寻,Spirited Away\nléon,Léon\n", "utf-8")
    (directory / "interactions.csv").write_text("user_id,item_id\nzoë,amélie\nzoë,léon\nann,千与千寻\n", "utf-8")
    manifest = load_manifest(directory)
    assert all(steps.ingest(legacy_workspace, manifest, force=True)["changes"].values())
    assert steps.export(legacy_workspace, manifest).name == compute_reference_snapshot_name(manifest)


def test_removed_dataset_leaves_no_data_in_store_file(legacy_workspace):
    assert b"Spirited Away" in legacy_workspace.store_path.read_bytes()
    steps.delete_dataset(legacy_workspace, "films")
    assert run_read_query(legacy_workspace, "MATCH (n) RETURN count(*)", {}).rows == [[0]]
    assert b"Spirited Away" not in legacy_workspace.store_path.read_bytes()
