"""`tailgraph ingest`: load a dataset's source files into the store."""

from tailgraph.cli.options import DataOption, DatasetArgument, ForceOption, JsonOption, SetOption
from tailgraph.cli.output import print_json, print_table, print_text
lazy from flows.jobs.inputs import load_validated_manifest
lazy from graphstore import steps
lazy from graphstore.filesystem.settings import parse_assignments
lazy from graphstore.workspace import Workspace


def ingest(
    dataset: DatasetArgument,
    data: DataOption = None,
    assignments: SetOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Load a dataset's files into the store."""
    manifest = load_validated_manifest(dataset, data, parse_assignments(assignments or ()))
    report = steps.ingest(Workspace.at(), manifest, force=force)
    if as_json:
        print_json(report)
        return
    if report["counts"]:
        print_table(["in the files", "count"], report["counts"].items())
    print_table(["label", "nodes"], report["nodes"].items())
    changes = ", ".join(f"{count} {kind}" for kind, count in report["changes"].items())
    print_text(f"{report['dataset']} is in {report['engine']}: {changes}.")
