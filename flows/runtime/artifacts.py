"""Publish a finished run's metrics as a Prefect artifact."""

import re
from pathlib import Path

from prefect import task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE

from models.metadata.results import build_result_table, describe_item_groups, read_metrics, read_plan


@task(name="publish", cache_policy=NO_CACHE)
def publish_results(run_directory: str) -> None:
    """Publish the metrics in `run_directory` as a new version of the table artifact for its dataset and model."""
    plan_record = read_plan(Path(run_directory))
    name = f"results-{plan_record['dataset']}-{plan_record['plan']['model']}"
    key = re.sub(r"[^a-z0-9]+", "-", name.lower())  # Prefect allows only lowercase letters, digits and dashes
    metrics = read_metrics(Path(run_directory))
    description = f"Results of `{run_directory}`. {describe_item_groups(metrics)}".rstrip()
    create_table_artifact(build_result_table(metrics), key=key, description=description)
