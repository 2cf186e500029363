"""`tailgraph export`: write a dataset's stored graph as a snapshot."""

from typing import Annotated

from typer import Option

from tailgraph.cli.options import DataOption, DatasetArgument, ForceOption, JsonOption, SetOption
from tailgraph.cli.output import print_json, print_text
lazy from flows.jobs.inputs import load_validated_manifest
lazy from graphstore import steps
lazy from graphstore.filesystem.settings import parse_assignments
lazy from graphstore.workspace import Workspace


def export(
    dataset: DatasetArgument,
    data: DataOption = None,
    assignments: SetOption = None,
    as_stored: Annotated[
        bool, Option("--as-stored", help="Export even if the files have changed since the last ingest.")
    ] = False,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Write a dataset's graph as a snapshot, and print its directory."""
    manifest = load_validated_manifest(dataset, data, parse_assignments(assignments or ()))
    snapshot_directory = steps.export(Workspace.at(), manifest, as_stored=as_stored, force=force)
    if as_json:
        print_json({"snapshot": str(snapshot_directory)})
    else:
        print_text(str(snapshot_directory))
