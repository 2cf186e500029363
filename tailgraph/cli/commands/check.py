"""`tailgraph check`: validate a dataset's source files without loading them."""

from itertools import groupby
from operator import itemgetter
from typing import Any

from graphstore.errors import InputError
from tailgraph.cli.options import DataOption, DatasetArgument, JsonOption, SetOption
from tailgraph.cli.output import print_json, print_table, print_text
lazy from flows.jobs.inputs import load_validated_manifest
lazy from graphstore.events import EventLog
lazy from graphstore.filesystem.settings import parse_assignments
lazy from graphstore.ingest.check import check_sources
lazy from graphstore.readers.diagnostics import Diagnostic
lazy from graphstore.workspace import Workspace

_MAX_PRINTED_PER_FILE = {"problems": 50, "notes": 5}


def check(
    dataset: DatasetArgument, data: DataOption = None, assignments: SetOption = None, as_json: JsonOption = False
) -> None:
    """Validate a dataset's files, and report counts, link rates and problems. Writes nothing."""
    manifest = load_validated_manifest(dataset, data, parse_assignments(assignments or ()))
    report = check_sources(manifest, EventLog(Workspace.at(), manifest.name))
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    if problems := report["problems"]:
        summary = f"{len(problems):,} problems. The first" if len(problems) > 1 else "a problem"
        raise InputError(f"'{report['dataset']}' has {summary}: {Diagnostic(**problems[0])}")


def _print_report(report: dict[str, Any]) -> None:
    link_rates = ((name, f"{rate:.1%}") for name, rate in report["link_rates"].items())
    if report["counts"]:
        print_table([report["dataset"], ""], [*report["counts"].items(), *link_rates])
    for kind in ("notes", "problems"):
        if report[kind]:
            print_text(f"\n{kind.capitalize()}:")
        for file, group in groupby(report[kind], itemgetter("file")):
            diagnostics = list(group)
            for diagnostic in diagnostics[: _MAX_PRINTED_PER_FILE[kind]]:
                print_text(f"  {Diagnostic(**diagnostic)}")
            if (omitted_count := len(diagnostics) - _MAX_PRINTED_PER_FILE[kind]) > 0:
                print_text(f"  {file}: {omitted_count:,} more, which --json lists.")
    if report["ok"]:
        print_text("\nNo problems.")
