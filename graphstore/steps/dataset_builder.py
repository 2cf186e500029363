"""Run the ETL steps on one dataset under its lease, and record their progress in the dataset's state."""

import json
import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from graphstore.derived.fingerprints import compute_fingerprints
from graphstore.derived.hyperedges import load_custom_kinds, validate_custom_kinds
from graphstore.derived.materialize import find_outdated_keys, materialize_parts, recount_changed_items
from graphstore.derived.popularity import find_overwritten_counts
from graphstore.engines import open_store
from graphstore.engines.store import Store
from graphstore.errors import InputError
from graphstore.events.log import EventLog
from graphstore.filesystem.cache import use_workspace_cache
from graphstore.ingest.provenance import compute_source_hashes
from graphstore.ingest.size_check import measure_source_sizes, validate_source_sizes
from graphstore.manifest import SOURCE_ROLES, Manifest
from graphstore.schema import DERIVED_NODES, EDGES, NODES, SOURCE_NODES
from graphstore.schema.statements import find_names
from graphstore.schema.table_cache import TableCache
from graphstore.store.deletion import Deletion
from graphstore.store.foreign_data import protect_foreign_data, record_derived_edge_counts
from graphstore.store.identity import IdentityCheck
from graphstore.store.migration import migrate_dataset
from graphstore.store.state import ConcurrentChangeError, DatasetState, read_state, write_state
from graphstore.workspace import Workspace
lazy from graphstore.events.posted_changes import PostedChanges
lazy from graphstore.export.snapshot import export_snapshot  # imports torch and DGL
lazy from graphstore.filesystem.progress import show_progress
lazy from graphstore.ingest.sources import read_verified_tables  # unchanged sources need no reader
lazy from graphstore.store.load import apply_load, plan_load
lazy from graphstore.store.stored_tables import StoredTables

log = logging.getLogger(__name__)


@contextmanager
def open_leased_store(workspace: Workspace, dataset: str) -> Iterator[Store]:
    """Open the store for writing, and block all other writers of `dataset`, on any host, until the block ends."""
    with workspace.acquire_lock(f"dataset {dataset}"), open_store(workspace) as store:
        store.read_datasets()  # rejects another store format before its schema is modified
        workspace.remove_partial_directories()
        store.create_schema()
        with store.hold_lease(dataset, workspace.home / f"dataset-{dataset}.lease"):
            yield store


@contextmanager
def open_dataset_builder(workspace: Workspace, manifest: Manifest) -> Iterator[DatasetBuilder]:
    """Yield a builder for the manifest's dataset, holding its lease until the block ends."""
    with use_workspace_cache(workspace.home), open_leased_store(workspace, manifest.name) as store:
        yield DatasetBuilder(workspace, manifest, store)


