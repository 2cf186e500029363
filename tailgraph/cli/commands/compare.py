"""`tailgraph compare`: paired significance tests between finished runs."""

from typing import Annotated

from typer import Argument, Option

from graphstore.errors import InputError
from tailgraph.cli.options import JsonOption
from tailgraph.cli.output import print_json, print_table, print_text
lazy from graphstore.workspace import Workspace
lazy from models.metadata.results import read_metrics
lazy from models.metrics.item_groups import get_item_group
lazy from models.studies.analysis.run_comparison import build_paired_tables, estimate_runs
lazy from tailgraph.reports.tables import to_records, to_text_rows

RunsArgument = Annotated[
    list[str], Argument(metavar="RUN RUN...", help="Ids or directories of runs, `latest` or `latest:DATASET`.")
]
MetricsOption = Annotated[
    list[str] | None, Option("--metric", metavar="NAME", help="A metric to compare, such as recall@10. Repeatable.")
]


def compare(runs: RunsArgument, metrics: MetricsOption = None, as_json: JsonOption = False) -> None:
    """Compare runs with tests paired by dialogue or by user."""
    directories = list(dict.fromkeys(map(Workspace.at().find_run, runs)))
    if len(directories) < 2:
        raise InputError("Name at least two different runs.")
    run_ids = [directory.name for directory in directories]
    # Runs from different workspaces may have the same id. Those are named by their paths.
    directories_by_name = {path.name if run_ids.count(path.name) == 1 else str(path): path for path in directories}
    paired_by, estimates = estimate_runs(directories_by_name, metrics or ())
    if as_json:
        means, differences = map(to_records, build_paired_tables(estimates))
        print_json({"paired_by": paired_by, "means": means, "differences": differences})
        return
    labels = {name: f"#{number}" for number, name in enumerate(directories_by_name, 1)}
    legend_rows = ((labels[name], name, read_metrics(path)["tail"]) for name, path in directories_by_name.items())
    print_table(["", "run", "tail"], legend_rows)
    for table in build_paired_tables({labels[name]: run_estimates for name, run_estimates in estimates.items()}):
        # Recall by item group is printed separately, because one table would be too wide for a terminal.
        group_metrics = [name for name in table.metrics if get_item_group(name)]
        other_metrics = [name for name in table.metrics if name not in group_metrics]
        for metric_names in filter(None, [other_metrics, group_metrics]):
            header, *rows = to_text_rows(table, metric_names)
            print_text("")
            print_table(header, rows)
    print_text(f"\n± is the 95% interval. * is significant at 5%, paired by {paired_by}, after Holm's correction.")
