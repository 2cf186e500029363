"""The embedded store reports a lack of space, keeps its data, and recovers from the files of a failed writer."""

import shutil
from contextlib import closing

import pandas as pd
import pytest

from benchmarks.full_disk import limit_file_size
from graphstore.engines import ladybug_database
from graphstore.engines.ladybug import LadybugStore
from graphstore.errors import DiskFullError, InputError


@pytest.fixture(scope="module")
def template_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "graph.lbug"
    with closing(LadybugStore.open_for_writing(path)) as store:
        store.run_query("CREATE (:User {key: 'ann'})")
    return path


@pytest.fixture
def path(template_path, tmp_path):
    """Return the path of a store that contains the user `ann`."""
    return shutil.copy(template_path, tmp_path / template_path.name)


def read_user_keys(path):
    with closing(LadybugStore(path, read_only=True)) as store:
        return sorted(key for (key,) in store.run_query("MATCH (u:User) RETURN u.key"))


def list_file_names(path):
    return [child.name for child in path.parent.iterdir()]


def create_users(store, count):
    store.run_query("UNWIND range(1, $count) AS n CREATE (:User {key: 'user ' + cast(n, 'STRING')})", count=count)


@pytest.mark.parametrize(
    "write",
    [
        pytest.param(lambda store: create_users(store, 5000), id="log"),
        pytest.param(lambda store: create_users(store, 1), id="checkpoint on close"),
        pytest.param(lambda store: store.create_nodes("User", pd.DataFrame({"key": ["bob"]})), id="bulk write"),
    ],
)
def test_failed_write_leaves_store_readable_without_space(path, write):
    with limit_file_size(20_000):
        with pytest.raises(DiskFullError, match=f"disk of {path.parent} "), closing(LadybugStore(path)) as store:
            write(store)
        assert read_user_keys(path) == ["ann"]
    assert list_file_names(path) == ["graph.lbug"]


def test_failed_checkpoint_of_large_log_is_reported(path, monkeypatch, capfd):
    monkeypatch.setattr(ladybug_database, "_CHECKPOINT_WAL_BYTES", 10)
    with limit_file_size(20_000), closing(LadybugStore(path)) as store, pytest.raises(DiskFullError):
        create_users(store, 1)
    assert capfd.readouterr().err == ""


def test_new_store_is_not_published_without_its_tables(tmp_path):
    """The limit lets the schema reach the write-ahead log, but not the database file."""
    with limit_file_size(12_000), pytest.raises(DiskFullError):
        LadybugStore.open_for_writing(tmp_path / "graph.lbug")
    assert not list(tmp_path.iterdir())


def test_store_without_tables_is_treated_as_empty(tmp_path):
    ladybug_database.LadybugDatabase(path := tmp_path / "graph.lbug").close()
    with pytest.raises(InputError, match="contains no graph yet"):
        read_user_keys(path)
    with closing(LadybugStore.open_for_writing(path)) as store:
        assert store.read_datasets() == {}


@pytest.fixture
def log_content(path, template_path):
    """Return a write-ahead log for `path` with two commits."""
    with closing(LadybugStore(path)) as store:
        create_users(store, 50)
        store.run_query("CREATE (:User {key: 'bob'})")
        content = path.with_suffix(".lbug.wal").read_bytes()
    shutil.copy(template_path, path)
    return content


@pytest.mark.parametrize("read_only", [True, False])
@pytest.mark.parametrize("damage", ["truncated", "overwritten"])
def test_damaged_log_is_discarded(path, log_content, damage, read_only):
    suffix = b"" if damage == "truncated" else b"\xff" * 8 + log_content[208:]
    path.with_suffix(".lbug.wal").write_bytes(log_content[:200] + suffix)
    LadybugStore(path, read_only=read_only).close()
    assert read_user_keys(path) == ["ann"]


def test_deleting_damaged_store_recovers_despite_its_log_files(path, log_content):
    for suffix in (".wal", ".wal.checkpoint", ".shadow"):
        path.with_suffix(f".lbug{suffix}").write_bytes(log_content)
    path.write_bytes(b"not a database" * 1000)
    with pytest.raises(InputError, match="delete it and ingest again"):
        LadybugStore.open_for_writing(path)
    path.unlink()
    LadybugStore.open_for_writing(path).close()
    assert read_user_keys(path) == []
    assert list_file_names(path) == ["graph.lbug"]
