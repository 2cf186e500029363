"""The `train-hycorec` and `train-awing` flows, and the flow factory that they share with `pipeline`."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from prefect import Flow, flow, task
from prefect.cache_policies import NO_CACHE

from flows.etl import etl
from flows.jobs.training import TrainingJob
from flows.runtime import logs
from flows.runtime.artifacts import publish_results
from graphstore.filesystem.cache import use_workspace_cache


@task(name="train", cache_policy=NO_CACHE)
@logs.forward_logs_to_prefect()
def train_model(job: TrainingJob, snapshot_directory: Path | None) -> str:
    """Run `job` on `snapshot_directory`, which is None for a resumed run, and return the run's directory."""
    return str(job.run_training(snapshot_directory))


def make_training_flow(name: str, **fixed_fields: Any) -> Callable[[Callable[[TrainingJob], Path]], Flow[..., str]]:
    """Return a decorator that turns a function from a job to its snapshot's directory into the training flow `name`.

    The flow's parameters are the fields of `TrainingJob`, except those that `fixed_fields` sets. Its description is
    the function's docstring, followed by that of `TrainingJob`.
    """
    fields = [field for field in inspect.signature(TrainingJob).parameters.values() if field.name not in fixed_fields]
    signature = inspect.Signature(fields)

    def make_flow(get_snapshot: Callable[[TrainingJob], Path]) -> Flow[..., str]:
        def run_flow(*args: Any, **kwargs: Any) -> str:
            job = TrainingJob(**signature.bind(*args, **kwargs).arguments, **fixed_fields)
            with use_workspace_cache(job.workspace.home):
                job.validate_options()
                run_directory = train_model(job, get_snapshot(job) if job.resume is None else None)
            publish_results(run_directory)
            return run_directory

        # Prefect derives the parameter schema from the signature, annotations and docstring, and a deployment imports
        # its flow by module and name.
        vars(run_flow)["__signature__"] = signature
        run_flow.__annotations__ = {field.name: field.annotation for field in fields}
        run_flow.__doc__ = f"{get_snapshot.__doc__} {inspect.getdoc(TrainingJob)}"
        run_flow.__module__ = get_snapshot.__module__
        run_flow.__name__ = run_flow.__qualname__ = name.replace("-", "_")
        return flow(name=name)(run_flow)

    return make_flow


def run_etl(job: TrainingJob) -> Path:
    """Run `etl` for the dataset of `job` without retraining, and return the snapshot's directory."""
    assert job.dataset
    return Path(etl(job.dataset, job.home, job.data, job.graph_overrides, job.force, retrain=False))


def _find_or_build_snapshot(job: TrainingJob) -> Path:
    """Run `etl` if the snapshot is missing."""
    return job.find_snapshot() or run_etl(job)


train_hycorec = make_training_flow("train-hycorec", model="hycorec")(_find_or_build_snapshot)
train_awing = make_training_flow("train-awing", model="awing")(_find_or_build_snapshot)
