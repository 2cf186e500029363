"""Read each source of a dataset and assemble its node and edge tables."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import pandas as pd
import pyarrow as pa

from graphstore.events.posted_changes import PostedChanges
from graphstore.filesystem.progress import show_progress
from graphstore.manifest import Manifest
from graphstore.readers.catalogue.interactions import read_events
from graphstore.readers.catalogue.items import Catalogue, read_items
from graphstore.readers.diagnostics import collect_diagnostics, get_diagnostics
from graphstore.remote.fetch import fetch_sources
from graphstore.schema import INTERACTED
from graphstore.schema.digests import compute_table_digests
from graphstore.schema.table_cache import NO_CACHE, CacheEntry, TableCache
from graphstore.tables.content import CONTENT_ROLES, build_content_tables
from graphstore.tables.stages import StageRunner
from graphstore.tables.tables import GraphTables


def build_tables(
    manifest: Manifest, posted: PostedChanges | None = None, source_hashes_json: str = "", cache: TableCache = NO_CACHE
) -> GraphTables:
    """Read and validate every source of `manifest`, so that invalid input is found before the store is written.

    Given the result of `compute_source_hashes`, the sources that `cache` shows as unchanged are not read again.
    """
    tables = GraphTables(manifest.name, get_diagnostics())
    # `tailgraph check` sets `continue_on_error`, and must not start a download.
    fetch_sources(manifest, "nothing" if tables.diagnostics.continue_on_error else "missing")
    with collect_diagnostics(tables.diagnostics), _pause_garbage_collection():
        _fill_tables(tables, manifest, posted or PostedChanges(manifest), source_hashes_json, cache)
    pa.default_memory_pool().release_unused()  # lowers peak memory when the store allocates its buffers
    return tables


def _fill_tables(
    tables: GraphTables, manifest: Manifest, posted: PostedChanges, source_hashes_json: str, cache: TableCache
) -> None:
    runner = StageRunner(manifest, source_hashes_json, cache)
    file_items = runner.run_stage(
        "items", ["items"], None, lambda: CacheEntry({"items": read_items(manifest.iter_sources("items"))})
    )
    items = posted.apply_to_items(file_items.frames["items"])
    catalogue = Catalogue.from_items(items)
    texts = items.drop(columns="attributes")
    text_digests = compute_table_digests({"texts": texts.reset_index()})

    def read_file_events() -> CacheEntry:
        events = read_events(manifest.iter_sources("interactions"), catalogue, manifest.split.min_rating)
        return CacheEntry({"events": posted.filter_events(events)})

    file_events = runner.run_stage("events", ["interactions"], (text_digests, posted.deleted_users), read_file_events)
    with show_progress(f"Splitting the interactions of {manifest.name}"):
        interactions = posted.split_interactions(file_events.frames["events"], catalogue, cache)
    del file_events  # lowers peak memory

    core_ids = sorted({*interactions["item_id"].unique(), *posted.item_ids}) if manifest.split.core else []
    frames, digests = runner.run_stage(
        "content",
        CONTENT_ROLES,
        (text_digests, core_ids, posted.item_facts, posted.deleted_users),
        lambda: build_content_tables(manifest, posted, texts, catalogue, core_ids),
    )
    tables.add_built_tables(frames, digests)

    items = frames["descriptions"].join(items.drop(columns="description"), on="item_id")
    tables.set_nodes("Item", items[["item_id", "item_id", "title", "description", "attributes", "sku"]])
    user_ids = pd.concat([frames["users"]["user_id"], interactions["user_id"].drop_duplicates().astype("str")])
    user_ids = user_ids.drop_duplicates().sort_values(ignore_index=True)
    tables.set_nodes("User", pd.DataFrame({"key": user_ids, "id": user_ids}))
    tables.set_edges(*INTERACTED, interactions)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Disable the cycle collector, which would repeatedly scan the millions of acyclic objects that reading creates."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
