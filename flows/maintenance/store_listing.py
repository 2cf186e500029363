"""List the graph store's datasets, reporting a store that cannot be read instead of raising."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from flows.maintenance.entries import DatasetEntry, describe_read_error
from graphstore.errors import InputError
from graphstore.workspace import Workspace, uses_neo4j
lazy from graphstore.engines import open_store
lazy from graphstore.engines.store import QueryLimits
lazy from graphstore.events.fingerprint import get_event_sequence
lazy from graphstore.schema.split_records import get_split_method
lazy from graphstore.store.state import parse_state

_LOCK_TIMEOUT_SECONDS = 1.0  # how long to wait for another process to release the embedded store


@dataclass(frozen=True)
class StoreListing:
    """A graph store and its datasets. The field names are keys of the JSON output of `status`."""

    engine: str
    place: str  # the embedded store's path, or Neo4j's address
    bytes: int | None = None  # the embedded store's file size
    problem: str | None = None  # the error message, if the datasets could not be read
    datasets: list[DatasetEntry] = field(default_factory=list)


def inspect_store(workspace: Workspace) -> StoreListing:
    """Return the listing of the workspace's store. A missing embedded store is listed as empty, and not created."""
    if uses_neo4j():
        listing = StoreListing("neo4j", os.environ["NEO4J_URI"].rpartition("@")[2])  # strips any credentials
    elif os.path.exists(workspace.store_path):  # noqa: PTH110 (`Path.exists` raises in an unreadable directory)
        listing = StoreListing("ladybug", str(workspace.store_path), workspace.store_path.stat().st_size)
    else:
        return StoreListing("ladybug", str(workspace.store_path))
    try:
        with open_store(workspace, limits=QueryLimits(_LOCK_TIMEOUT_SECONDS)) as store:
            dataset_nodes = sorted(store.read_datasets(allow_other_formats=True).items())
            datasets = [_inspect_dataset(workspace, node, store.is_leased(name)) for name, node in dataset_nodes]
            return replace(listing, datasets=datasets)
    except InputError as error:
        return replace(listing, problem=str(error))


def _inspect_dataset(workspace: Workspace, node: Mapping[str, Any], is_leased: bool) -> DatasetEntry:
    entry = DatasetEntry(name=node["dataset"], in_use=is_leased)
    try:
        state = parse_state(node)
    except InputError as error:
        return replace(entry, **describe_read_error(error))
    if not state.ready:
        return replace(entry, state="building" if is_leased else "interrupted")
    entry = replace(entry, split=get_split_method(state.counts), event_sequence=get_event_sequence(state.sources))
    if snapshot_directory := workspace.lookup_snapshot(entry.name, state.sources, state.options):
        entry = replace(entry, snapshot=snapshot_directory.name)
    return replace(entry, state="ready" if state.options else "ingested", nodes=sum(state.nodes.values()) or None)
