"""`tailgraph serve`: start the HTTP API and the web page for a run."""

from typing import Annotated

from typer import Option

from tailgraph.cli.options import JsonOption, RunArgument
from tailgraph.cli.output import print_json, print_text
from tailgraph.cli.signals import exit_on_sigterm
lazy from graphstore.workspace import Workspace
lazy from tailgraph.service.binding import bind_socket, get_socket_url
lazy from tailgraph.service.served_datasets import pin_latest_run, record_served_dataset
lazy from tailgraph.service.server import ServedRun, Service


def serve(
    run: RunArgument,
    port: Annotated[
        int, Option("--port", min=0, max=65535, metavar="N", help="The port; 0 selects a free port.")
    ] = 8000,
    host: Annotated[
        str,
        Option("--host", metavar="ADDRESS", help="The address to bind. A non-loopback one requires TAILGRAPH_TOKEN."),
    ] = "127.0.0.1",
    worker_count: Annotated[
        int, Option("--workers", min=1, max=256, metavar="N", help="The number of processes. Each loads the run.")
    ] = 1,
    hide_counts: Annotated[
        bool, Option("--hide-counts", help="Keep sales and mention counts out of all reasons and replies.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Serve a run over HTTP, with a web page. `latest` follows the newest run of one dataset."""
    workspace = Workspace.at()
    workspace.find_run(run)  # reports an unknown run before `Service` imports torch
    listener, access = bind_socket(host, port)

    def report_ready(served_run: ServedRun) -> None:
        record_served_dataset(workspace, port, served_run.dataset)
        url = get_socket_url(listener)
        if as_json:
            print_json({"url": url, "run": str(served_run.directory)})
        else:
            print_text(f"Serving {served_run.directory.name} at {url}. Ctrl-C stops it.")

    # Uvicorn intercepts SIGTERM, finishes the requests in progress, and then calls this handler.
    with listener, exit_on_sigterm():
        service = Service(workspace, listener, access, hide_counts)
        service.serve_run(pin_latest_run(workspace, run, port), worker_count, report_ready)
