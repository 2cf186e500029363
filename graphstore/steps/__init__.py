"""The ETL steps: ingest, materialize, export and delete. Each call holds the dataset's lease until it returns.

No step deletes the data that other clients of a shared Neo4j added to the dataset, unless `force` is set.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

from graphstore.engines import open_store
from graphstore.engines.store import Store
from graphstore.errors import InputError
from graphstore.events.log import EventLog
from graphstore.filesystem.arguments import StrPath, convert_path
from graphstore.filesystem.cache import use_workspace_cache
from graphstore.ingest.provenance import compute_source_hashes
from graphstore.manifest import Manifest, load_manifest
from graphstore.schema import DERIVED_NODES, SOURCE_NODES
from graphstore.steps.dataset_builder import open_dataset_builder, open_leased_store
from graphstore.store.deletion import plan_dataset_deletion
from graphstore.store.foreign_data import protect_foreign_data
from graphstore.store.state import DatasetState, parse_state, write_state
from graphstore.workspace import Workspace
lazy from graphstore.filesystem.progress import show_progress


def _resolve_arguments(workspace: Workspace | StrPath, manifest: Manifest | StrPath) -> tuple[Workspace, Manifest]:
    """Open a workspace that is given by its directory, and load a manifest that is given by its name or path."""
    return (
        workspace if isinstance(workspace, Workspace) else Workspace.at(convert_path(workspace, "workspace")),
        manifest if isinstance(manifest, Manifest) else load_manifest(manifest),
    )


def ingest(workspace: Workspace | StrPath, manifest: Manifest | StrPath, *, force: bool = False) -> dict[str, Any]:
    """Load the source files into the store if they changed, and return a report.

    `force` also accepts shrunk sources, and replaces another dataset of the same name.
    """
    with open_dataset_builder(*_resolve_arguments(workspace, manifest)) as builder:
        changes = builder.ingest_sources(force=force)
        builder.mark_ready(force=force)
        return builder.build_report(*SOURCE_NODES) | {"changes": changes, "counts": builder.diagnostic_counts}


def materialize_dataset(workspace: Workspace, manifest: Manifest, *, force: bool = False) -> dict[str, Any]:
    """Create the hyperedges and popularity nodes unless they are up to date, and return a report."""
    with open_dataset_builder(workspace, manifest) as builder:
        builder.sync_options(force=force)
        builder.materialize_graph(force=force)
        return builder.build_report(*DERIVED_NODES)


def export(
    workspace: Workspace | StrPath, manifest: Manifest | StrPath, *, as_stored: bool = False, force: bool = False
) -> Path:
    """Write the stored graph as a snapshot, materializing it first if necessary, and return the snapshot directory.

    Unless `as_stored` is set, raise InputError if the source files changed after the last ingest.
    """
    workspace, manifest = _resolve_arguments(workspace, manifest)
    with open_dataset_builder(workspace, manifest) as builder:
        if not (as_stored or builder.sync_options(force=force)):
            raise InputError(
                f"The files of '{manifest.name}' have changed since they were ingested. "
                "Run `tailgraph ingest` on it first, or pass --as-stored."
            )
        builder.materialize_graph(force=force)
        return builder.export_graph()


def build_dataset(
    workspace: Workspace, manifest: Manifest, *, force: bool = False, allow_shrinkage: bool = False
) -> Path:
    """Ingest, materialize and export under one lease, and return the snapshot directory.

    `allow_shrinkage` accepts sources that are much smaller than at the last ingest, which `force` also does.
    """
    with open_dataset_builder(workspace, manifest) as builder:
        builder.ingest_sources(force=force, allow_shrinkage=allow_shrinkage)
        builder.materialize_graph(force=force)
        return builder.export_graph()


def check_dataset_deletion(workspace: Workspace, dataset: str) -> None:
    """Raise InputError if deleting `dataset` would lose other clients' data. It takes no lease and writes nothing."""
    with open_store(workspace, read_only=True) as store:
        _protect_dataset(store, dataset, force=False)


def delete_dataset(workspace: Workspace, dataset: str, *, force: bool = False) -> None:
    """Delete `dataset` from the store. An interrupted deletion leaves it in the state `building`."""
    with open_leased_store(workspace, dataset) as store:
        _protect_dataset(store, dataset, force=force)
        workspace.remove_table_cache(dataset)
        write_state(store, dataset, DatasetState())
        with show_progress(f"Deleting {dataset}"):
            store.delete_dataset(dataset)


def _protect_dataset(store: Store, dataset: str, *, force: bool) -> None:
    if store.is_shared:
        node, state = store.read_datasets().get(dataset), DatasetState()
        with suppress(InputError):  # a dataset with a damaged state must be removable
            state = parse_state(node) if node else state
        protect_foreign_data(store, dataset, state, plan_dataset_deletion(store, dataset), force=force)


def find_snapshot(workspace: Workspace, manifest: Manifest) -> Path | None:
    """Return the snapshot directory for the current source files and options, if there is one."""
    with use_workspace_cache(workspace.home):
        source_hashes = compute_source_hashes(manifest, EventLog(workspace, manifest.name))
        return workspace.find_snapshot(manifest.name, source_hashes, manifest.serialize_options())
