"""The `experiment` flow, which builds a study's snapshots sequentially and runs its trials in parallel on Dask."""

import logging
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect_dask.task_runners import DaskTaskRunner

from flows import etl  # Dask pickles the globals that the flow refers to, but pickles a module only by name
from flows.jobs.studies import build_study_context, load_validated_study
from flows.runtime.dask_cluster import configure_malloc, get_default_worker_count, open_task_runner
from graphstore.filesystem.cache import use_workspace_cache
from graphstore.workspace import Workspace
from models.studies.analysis.types import StudyResult
from models.studies.reporting.runner import run_study
from models.studies.storage import StudyStorage
from models.studies.trial import Trial
from models.studies.trials import worker

log = logging.getLogger(__name__)


@task(name="trial", task_run_name="{trial.key}", cache_policy=NO_CACHE)  # the storage already caches trial results
def run_trial_task(trial: Trial, storage_url: str, device: str) -> None:
    """Execute `trial` in a Dask worker, and write its result to the storage at `storage_url`."""
    configure_malloc()
    worker.execute_trial(trial, StudyStorage(storage_url), device)


@flow(name="experiment", persist_result=False)
def experiment(
    study: str,
    dataset: str | None = None,
    home: str | None = None,
    data: str | None = None,
    overrides: dict[str, Any] | None = None,
    device: str = "auto",
    workers: int | None = None,
    cluster: str | None = None,
    storage: str | None = None,
) -> StudyResult:
    """Run a study, and return its result.

    Args:
        study: A built-in study's name, or the path of a .toml file.
        dataset: A built-in dataset's name, or the path of a dataset.toml. Defaults to the study's `dataset`.
        home: The workspace directory.
        data: The directory that built-in datasets are read from.
        overrides: Model, graph or study options, such as {"epochs": 5, "study.seeds": [0]}.
        device: cpu, cuda, cuda:N, or auto for a GPU if a worker has one.
        workers: The number of local worker processes to start.
        cluster: The address of a Dask scheduler to use instead of local workers.
        storage: A directory or fsspec URL that every worker can reach. Defaults to the workspace.
    """
    workspace = Workspace.at(home)
    with use_workspace_cache(workspace.home), ExitStack() as stack:
        loaded_study, dataset = load_validated_study(study, dataset, data, overrides)
        study_storage = StudyStorage(storage or str(workspace.home))

        @cache
        def get_task_runner() -> DaskTaskRunner:
            """Start the task runner on first use, so that a study whose results are all stored starts no workers."""
            return stack.enter_context(
                open_task_runner(cluster, workers or get_default_worker_count(device, loaded_study.threads))
            )

        def execute_trials(trials: list[Trial]) -> None:
            parameters = {"storage_url": study_storage.url, "device": device}
            futures = [get_task_runner().submit(run_trial_task, parameters | {"trial": trial}) for trial in trials]
            log.info("%d trials to run", len(trials))
            for number, future in enumerate(futures, 1):
                future.result()
                log.info("Finished trial %d of %d: %s", number, len(trials), trials[number - 1].key)

        def build_snapshot(graph_options: dict[str, Any]) -> Path:
            return Path(etl.build_snapshot(dataset, home, data, graph_options, force=False))

        study_context = build_study_context(
            loaded_study, dataset, data, workspace, study_storage, build_snapshot, execute_trials
        )
        return run_study(study_context, dataset)
