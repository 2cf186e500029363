"""The `etl` flow, which builds a snapshot from a dataset's source files.

No task uses Prefect's cache, because the store records which of its steps are up to date.
"""

import logging
from pathlib import Path
from typing import Any

from prefect import State, Task, flow, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import TaskRun
from pydantic import PositiveInt

from flows.jobs import retraining
from flows.jobs.inputs import load_validated_manifest
from flows.maintenance.pruning import prune_dataset_artifacts
from flows.runtime import logs
from flows.runtime.artifacts import publish_results
from graphstore.errors import StoreUnavailableError
from graphstore.manifest import load_manifest
from graphstore.steps.dataset_builder import DatasetBuilder, open_dataset_builder
from graphstore.store.state import ConcurrentChangeError
from graphstore.workspace import Workspace

log = logging.getLogger(__name__)
logs.suppress_expected_tracebacks()


def _should_retry(task: Task[..., Any], task_run: TaskRun, state: State[Any]) -> bool:
    if is_transient := isinstance(state.data, StoreUnavailableError | ConcurrentChangeError):
        log.warning("%s The task %s will be retried", state.data, task.name)
    return is_transient


@task(name="build", retries=3, retry_delay_seconds=[5, 20, 60], retry_condition_fn=_should_retry, cache_policy=NO_CACHE)
@logs.forward_logs_to_prefect()
def build_snapshot(
    dataset: str, home: str | None, data: str | None, overrides: dict[str, Any] | None, force: bool
) -> str:
    """Ingest, materialize and export `dataset` under one lease, and return the snapshot's directory.

    The three steps are retried together, because another run may change the dataset between two attempts.
    """
    with open_dataset_builder(Workspace.at(home), load_validated_manifest(dataset, data, overrides)) as builder:
        ingest_sources(builder, force)
        materialize_graph(builder, force)
        return export_graph(builder)


@task(name="ingest", cache_policy=NO_CACHE)
def ingest_sources(builder: DatasetBuilder, force: bool) -> None:
    """Load the source files into the store, and log the change counts."""
    log.info("%(added)d added, %(updated)d updated, %(removed)d removed", builder.ingest_sources(force=force))


@task(name="materialize", cache_policy=NO_CACHE)
def materialize_graph(builder: DatasetBuilder, force: bool) -> None:
    """Derive the hyperedges and popularity nodes in the store."""
    builder.materialize_graph(force=force)


@task(name="export", cache_policy=NO_CACHE)
def export_graph(builder: DatasetBuilder) -> str:
    """Export the graph, and return the snapshot's directory."""
    return str(builder.export_graph())


@task(name="retrain", cache_policy=NO_CACHE)
@logs.forward_logs_to_prefect()
def retrain_if_due(snapshot_directory: str, home: str | None, device: str) -> None:
    """Retrain on `snapshot_directory` unless that has already been done, and publish the new run's results."""
    if run_directory := retraining.retrain_model(Workspace.at(home), Path(snapshot_directory), device):
        publish_results(str(run_directory))


@task(name="prune", cache_policy=NO_CACHE)
@logs.forward_logs_to_prefect()
def prune_artifacts(dataset: str, home: str | None, keep_count: int) -> None:
    """Remove the snapshots and retrained runs of `dataset` beyond the newest `keep_count`."""
    prune_dataset_artifacts(Workspace.at(home), dataset, keep_count)


@flow(name="etl")
def etl(
    dataset: str,
    home: str | None = None,
    data: str | None = None,
    overrides: dict[str, Any] | None = None,
    force: bool = False,
    retrain: bool | None = None,
    device: str = "auto",
    keep: PositiveInt | None = None,
) -> str:
    """Ingest, materialize and export a dataset, and return the snapshot's directory.

    Args:
        dataset: A built-in dataset's name, or the path of a dataset.toml.
        home: The workspace directory.
        data: The directory that built-in datasets are read from.
        overrides: Graph options, such as {"graph.hops": 1}.
        force: Accept a much smaller source, and the loss of other applications' data in Neo4j.
        retrain: Whether to train on a changed snapshot. Defaults to the manifest's `retrain`.
        device: The device for retraining: cpu, cuda, cuda:N, or auto for a GPU if there is one.
        keep: The number of the dataset's snapshots and retrained runs to keep. Defaults to all.
    """
    snapshot_directory = build_snapshot(dataset, home, data, overrides, force)
    manifest = load_manifest(dataset, data)
    if manifest.retrain if retrain is None else retrain:
        retrain_if_due(snapshot_directory, home, device)
    if keep:
        prune_artifacts(manifest.name, home, keep)
    return snapshot_directory
