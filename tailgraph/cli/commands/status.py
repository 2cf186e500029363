"""`tailgraph status`: list the contents of the workspace."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

lazy from rich.filesize import decimal

from tailgraph.cli.options import JsonOption
from tailgraph.cli.output import print_json, print_table, print_text
lazy from flows.maintenance.entries import Entry
lazy from flows.maintenance.inventory import Inventory
lazy from graphstore.workspace import Workspace

# Maps a column's header to the function that returns an entry's cell.
_CELL_FORMATTERS: dict[str, Callable[[Any], Any]] = {
    "state": lambda entry: entry.state + (", in use" if entry.in_use else ""),
    "nodes": lambda entry: entry.nodes,
    "split": lambda entry: entry.split,
    "items": lambda entry: entry.items,
    "feedback": lambda entry: entry.feedback,
    "deleted users": lambda entry: entry.deleted_users,
    "pending": lambda entry: entry.pending,
    "snapshot": lambda entry: entry.snapshot,
    "result": lambda entry: " ".join(
        f"{name.replace('recall', 'R')} {value:.3f}" for name, value in entry.metric.items()
    ),
    "written": lambda entry: f"{entry.written:%Y-%m-%d %H:%M}",
    "size": lambda entry: decimal(entry.bytes or 0),
    "directory": lambda entry: "\n".join(map(str, entry.folders)),
}


def status(as_json: JsonOption = False) -> None:
    """List the datasets, event logs, snapshots, runs, studies and caches, with their sizes."""
    inventory = Inventory.from_workspace(Workspace.at())
    if as_json:
        print_json(_serialize_inventory(inventory))
    else:
        _print_inventory(inventory)


def serialize_entry(entry: Entry) -> dict[str, Any]:
    """Return the fields of `entry` as JSON values, with paths as strings and the time in ISO 8601."""
    fields = asdict(entry)
    if "folders" in fields:
        fields["folders"] = list(map(str, fields["folders"]))
        fields["written"] = fields["written"].isoformat(timespec="seconds")
    return fields


def _serialize_inventory(inventory: Inventory) -> dict[str, Any]:
    store = asdict(inventory.store)
    report = {"workspace": str(inventory.workspace.home), "store": store, "datasets": store.pop("datasets")}
    for key in ("event_logs", "snapshots", "runs", "studies", "caches"):
        report[key] = [serialize_entry(entry) for entry in getattr(inventory, key)]
    return report | {"latest": inventory.latest_run_name}


def _print_inventory(inventory: Inventory) -> None:
    store, entries = inventory.store, inventory.list_entries()
    total_bytes = (store.bytes or 0) + sum(entry.bytes or 0 for entry in entries if entry.state != "shared")
    print_text(f"Workspace: {inventory.workspace.home} ({decimal(total_bytes)})")
    print_text(f"Store: {store.engine}, {store.place}" + (f" ({decimal(store.bytes)})" if store.bytes else ""))
    _print_entries(store.datasets, "nodes", "split", "snapshot")
    _print_entries(inventory.event_logs, "items", "feedback", "deleted users", "pending", "size")
    _print_entries(inventory.snapshots, "written", "size")
    _print_entries(inventory.runs, "result", "size")
    _print_entries(inventory.studies, "size")
    _print_entries(inventory.caches, "size", "directory")
    problems = [f"The store's datasets are not listed. {store.problem}"] if store.problem else []
    problems += [f"{entry.name}: {entry.problem}" for entry in entries if entry.problem]
    if problems:
        print_text("\n".join(["", *problems]))
    elif not entries:
        print_text("\nThe workspace is empty. Try `tailgraph demo`, or set TAILGRAPH_HOME to your workspace.")


def _print_entries(entries: Sequence[Entry], *columns: str) -> None:
    """Print a table of `entries`, which are all of one kind, with their names, states and `columns`."""
    if entries:
        columns = ("state", *columns)
        rows = ([entry.name, *(_CELL_FORMATTERS[column](entry) for column in columns)] for entry in entries)
        print_text("")
        print_table([entries[0].kind, *columns], rows)
