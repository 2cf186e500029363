"""`tailgraph query`: run read-only Cypher or a saved query, and print the rows as a table, CSV or JSON."""

import csv
import sys
from collections.abc import Sequence
from typing import Annotated, Any

from typer import Argument, Option

from graphstore.errors import InputError
from tailgraph.cli.options import JsonOption
from tailgraph.cli.output import print_json, print_table, print_text
from tailgraph.reports.escaping import escape_control_characters, escape_csv_cell
lazy from graphstore.explore.saved_queries import SavedQuery, list_saved_queries
lazy from graphstore.filesystem.settings import parse_assignments
lazy from graphstore.store.query import run_read_query
lazy from graphstore.workspace import Workspace

_MAX_TABLE_ROWS = 2_000  # longer results are printed as CSV, because a table's layout would take longer than the query


def query(
    cypher: Annotated[str | None, Argument(metavar="CYPHER", help="One read-only statement.")] = None,
    saved_name: Annotated[str | None, Option("--saved", metavar="NAME", help="Run a saved query instead.")] = None,
    assignments: Annotated[
        list[str] | None, Option("--param", "-p", metavar="KEY=VALUE", help="The value of $KEY. Repeatable.")
    ] = None,
    list_saved: Annotated[bool, Option("--list", help="List the saved queries.")] = False,
    print_cypher: Annotated[
        bool, Option("--print", help="Print the saved query, to paste into Neo4j Browser.")
    ] = False,
    timeout_seconds: Annotated[
        float, Option("--timeout", metavar="SECONDS", help="Stop the query after this many seconds.")
    ] = 60,
    as_csv: Annotated[
        bool,
        Option("--csv", help="Print CSV. Text that starts with =, +, -, @, a tab or a carriage return is escaped."),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Run read-only Cypher, or a saved query, on the store."""
    if as_csv and as_json:
        raise InputError("Pass --csv or --json, not both.")
    if (cypher is not None) + (saved_name is not None) + list_saved != 1:
        raise InputError("Pass exactly one of: a Cypher statement, --saved NAME, or --list to see the saved queries.")
    if print_cypher and saved_name is None:
        raise InputError("--print requires --saved NAME.")
    workspace = Workspace.at()
    parameters = _parse_parameters(assignments or (), keep_text=saved_name is not None)
    if cypher is not None:
        columns, rows = run_read_query(workspace, cypher, parameters, timeout_seconds)
    elif saved_name is not None:
        saved_query = SavedQuery.from_name(saved_name)
        if print_cypher:
            text = saved_query.format_for_browser(
                saved_query.resolve_parameters(workspace, parameters, timeout_seconds)
            )
            return print_json({"cypher": text}) if as_json else print_text(text)
        columns, rows = saved_query.run_query(workspace, parameters, timeout_seconds)
    else:
        columns = ["name", "parameters", "purpose"]
        rows = [[saved_query.name, saved_query.usage, saved_query.purpose] for saved_query in list_saved_queries()]
    if as_json:
        return print_json([dict(zip(columns, row, strict=True)) for row in rows])
    if as_csv or len(rows) > _MAX_TABLE_ROWS:
        return _print_csv([columns, *rows], escape_controls=sys.stdout.isatty() or not as_csv)
    return print_table(columns, rows)


def _parse_parameters(assignments: Sequence[str], *, keep_text: bool) -> dict[str, Any]:
    """Parse KEY=VALUE assignments, each value as JSON if possible.

    With `keep_text`, every value is a string. A saved query converts its parameters itself, so `1.50` and `null`
    can be ids, with or without quotes.
    """
    values = parse_assignments(assignments)
    raw_values = {key.strip(): text for key, _, text in (assignment.partition("=") for assignment in assignments)}
    return {
        key: raw_values[key] if keep_text and not isinstance(value, str) else value for key, value in values.items()
    }


def _print_csv(rows: list[list[Any]], *, escape_controls: bool) -> None:
    """Print `rows` as CSV with spreadsheet formulas escaped, and control characters too if `escape_controls`."""
    csv_rows = (map(escape_csv_cell, row) for row in rows)
    writer = csv.writer(sys.stdout)
    writer.writerows((map(escape_control_characters, row) for row in csv_rows) if escape_controls else csv_rows)
