"""`tailgraph experiment`: run a study as a Prefect flow, or list the built-in studies."""

import time
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from graphstore.errors import InputError
from tailgraph.cli.logs import hide_prefect_logs
from tailgraph.cli.options import DataOption, DeviceOption, JsonOption, SetOption
from tailgraph.cli.output import print_json, print_table, print_text
lazy from flows.deployments import paths
lazy from flows.experiment import experiment as experiment_flow
lazy from flows.jobs.inputs import check_device
lazy from flows.jobs.studies import load_validated_study
lazy from flows.runtime.dask_cluster import check_server_reachability
lazy from flows.runtime.server import ensure_prefect_server
lazy from graphstore.filesystem.settings import parse_assignments
lazy from graphstore.manifest import load_manifest
lazy from graphstore.workspace import Workspace
lazy from models.studies.storage import StudyStorage
lazy from models.studies.study import list_built_in_studies, load_study
lazy from tailgraph.reports.writer import write_report

StudyNameArgument = Annotated[
    str | None, Argument(metavar="NAME", help="A built-in study or a .toml file. Omit it to list the built-in studies.")
]
StudyDatasetOption = Annotated[
    str | None, Option("--dataset", metavar="DATASET", help="The dataset. Default: the one that the study names.")
]
WorkersOption = Annotated[
    int | None,
    Option("--workers", metavar="N", min=1, help="The number of workers. Default: one per GPU, or else per CPU core."),
]
ClusterOption = Annotated[
    str | None, Option("--cluster", metavar="ADDRESS", help="A Dask scheduler to run the trials on.")
]
StorageOption = Annotated[
    str | None,
    Option(
        "--storage",
        metavar="URL",
        help="A directory or fsspec URL that all workers can access. Default: the workspace.",
    ),
]


def experiment(
    name: StudyNameArgument = None,
    dataset: StudyDatasetOption = None,
    assignments: SetOption = None,
    workers: WorkersOption = None,
    cluster: ClusterOption = None,
    storage: StorageOption = None,
    device: DeviceOption = "auto",
    data: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run or resume a study, and write its report."""
    if name is None:
        _print_studies(as_json)
        return
    overrides = parse_assignments(assignments or ())
    _, dataset = load_validated_study(name, dataset, data, overrides)
    if cluster and workers:
        raise InputError("Pass --workers or --cluster, not both. A cluster has its own workers.")
    storage = storage and StudyStorage(storage).url
    hide_prefect_logs()
    if cluster:
        check_server_reachability(cluster)
    else:
        check_device(device)
    directories = paths(data)
    with ensure_prefect_server():
        outcome = experiment_flow(
            name, dataset, directories["home"], directories["data"], overrides, device, workers, cluster, storage
        )
    report_name = f"{time.strftime('%Y%m%d-%H%M%S')}-{Path(name).stem}-{load_manifest(dataset, data).name}"
    report_path = write_report(outcome, Workspace.at().home / "studies" / "reports" / report_name)
    claim_results = [result for section in outcome.sections for result in section.verdicts]
    if as_json:
        print_json({"report": str(report_path), "claims": [result.model_dump() for result in claim_results]})
        return
    if claim_results:
        print_table(["claim", "verdict"], ((result.claim, result.verdict) for result in claim_results))
    print_text(f"Report: {report_path}")


def _print_studies(as_json: bool) -> None:
    studies = {name: load_study(name) for name in list_built_in_studies()}
    rows = [{"name": name, "dataset": study.dataset, "title": study.title} for name, study in studies.items()]
    if as_json:
        print_json(rows)
    else:
        print_table(list(rows[0]), (list(row.values()) for row in rows))
