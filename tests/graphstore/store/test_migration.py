"""A dataset in store format 2 is readable as it is, and the first writer migrates it."""

import pytest

from graphstore.derived.fingerprints import compute_fingerprints
from graphstore.engines import open_store
from graphstore.errors import InputError
from graphstore.explore.dataset import StoredDataset
from graphstore.explore.selection import select_knowledge_graph
from graphstore.export.catalogue import build_attribute_columns, index_skus
from graphstore.manifest import load_manifest
from graphstore.schema import ITEM_CATALOGUE_PROPERTIES
from graphstore.schema.digests import compute_table_digests
from graphstore.steps.dataset_builder import DatasetBuilder, open_dataset_builder, open_leased_store
from graphstore.store.state import read_state

MANIFEST = 'name = "shop"\nitems = "items.csv"\ninteractions = "orders.csv"\n'
ITEMS = "item_id,title\n1,Tent\n2,Stove\n"
EXTENDED_ITEMS = "item_id,title,sku,Price\n1,Tent,T-S,90\n1,Tent,T-L,120\n2,Stove,,30\n"


@pytest.fixture
def manifest(workspace, tmp_path):
    """Ingest a dataset, and convert it to format 2."""
    files = {"dataset.toml": MANIFEST, "items.csv": ITEMS, "orders.csv": "user_id,item_id\na,1\na,2\nb,1\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    manifest = load_manifest(tmp_path / "dataset.toml")
    with open_dataset_builder(workspace, manifest) as builder:
        builder.ingest_sources(force=False)
    with open_store(workspace) as store:
        store.run_query("MATCH (d:Dataset) SET d.format = 2")
        for name in ITEM_CATALOGUE_PROPERTIES:
            store.run_query(f"MATCH (i:Item) REMOVE i.{name}" if store.is_shared else f"ALTER TABLE Item DROP {name}")
    return manifest


def test_format_2_is_read_unchanged_and_migrated_by_a_writer(workspace, manifest, tmp_path):
    with open_store(workspace, read_only=True) as store:
        old_digests = read_state(store, "shop").tables
        assert len(select_knowledge_graph(StoredDataset(store, "shop", "", "")).nodes["Item"]) == 2
        assert store.read_datasets()["shop"]["format"] == 2

    with open_leased_store(workspace, "shop") as store:
        if store.is_shared:
            store.run_query("MATCH (i:Item {id: '2'}) SET i.skus = ['foreign']")
            with pytest.raises(InputError, match="Another client has set `skus` on shop:Item:2"):
                DatasetBuilder(workspace, manifest, store)
            store.run_query("MATCH (i:Item) REMOVE i.skus")
        builder = DatasetBuilder(workspace, manifest, store)
        assert store.read_datasets()["shop"]["format"] == 3
        assert compute_table_digests({"Item": store.read_nodes("shop", "Item")}).items() <= old_digests.items()

        (tmp_path / "items.csv").write_text(EXTENDED_ITEMS)
        assert builder.ingest_sources(force=False) == {"added": 0, "updated": 2, "removed": 0}
        items, new_digests = store.read_nodes("shop", "Item").sort_values("id"), read_state(store, "shop").tables
    assert build_attribute_columns(items["attributes"]) == {"price": ["90\n120", "30"], "sku": ["T-S\nT-L", ""]}
    assert index_skus(items["id"], items["skus"]) == {"T-S": "1", "T-L": "1"}
    assert compute_fingerprints(manifest, new_digests) == compute_fingerprints(manifest, old_digests)
