"""`tailgraph run`: the full pipeline, from source files to an evaluated run."""

from importlib import import_module
from pathlib import Path

from tailgraph.cli.logs import hide_prefect_logs
from tailgraph.cli.training import make_training_command
lazy from flows.deployments import paths
lazy from flows.jobs.inputs import check_store
lazy from flows.jobs.training import TrainingJob
lazy from flows.pipeline import pipeline
lazy from flows.runtime.server import ensure_prefect_server


@make_training_command
def run(job: TrainingJob) -> Path:
    """Ingest, materialize, export, train and evaluate, as one Prefect flow."""
    return run_pipeline(job)


def run_pipeline(job: TrainingJob) -> Path:
    """Run the `pipeline` flow with the parameters of `job`, and return the run directory."""
    if job.resume is None:
        check_store(job.workspace)  # first, because importing and starting Prefect takes seconds
    hide_prefect_logs()
    parameters = vars(job) | paths(job.data)
    with ensure_prefect_server(while_starting=lambda: import_module("models.train")):  # torch takes as long to import
        return Path(str(pipeline(**parameters)))
