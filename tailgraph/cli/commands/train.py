"""`tailgraph train`: train and evaluate a model without Prefect."""

from pathlib import Path

from tailgraph.cli.training import make_training_command
lazy from flows.jobs.training import TrainingJob
lazy from graphstore import steps


@make_training_command
def train(job: TrainingJob) -> Path:
    """Train and evaluate a model, building the snapshot first if it is missing."""
    if job.resume is not None:
        return job.run_training(None)
    snapshot_directory = job.find_snapshot() or steps.build_dataset(job.workspace, job.get_manifest(), force=job.force)
    return job.run_training(snapshot_directory)
