"""`tailgraph evaluate`: recompute the metrics of a finished run."""

from typing import Annotated

from typer import Option

from tailgraph.cli.options import DeviceOption, JsonOption, RunArgument, TailOption
from tailgraph.cli.results import print_results
lazy from graphstore.workspace import Workspace
lazy from models.runs.evaluate import evaluate_run


def evaluate(
    run: RunArgument,
    tail: TailOption = None,
    all_users: Annotated[
        bool, Option("--all-users", help="Evaluate every user, even if the run reports on a sample.")
    ] = False,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Evaluate a run again, and rewrite its metrics and rankings."""
    run_directory = Workspace.at().find_run(run)
    evaluate_run(run_directory, tail, device, all_users=all_users)
    print_results(run_directory, as_json)
