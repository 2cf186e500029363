"""`tailgraph schedule`: serve the Prefect deployments of one or more datasets."""

from typing import Annotated

from typer import Argument, Option

from tailgraph.cli.options import DataOption, JsonOption
from tailgraph.cli.output import print_json, print_text
from tailgraph.cli.signals import exit_on_sigterm
lazy from flows.deployments import get_cron_schedules, list_available_datasets, make_deployments, serve_deployments
lazy from flows.jobs.inputs import check_store
lazy from flows.runtime.server import ensure_prefect_server
lazy from graphstore.workspace import Workspace


def schedule(
    datasets: Annotated[
        list[str] | None,
        Argument(metavar="[DATASET]...", help="The datasets to serve. Default: every available built-in dataset."),
    ] = None,
    cron: Annotated[
        str | None,
        Option(
            "--cron",
            metavar="CRON",
            help="Run etl on this schedule, in UTC, as in '0 3 * * *'. Default: each manifest's `schedule`.",
        ),
    ] = None,
    keep: Annotated[
        int | None,
        Option(min=1, metavar="N", help="After each etl run, keep only this many snapshots and retrained runs."),
    ] = None,
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="The local server's port; 0 selects a free port.")
    ] = 4200,
    limit: Annotated[int, Option(min=1, metavar="N", help="The maximum number of concurrent flow runs.")] = 1,
    data: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Serve the Prefect deployments until Ctrl-C.

    Starts a Prefect server on 127.0.0.1, unless PREFECT_API_URL is set.
    """
    deployments = make_deployments(
        datasets or list_available_datasets(data, allow_download=cron is None), data, cron, keep
    )
    check_store(Workspace.at())
    names = [deployment.full_name for deployment in deployments]
    with exit_on_sigterm(), ensure_prefect_server(port, is_shared=True) as api_url:
        serve_deployments(
            deployments,
            limit,
            on_ready=lambda: _print_deployments(api_url, names, get_cron_schedules(deployments), as_json),
        )


def _print_deployments(api_url: str, names: list[str], schedules: dict[str, str], as_json: bool) -> None:
    """Print the deployments' names, their cron `schedules` by name, and a command that starts one of them."""
    if as_json:
        print_json({"api_url": api_url, "deployments": names, "schedules": schedules})
        return
    training_names = (name for name in names if name.startswith("train-hycorec/"))
    example_name = next(iter(schedules), None) or next(training_names, names[0])
    schedule_lines = "\n".join(f"{name} runs at '{cron}', in UTC." for name, cron in schedules.items())
    print_text(
        f"Serving {', '.join(names)}.\n"
        f"{schedule_lines or 'No deployment has a schedule. Pass --cron, or set `schedule` in the manifest.'}\n"
        "Ctrl-C stops serving. To start a run now, enter this in another shell:\n\n"
        f"    export PREFECT_API_URL={api_url}\n    prefect deployment run {example_name} --watch\n"
    )
