"""The Neo4j and Ladybug implementations of the `Store` interface."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager

from graphstore.engines.store import QueryLimits, Store
from graphstore.workspace import Workspace, uses_neo4j
lazy from graphstore.engines.ladybug import LadybugStore
lazy from graphstore.engines.ladybug_reader import LadybugReader
lazy from graphstore.engines.neo4j import Neo4jReader, Neo4jStore


@contextmanager
def open_store(workspace: Workspace, *, read_only: bool = False, limits: QueryLimits | None = None) -> Iterator[Store]:
    """Open Neo4j if NEO4J_URI is set, and otherwise the workspace's embedded store. `limits` implies `read_only`."""
    store: Store
    if uses_neo4j():
        store = Neo4jReader(os.environ, limits) if limits else Neo4jStore(os.environ, read_only=read_only)
        with closing(store):
            yield store
        return
    # Ladybug itself does not block a reader in another process during a write.
    with workspace.acquire_lock("store", limits.timeout_seconds if limits else None):
        if limits:
            store = LadybugReader(workspace.store_path, limits)
        else:
            path = workspace.store_path
            store = LadybugStore(path, read_only=True) if read_only else LadybugStore.open_for_writing(path)
        with closing(store):
            yield store
