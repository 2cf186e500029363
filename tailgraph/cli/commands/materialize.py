"""`tailgraph materialize`: derive hyperedges and popularity nodes from an ingested dataset."""

from tailgraph.cli.options import DataOption, DatasetArgument, ForceOption, JsonOption, SetOption
from tailgraph.cli.output import print_json, print_table, print_text
lazy from flows.jobs.inputs import load_validated_manifest
lazy from graphstore import steps
lazy from graphstore.filesystem.settings import parse_assignments
lazy from graphstore.workspace import Workspace


def materialize(
    dataset: DatasetArgument,
    data: DataOption = None,
    assignments: SetOption = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Build a dataset's hyperedges and popularity nodes in the store."""
    manifest = load_validated_manifest(dataset, data, parse_assignments(assignments or ()))
    report = steps.materialize_dataset(Workspace.at(), manifest, force=force)
    if as_json:
        print_json(report)
        return
    print_table(["label", "nodes"], report["nodes"].items())
    print_text(f"{report['dataset']} is materialized in {report['engine']}.")
