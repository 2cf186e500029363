"""Synchronize a stored dataset with its source tables by writing only the differences."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphstore.engines.store import Store
from graphstore.readers.frames import to_categorical
from graphstore.schema import INTERACTED, Edge, hash_key
from graphstore.schema.digests import compute_table_digests, hash_rows
from graphstore.store.deletion import DeletedEdges, Deletion
from graphstore.store.state import DatasetState
from graphstore.store.stored_tables import StoredTables
from graphstore.tables import GraphTables

_ENDPOINT_COLUMNS = ["source", "target"]

RowMask = NDArray[np.bool_]


class EdgeWrites(NamedTuple):
    """The rows of one desired edge table that the store lacks."""

    updated: pd.DataFrame  # each replaces the properties of a relationship
    new: pd.DataFrame
    changed_targets: set[str]  # the keys of the targets of all written and deleted relationships


class LoadPlan(NamedTuple):
    """The writes that make the stored tables equal to the desired ones. Each mask selects rows of a desired table."""

    deletion: Deletion
    updated_nodes: dict[str, RowMask]
    new_nodes: dict[str, RowMask]
    edge_writes: dict[Edge, EdgeWrites]
    changes: dict[str, int]  # the numbers of added, updated and removed rows

    def list_changed_items(self, tables: GraphTables) -> set[str]:
        """Return the keys of the items that the load adds, and of those whose interactions it changes."""
        keys = set(tables.nodes["Item"]["key"][self.new_nodes["Item"]]) if "Item" in self.new_nodes else set()
        return keys | self.edge_writes[INTERACTED].changed_targets if INTERACTED in self.edge_writes else keys


def plan_load(
    stored_tables: StoredTables,
    state: DatasetState,
    tables: GraphTables,
    changed_tables: Collection[str],
    outdated_keys: Mapping[str, list[str]],
) -> LoadPlan:
    """Compare the tables named in `changed_tables` with `stored_tables`, whose state is `state`, without writing.

    The derived nodes in `outdated_keys` are to be deleted together with the nodes that are no longer in the sources.
    """
    changes = Counter(added=0, updated=0, removed=0)
    deleted_keys, updated_nodes, new_nodes, empty_labels = {}, {}, {}, set()
    for label, desired in tables.nodes.items():
        if label in changed_tables:
            stored, _ = stored_tables.read_source_table(label, state)
            if stored.empty:
                empty_labels.add(label)
            # No Neo4j constraint prevents duplicate keys. All nodes with such a key are replaced.
            is_deleted = ~_has_key_in(stored["key"], desired["key"]) | stored["key"].duplicated(keep=False)
            deleted_keys[label], kept = stored["key"][is_deleted].tolist(), stored[~is_deleted]
            new_nodes[label] = ~_has_key_in(desired["key"], kept["key"])
            updated_nodes[label] = ~new_nodes[label] & ~_has_row_in(desired, kept)
            changes.update(
                added=int(new_nodes[label].sum()),
                updated=int(updated_nodes[label].sum()),
                removed=int(is_deleted.sum()),
            )
    deleted_edges, edge_writes = {}, {}
    for edge, desired in tables.edges.items():
        if str(edge) in changed_tables:
            is_empty = empty_labels & {edge.source, edge.target}
            stored = desired[:0] if is_empty else stored_tables.read_source_table(edge, state)[0]
            deleted_edges[edge], edge_writes[edge] = _compare_edges(edge, stored, desired, deleted_keys, changes)
    deletion = Deletion({**outdated_keys, **deleted_keys}, deleted_edges)
    return LoadPlan(deletion, updated_nodes, new_nodes, edge_writes, dict(changes))


def apply_load(store: Store, tables: GraphTables, plan: LoadPlan) -> None:
    """Write `plan` to `store`. After an interruption, a new plan completes the load."""
    store.delete_nodes(plan.deletion.keys)
    for label, is_new in plan.new_nodes.items():
        desired = tables.nodes[label]
        store.update_nodes(label, desired[plan.updated_nodes[label]])
        new_rows = desired[is_new]
        key_hashes = [hash_key(key) for key in new_rows["key"].tolist()]
        store.create_nodes(label, new_rows.assign(dataset=tables.dataset, hash=key_hashes))
    _load_edges(store, plan)


def _load_edges(store: Store, plan: LoadPlan) -> None:
    for edge, writes in plan.edge_writes.items():
        store.delete_edges(edge, plan.deletion.edges[edge].pairs)
        store.update_edges(edge, writes.updated)
        store.create_edges(edge, writes.new)


def _has_key_in(keys: pd.Series[str], other_keys: pd.Series[str]) -> RowMask:
    """Return the result of `keys.isin(other_keys)`, which would convert each of `other_keys` to a Python object."""
    return np.asarray(pc.is_in(pa.array(keys, pa.large_string()), pa.array(other_keys, pa.large_string())))


def _has_row_in(frame: pd.DataFrame, other_frame: pd.DataFrame) -> RowMask:
    if other_frame.empty:
        return np.zeros(len(frame), bool)
    return hash_rows(frame).isin(hash_rows(other_frame)).to_numpy()


def _decode_keys(edges: pd.DataFrame) -> pd.DataFrame:
    """Return `edges` with string columns in place of categorical ones."""
    keys = {column: to_categorical(values) for column, values in edges.select_dtypes("category").items()}
    return edges.assign(**{str(column): values.categories.array.take(values.codes) for column, values in keys.items()})


def _find_changed_sources(stored: pd.DataFrame, desired: pd.DataFrame) -> tuple[RowMask, RowMask]:
    """Return masks of the stored and desired edges whose source does not have the same edges in both."""
    stored_keys, desired_keys = to_categorical(stored["source"]), to_categorical(desired["source"])
    indices, keys = stored_keys.categories.append(desired_keys.categories).factorize()
    stored_sources, desired_sources = (
        indices[stored_keys.codes],
        indices[len(stored_keys.categories) :][desired_keys.codes],
    )
    differences = np.zeros(len(keys), np.uint64)
    np.add.at(differences, stored_sources, hash_rows(stored.iloc[:, 1:]).to_numpy())
    np.subtract.at(differences, desired_sources, hash_rows(desired.iloc[:, 1:]).to_numpy())
    return (differences != 0)[stored_sources], (differences != 0)[desired_sources]


def _compare_edges(
    edge: Edge,
    all_stored: pd.DataFrame,
    all_desired: pd.DataFrame,
    deleted_keys: Mapping[str, list[str]],
    changes: Counter[str],
) -> tuple[DeletedEdges, EdgeWrites]:
    """Return the relationships to delete and the desired rows to write, and add their numbers to `changes`.

    Relationships have no key, so removing one replaces all between its two nodes. An interaction is updated in place.
    """
    if all_stored.empty:
        changes.update(added=len(all_desired))
        new = _decode_keys(all_desired)
        targets = set(all_desired["target"].unique().tolist())
        return DeletedEdges(new[_ENDPOINT_COLUMNS][:0]), EdgeWrites(new[:0], new, targets)
    is_detached = all_stored["source"].isin(deleted_keys.get(edge.source, ())).to_numpy()
    is_detached = is_detached | all_stored["target"].isin(deleted_keys.get(edge.target, ())).to_numpy()
    all_kept, detached = all_stored[~is_detached], _decode_keys(all_stored[is_detached])
    kept_mask, desired_mask = _find_changed_sources(all_kept, all_desired)
    kept, desired = _decode_keys(all_kept[kept_mask]), _decode_keys(all_desired[desired_mask])
    kept_hashes, desired_hashes = _hash_row_occurrences(kept), _hash_row_occurrences(desired)
    is_removed = ~kept_hashes.isin(desired_hashes).to_numpy()
    is_added = ~desired_hashes.isin(kept_hashes).to_numpy()
    changed_targets = {*kept["target"][is_removed], *desired["target"][is_added], *detached["target"]}
    kept_pairs, desired_pairs = kept[_ENDPOINT_COLUMNS], desired[_ENDPOINT_COLUMNS]
    updated = desired[:0]
    if edge == INTERACTED:
        is_updated = is_added & _has_row_in(desired_pairs, kept_pairs.drop_duplicates(keep=False))
        updated, is_added = desired[is_updated], is_added & ~is_updated
        is_removed &= ~_has_row_in(kept_pairs, desired_pairs[is_updated])
    changes.update(added=int(is_added.sum()), updated=len(updated), removed=int(is_removed.sum()))
    replaced_pairs = kept_pairs[is_removed].drop_duplicates()
    lost_pairs = pd.concat([kept_pairs[is_removed], detached[_ENDPOINT_COLUMNS]])
    is_restored = _hash_row_occurrences(lost_pairs).isin(_hash_row_occurrences(desired_pairs[is_added]))
    stored_digest = None if is_restored.all() else compute_table_digests({edge: all_stored})[str(edge)]
    new = desired[is_added | _has_row_in(desired_pairs, replaced_pairs)]
    return DeletedEdges(replaced_pairs, stored_digest), EdgeWrites(updated, new, changed_targets)


def _hash_row_occurrences(frame: pd.DataFrame) -> pd.Series[int]:
    """Return each row's hash plus the number of equal rows before it, so that duplicates get distinct hashes."""
    hashes = hash_rows(frame)
    return hashes + hashes.groupby(hashes, sort=False).cumcount().astype("uint64")
