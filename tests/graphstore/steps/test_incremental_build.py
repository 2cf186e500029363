"""A build after a change reuses cached tables, and gives the snapshot and the store of a first build."""

import random
from unittest import mock

import pytest

from benchmarks.etl_faults import compute_reference_snapshot_name
from graphstore import steps
from graphstore.engines import open_store
from graphstore.engines.store import Store
from graphstore.errors import InputError
from graphstore.events import EventLog
from graphstore.schema import INTERACTED
from graphstore.steps.user_deletion import delete_user
from graphstore.tables import build, build_tables
from graphstore.workspace import Workspace


class RandomShop:
    """A shop whose orders have repeats, dislikes, tied timestamps and timestamps before 1970."""

    def __init__(self, seed):
        self._random = random.Random(seed)
        self.items = [f"pé{index},Product {index},genre{index % 3},{index}\n" for index in range(12)]
        self.orders = []
        self.append_orders(150, user_count=12)

    def append_orders(self, order_count, user_count=15):
        draw = self._random.randrange
        self.orders += [
            f"cé{draw(user_count)},pé{draw(len(self.items))},{self._random.choice([1, 4.5, 5])},{timestamp}\n"
            for timestamp in (len(self.orders) + draw(-9, 9) for _ in range(order_count))
        ]

    def remove_orders(self):
        self.orders = [line for line in self.orders if not line.startswith("cé3,") and self._random.random() < 0.95]

    def get_sources(self):
        return {
            "items": "item_id,title,genres,price\n" + "".join(self.items),
            "interactions": "user_id,item_id,rating,timestamp\n" + "".join(self.orders),
        }


@pytest.fixture
def read_edges_spy():
    with mock.patch.object(Store, "read_edges", autospec=True, side_effect=Store.read_edges) as spy:
        yield spy


def has_read_interactions(read_edges_spy):
    return any(call.args[2] == INTERACTED for call in read_edges_spy.call_args_list)


def test_random_edits_give_first_build_without_reading_stored_interactions(
    workspace, write_dataset, read_store_contents, read_edges_spy
):
    shop = RandomShop(0)
    steps.build_dataset(workspace, write_dataset(shop.get_sources()))
    for edit in (shop.remove_orders, lambda: shop.items.append("new,New,genre1,3\n")):
        shop.append_orders(20)
        edit()
        manifest = write_dataset(shop.get_sources())
        read_edges_spy.reset_mock()
        snapshot_directory = steps.build_dataset(workspace, manifest)
        assert not has_read_interactions(read_edges_spy)
        assert snapshot_directory.name == compute_reference_snapshot_name(manifest)
    expected_rows = sorted(build_tables(manifest).edges[INTERACTED].to_numpy().tolist())
    assert read_store_contents(workspace)[INTERACTED] == expected_rows


def test_cache_skips_unchanged_files_and_never_changes_result(tmp_path, write_dataset, caplog):
    workspace, shop = Workspace.at(tmp_path / "workspace"), RandomShop(1)
    cache_directory = workspace.get_table_cache_directory("shop")
    steps.build_dataset(workspace, write_dataset(shop.get_sources()))
    stale_contents = {path: path.read_bytes() for path in cache_directory.iterdir()}

    shop.items[0] = "pé0,Product 0,genre0,9.99\n"
    caplog.set_level("INFO")
    with mock.patch.multiple(build, read_events=None, build_content_tables=None):
        steps.build_dataset(workspace, write_dataset(shop.get_sources()))
    assert "Materializing" not in caplog.text

    shop.items[1] = "pé1,Renamed,genre0,1\n"
    shop.append_orders(20)
    steps.ingest(workspace, manifest := write_dataset(shop.get_sources()))
    for index, (path, content) in enumerate(sorted(stale_contents.items())):
        path.write_bytes(content if index % 3 else content[:-50])
    assert steps.export(workspace, manifest).name == compute_reference_snapshot_name(manifest)
    steps.delete_dataset(workspace, "shop")
    assert not cache_directory.exists()


def test_cache_contains_no_deleted_user(tmp_path, write_dataset):
    def count_occurrences(user_id):
        paths = workspace.get_table_cache_directory("shop").glob("*")
        return sum(path.read_bytes().count(user_id.encode()) for path in paths)

    workspace, manifest = Workspace.at(tmp_path / "workspace"), write_dataset(RandomShop(2).get_sources())
    steps.build_dataset(workspace, manifest)
    delete_user(workspace, "shop", "cé7")
    assert not count_occurrences("cé7")
    steps.build_dataset(workspace, manifest)
    EventLog(workspace, "shop").erase_user("cé8")  # as while another ETL holds the lock
    steps.build_dataset(workspace, manifest)
    assert (count_occurrences("cé7"), count_occurrences("cé8")) == (0, 0)
    assert count_occurrences("cé9")


def test_copy_of_interactions_does_not_hide_changes_in_neo4j(tmp_path, use_neo4j, write_dataset):
    use_neo4j()
    workspace, shop = Workspace.at(tmp_path / "workspace"), RandomShop(3)
    steps.build_dataset(workspace, write_dataset(shop.get_sources()))
    with open_store(workspace) as store:
        store.run_query("MATCH (:User {id: 'cé1'})-[r:INTERACTED]->() SET r.fold = 6")
        store.run_query("MATCH (i:Item) SET i.popularity = 99")
        shop.orders.append("first new user,pé0,5,1\n")
        manifest = write_dataset(shop.get_sources())
        assert steps.build_dataset(workspace, manifest).name == compute_reference_snapshot_name(manifest)
        store.run_query("""MATCH (u:User {id: 'cé1'}), (i:Item {id: 'pé1'})
            CREATE (u)-[:INTERACTED {weight: 2.0, timestamp: 1, fold: -1}]->(i)""")
    shop.orders.append("second new user,pé0,5,1\n")
    with pytest.raises(InputError, match="another client added or changed"):
        steps.ingest(workspace, write_dataset(shop.get_sources()))
