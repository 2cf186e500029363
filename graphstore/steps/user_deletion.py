"""Delete a user from a dataset's event log and from the store, and keep the user out of every later ETL."""

from dataclasses import replace
from typing import Literal, NamedTuple

lazy import pandas as pd

import queries
from graphstore.engines import open_store
from graphstore.engines.store import QueryLimits, Store
from graphstore.errors import InputError, StoreUnavailableError
from graphstore.events.fingerprint import get_event_sequence
from graphstore.events.log import EventLog, validate_user_id
from graphstore.schema import SOURCE_EDGES, build_node_keys
from graphstore.steps.dataset_builder import open_leased_store
from graphstore.store.deletion import DeletedEdges, Deletion
from graphstore.store.foreign_data import protect_foreign_data
from graphstore.store.migration import migrate_dataset
from graphstore.store.state import read_state, write_state
from graphstore.workspace import Workspace, uses_neo4j

_LOCK_TIMEOUT_SECONDS = 5.0  # for a running ETL to release the store


class UserDeletion(NamedTuple):
    """The result of `delete_user`. The field names are keys of the JSON output."""

    dataset: str
    user_id: str
    erased_events: int  # from the log
    store: Literal["deleted", "absent", "pending"]  # with "pending", the next ETL deletes the user's nodes
    problem: str | None = None  # why `store` is "pending"


def delete_user(workspace: Workspace, dataset: str, user_id: str | int, *, force: bool = False) -> UserDeletion:
    """Erase the posted feedback of `user_id`, and delete the user's nodes. Repeating the call does no harm.

    The deletion is durable and takes effect in serving even if the store is unreachable or in use. `force` also deletes
    the data that other clients of a shared Neo4j added to those nodes.
    """
    log, user_id = EventLog(workspace, dataset), validate_user_id(user_id)
    erased_count = log.erase_user(user_id)
    sequence = log.read_last_sequence()
    try:
        is_deleted = False
        with workspace.acquire_lock(f"dataset {dataset}", _LOCK_TIMEOUT_SECONDS):
            workspace.remove_table_cache(dataset)
            is_stored = _has_idle_dataset(workspace, dataset)
        if is_stored:
            with open_leased_store(workspace, dataset) as store:
                is_deleted = _delete_nodes(store, dataset, user_id, sequence, force=force)
    except InputError as error:
        return UserDeletion(dataset, user_id, erased_count, "pending", str(error))
    return UserDeletion(dataset, user_id, erased_count, "deleted" if is_deleted else "absent")


def _has_idle_dataset(workspace: Workspace, dataset: str) -> bool:
    """Return whether the store contains `dataset`. Raise InputError if an ETL is writing it."""
    if not (uses_neo4j() or workspace.store_path.exists()):
        return False
    with open_store(workspace, limits=QueryLimits(_LOCK_TIMEOUT_SECONDS)) as store:
        if store.is_leased(dataset):
            raise StoreUnavailableError(f"Another run holds the lease on '{dataset}'.")
        return dataset in store.read_datasets()


def _delete_nodes(store: Store, dataset: str, user_id: str, sequence: int, *, force: bool) -> bool:
    """Delete the nodes of `user_id` unless an ETL has applied the log up to `sequence`. Return whether any existed."""
    state, user_keys = read_state(store, dataset), build_node_keys(dataset, "User", [user_id])
    rows = store.run_query(queries.load_query("store/user_nodes"), key=user_keys[0])
    if not rows or get_event_sequence(state.sources) >= sequence:
        return False
    dialogue_keys, message_keys = (sorted(set(filter(None, column))) for column in zip(*rows, strict=True))
    keys = {"Hyperedge": [f"{key}:dialogue" for key in dialogue_keys], "Message": message_keys}
    keys = {label: keys for label, keys in (keys | {"Dialogue": dialogue_keys, "User": user_keys}).items() if keys}
    edges = [edge for edge in SOURCE_EDGES if edge.source in keys]
    deleted_edges = dict.fromkeys(edges, DeletedEdges(pd.DataFrame(columns=["source", "target"])))
    protect_foreign_data(store, dataset, state, Deletion(keys, deleted_edges), force=force, kept_parts=state.parts)
    migrate_dataset(store, dataset)  # the state is written in the current format
    # The next ETL compares the tables that have no digest. After an interruption, the node counts make it compare all.
    changed_tables = {*keys, *map(str, edges)}
    state = replace(state, tables={name: digest for name, digest in state.tables.items() if name not in changed_tables})
    write_state(store, dataset, state)
    old_counts = {label: store.count_nodes(dataset, label) for label in keys}
    store.delete_nodes(keys)
    differences = {label: count - store.count_nodes(dataset, label) for label, count in old_counts.items()}
    node_counts = {label: count - differences.get(label, 0) for label, count in state.nodes.items()}
    write_state(store, dataset, replace(state, nodes=node_counts))
    return True
