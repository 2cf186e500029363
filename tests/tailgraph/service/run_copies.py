"""Copies of a trained run, which stand in for retraining."""

import shutil

from graphstore.filesystem.run_records import format_current_time
from tests.tailgraph.cli.maintenance.cli_helpers import update_json_file


def add_latest_run(run, workspace, name, corrupt_run=lambda run_directory: None):
    """Copy `run` into `workspace` as its latest run, after applying `corrupt_run` to the copy."""
    run_directory = shutil.copytree(run, workspace.home / name)
    finished_at = format_current_time()
    update_json_file(run_directory / "plan.json", started_at=finished_at)
    update_json_file(run_directory / "run.json", finished_at=finished_at)
    corrupt_run(run_directory)
    workspace.runs_directory.mkdir(exist_ok=True)
    return run_directory.rename(workspace.runs_directory / name)
