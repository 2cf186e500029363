"""Migrate a dataset from an earlier store format."""

import logging

import pandas as pd

import queries
from graphstore.engines.store import Store
from graphstore.errors import InputError
from graphstore.schema import ITEM_CATALOGUE_PROPERTIES, STORE_FORMAT

log = logging.getLogger(__name__)


def migrate_dataset(store: Store, dataset: str) -> None:
    """Give the items of a dataset in format 2 empty attributes and SKUs. The caller must hold the dataset's lease.

    The format is written last, so an interrupted migration is repeated. Digests and derived nodes remain valid.
    """
    node = store.read_datasets().get(dataset, {})
    if node.get("format", STORE_FORMAT) == STORE_FORMAT:
        return
    for name in ITEM_CATALOGUE_PROPERTIES if store.is_shared else ():
        if rows := store.run_query(queries.load_query("neo4j/item_with_property", property=name), dataset=dataset):
            raise InputError(
                f"Another client has set `{name}` on {rows[0][0]}, and store format {STORE_FORMAT} uses that property. "
                f"Nothing was changed. Rename it on the Item nodes of '{dataset}', and run the command again."
            )
    log.info("Migrating %s to store format %d", dataset, STORE_FORMAT)
    items = pd.DataFrame({"key": store.read_keys(dataset, "Item")}, dtype="str")
    store.update_nodes("Item", items.assign(**dict.fromkeys(ITEM_CATALOGUE_PROPERTIES, "")))
    store.update_nodes("Dataset", pd.DataFrame([{"key": node["key"], "format": STORE_FORMAT}]))
