"""The `pipeline` flow, which runs `etl` and then trains and evaluates any model."""

from pathlib import Path

from flows.jobs.training import TrainingJob
from flows.train import make_training_flow, run_etl


@make_training_flow("pipeline")
def pipeline(job: TrainingJob) -> Path:
    """Run `etl`."""
    return run_etl(job)