class DatasetBuilder:
    """The ETL steps for one leased dataset. Each step skips the work that the stored state shows as up to date.

    A step that would delete other clients' data raises InputError before its first write, unless `force` is set.
    """

    def __init__(self, workspace: Workspace, manifest: Manifest, store: Store) -> None:
        self._workspace, self._manifest, self._store, self._dataset = workspace, manifest, store, manifest.name
        self._event_log = EventLog(workspace, self._dataset)
        self._cache = TableCache(workspace.get_table_cache_directory(self._dataset))
        self._state = read_state(store, self._dataset)
        migrate_dataset(store, self._dataset)
        if self._state.ready and self._state.nodes and self._state.nodes != self._count_nodes():
            log.warning("Another client has added or removed nodes of %s", self._dataset)
            self._state = _invalidate_state(self._state)

    def ingest_sources(self, *, force: bool, allow_shrinkage: bool = False) -> dict[str, int]:
        """Load the sources if they changed, and return the numbers of added, updated and removed rows.

        `force` implies `allow_shrinkage`, and replaces another dataset of this name. After a load, the dataset is not
        ready until `materialize_graph` or `mark_ready` is called.
        """
        source_hashes = compute_source_hashes(self._manifest, self._event_log)
        if self._state.sources == source_hashes and self._state.tables:
            location = self._build_identity_check().claim_location(replace_original=force)
            if location != self._state.location:  # the directory has moved
                self._save_state(self._state.with_location(location))
            return {"added": 0, "updated": 0, "removed": 0}
        return self._load_sources(source_hashes, force=force, allow_shrinkage=allow_shrinkage)

    def sync_options(self, *, force: bool = False) -> bool:
        """Return whether the stored graph comes from the current files. Reload if only options or posts changed."""
        self._check_ingested()
        if (source_hashes := compute_source_hashes(self._manifest, self._event_log)) != self._state.sources:
            self._build_identity_check().reject_other_manifest(source_hashes)
            stored_hashes, current_hashes = json.loads(self._state.sources), json.loads(source_hashes)
            if any(stored_hashes[role] != current_hashes[role] for role in SOURCE_ROLES):
                return False
            self._load_sources(source_hashes, force=force)
        return True

    def _load_sources(self, source_hashes: str, *, force: bool, allow_shrinkage: bool = False) -> dict[str, int]:
        old_state, manifest, store = self._state, self._manifest, self._store
        validate_custom_kinds(store, manifest)  # before any hyperedge is deleted
        posted = PostedChanges(manifest, self._event_log, source_hashes)
        tables = read_verified_tables(manifest, source_hashes, posted, self._cache)
        sizes = measure_source_sizes(manifest, tables.diagnostics.record_counts)
        identity_check = self._build_identity_check()
        if not force:
            identity_check.reject_unrelated_tables(store, tables, source_hashes)
        if not (force or allow_shrinkage):
            validate_source_sizes(old_state.sizes, sizes)
        digests = tables.compute_digests()
        unchanged_tables = _select_unchanged(old_state.tables, digests)
        if old_state.sources:
            changed_tables = digests.keys() - unchanged_tables
            current_parts = _select_unchanged(old_state.parts, compute_fingerprints(manifest, digests))
        else:  # the store may differ from what was written to it
            changed_tables, current_parts = set(digests), {}
        log.info("Loading %s into %s", self._dataset, store.engine_name)
        with show_progress(f"Comparing {self._dataset} with the store"), store.cache_node_keys():
            outdated_keys = find_outdated_keys(store, self._dataset, current_parts)
            plan = plan_load(self._stored_tables, old_state, tables, changed_tables, outdated_keys)
        needs_recount = bool(old_state.sources) and "Item" not in current_parts
        recounted_keys = find_overwritten_counts(store, self._dataset) if needs_recount else set()
        self._protect_foreign_data(plan.deletion, current_parts, force=force)
        posted.save_baselines()
        sizes = DatasetState(sizes=sizes).with_location(identity_check.claim_location(replace_original=True)).sizes
        self._save_state(DatasetState(tables=unchanged_tables, sizes=sizes))
        with show_progress(f"Loading {self._dataset}"):
            apply_load(store, tables, plan)
            self._stored_tables.update_copies(tables, {name: digests[name] for name in changed_tables})
            if needs_recount:
                recounted_keys |= plan.list_changed_items(tables)
                current_parts |= recount_changed_items(store, manifest, old_state, digests, recounted_keys)
        options = old_state.options if current_parts and current_parts == old_state.parts else ""
        new_state = DatasetState(manifest.language, source_hashes, options, counts=tables.diagnostics.counts)
        self._save_state(replace(new_state, tables=digests, parts=current_parts, sizes=sizes))
        return plan.changes

    @cached_property
    def _stored_tables(self) -> StoredTables:
        return StoredTables(self._store, self._dataset, self._cache)

    def _build_identity_check(self) -> IdentityCheck:
        return IdentityCheck(self._workspace, self._manifest, self._state)

    def _protect_foreign_data(self, deletion: Deletion, kept_parts: Collection[str], *, force: bool) -> None:
        custom_names = find_names("\n".join(load_custom_kinds(self._manifest).values()))
        custom_names -= {*NODES, *(edge.type for edge in EDGES)}
        protect_foreign_data(
            self._store,
            self._dataset,
            self._state,
            deletion,
            force=force,
            kept_parts=kept_parts,
            custom_names=custom_names,
        )

    def _find_deletable_keys(self, current_parts: Collection[str], *, force: bool) -> dict[str, list[str]]:
        """Return the keys of the derived nodes outside `current_parts`, once they are checked for foreign data."""
        keys = find_outdated_keys(self._store, self._dataset, current_parts)
        self._protect_foreign_data(Deletion(keys), current_parts, force=force)
        return keys

    def mark_ready(self, *, force: bool = False) -> None:
        """Make an ingested dataset readable, after deleting any derived nodes that an interrupted run left."""
        if not self._state.ready:
            self._store.delete_nodes(self._find_deletable_keys(self._state.parts, force=force))
            self._save_state(replace(self._state, ready=True, nodes=self._count_nodes()))

    def materialize_graph(self, *, force: bool = False) -> None:
        """Rebuild the derived parts whose fingerprints changed, then mark the dataset as ready."""
        manifest, options = self._manifest, self._manifest.serialize_options()
        self._check_ingested()
        if self._state.options != options:
            validate_custom_kinds(self._store, manifest)
            fingerprints = compute_fingerprints(manifest, self._state.tables)
            current_parts = _select_unchanged(self._state.parts, fingerprints)
            outdated_keys = self._find_deletable_keys(current_parts, force=force)
            self._save_state(replace(self._state, options="", parts={}, ready=False))
            with show_progress(f"Materializing {self._dataset}"):
                self._store.delete_nodes(outdated_keys)
                materialize_parts(self._store, manifest, current_parts)
                record_derived_edge_counts(self._store, self._dataset, fingerprints, current_parts)
            if manifest.serialize_options() != options:
                raise ConcurrentChangeError(
                    f"A hyperedge kind of '{self._dataset}' changed during materialization. Run the command again."
                )
            self._save_state(replace(self._state, options=options, parts=fingerprints))
        self.mark_ready(force=force)

    def _check_ingested(self) -> None:
        if not self._state.sources:
            raise InputError(
                f"The store has no complete ingest of '{self._dataset}'. Run `tailgraph ingest` on it first."
            )

    def export_graph(self) -> Path:
        """Return the snapshot directory of the materialized dataset, and write the snapshot if it does not exist."""
        dataset, state, store = self._dataset, self._state, self._store
        if snapshot_directory := self._workspace.find_snapshot(dataset, state.sources, state.options):
            return snapshot_directory
        log.info("Exporting %s", dataset)
        with show_progress(f"Reading {dataset} from the store"), store.cache_node_keys():
            nodes, edges, digests = self._stored_tables.read_graph(state)
        store.confirm_lease()
        if modified_tables := state.tables.keys() - _select_unchanged(state.tables, digests):
            self._save_state(_invalidate_state(state))
            raise ConcurrentChangeError(
                f"Another client has changed {min(modified_tables)} of '{dataset}' in the store. "
                "Run `tailgraph ingest` to restore it."
            )
        with show_progress(f"Writing the snapshot of {dataset}"):
            snapshot_directory = export_snapshot(
                nodes, edges, self._manifest, replace(state, tables=digests), self._workspace, self._cache
            )
        self._workspace.register_snapshot(dataset, state.sources, state.options, snapshot_directory)
        return snapshot_directory

    def build_report(self, *labels: str) -> dict[str, Any]:
        """Return the dataset name, the engine name and the node count of each of `labels`."""
        node_counts = self._state.nodes or self._count_nodes()
        return {
            "dataset": self._dataset,
            "engine": self._store.engine_name,
            "nodes": {label: node_counts[label] for label in labels},
        }

    @property
    def diagnostic_counts(self) -> dict[str, int]:
        """The counts that the readers reported during the last load, such as "triples read"."""
        return self._state.counts

    def _count_nodes(self) -> dict[str, int]:
        return {label: self._store.count_nodes(self._dataset, label) for label in SOURCE_NODES | DERIVED_NODES}

    def _save_state(self, state: DatasetState) -> None:
        write_state(self._store, self._dataset, state)
        self._state = state


def _invalidate_state(state: DatasetState) -> DatasetState:
    """Return a state in which the next ingest compares every table, and every part is materialized again.

    It keeps the record of what was written, by which foreign relationships are detected.
    """
    return replace(state, sources="")


def _select_unchanged(old_hashes: dict[str, str], new_hashes: dict[str, str]) -> dict[str, str]:
    return {name: old_hash for name, old_hash in old_hashes.items() if new_hashes.get(name) == old_hash}
