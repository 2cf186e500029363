"""`tailgraph remove`: delete workspace entries after confirmation."""

import logging
import sys
from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated

from typer import Argument, Option, confirm
lazy from rich.filesize import decimal

from graphstore.errors import InputError
from tailgraph.cli.commands.status import serialize_entry
from tailgraph.cli.options import JsonOption
from tailgraph.cli.output import print_json, print_text
lazy from flows.maintenance.entries import Entry
lazy from flows.maintenance.event_logs import resolve_known_dataset
lazy from flows.maintenance.inventory import Inventory
lazy from flows.maintenance.pruning import find_outdated_entries
lazy from flows.maintenance.removal import describe_removal_effects, remove_entry, select_entries
lazy from graphstore.events.log import validate_user_id
lazy from graphstore.steps.user_deletion import delete_user
lazy from graphstore.workspace import Workspace

log = logging.getLogger(__name__)

_DEFAULT_KEEP_COUNT = 3
_STORE_RESULTS = {  # by `UserDeletion.store`
    "deleted": "Their nodes are deleted from the store.",
    "absent": "The store has no such user.",
    "pending": "Their nodes stay in the store until the next ETL: {problem}",
}


class RemovalKind(StrEnum):
    """The values of the KIND argument: an entry's kind, `user`, or `old` for all outdated runs and snapshots."""

    DATASET = "dataset"
    EVENTS = "events"
    SNAPSHOT = "snapshot"
    RUN = "run"
    STUDY = "study"
    CACHE = "cache"
    USER = "user"
    OLD = "old"


def remove(
    kind: Annotated[
        RemovalKind,
        Argument(
            metavar="KIND",
            help="dataset, events, snapshot, run, study or cache; user; or old, for old runs and snapshots.",
        ),
    ],
    names: Annotated[
        list[str] | None,
        Argument(
            metavar="NAME",
            help="Names as `status` lists them, or patterns with *. With old: dataset names, by default all. "
            "With user: user ids.",
        ),
    ] = None,
    keep: Annotated[
        int | None,
        Option(
            min=1,
            metavar="N",
            help=f"With old: the number of runs and snapshots to keep per dataset. Default: {_DEFAULT_KEEP_COUNT}.",
        ),
    ] = None,
    dataset: Annotated[
        str | None,
        Option(
            "--dataset", metavar="DATASET", help="With user: the user's dataset. Default: the workspace's only one."
        ),
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask for confirmation.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what would be removed.")] = False,
    force: Annotated[
        bool, Option("--force", help="Remove a dataset or user even if other applications have added data to it.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Remove datasets, event logs, snapshots, runs, studies, caches or users, after confirmation.

    An entry that is in use is not removed; that includes the unfinished runs of a loaded snapshot. In Neo4j, the
    removal of a dataset waits for its running build.
    """
    if kind != RemovalKind.OLD and keep is not None:
        raise InputError("--keep applies only to `tailgraph remove old`.")
    if kind == RemovalKind.USER:
        _remove_users(names or (), dataset, yes=yes, dry_run=dry_run, force=force, as_json=as_json)
        return
    if dataset is not None:
        raise InputError("--dataset applies only to `tailgraph remove user`.")
    if kind != RemovalKind.OLD and not names:
        raise InputError(f"Name the {kind} to remove. `tailgraph status` lists the names.")
    inventory = Inventory.from_workspace(Workspace.at())
    # `remove_entry` checks a dataset for other clients' data again, which suffices if nothing precedes it.
    skips_check = force or (yes and not dry_run and len(names or ()) == 1)
    entries: Sequence[Entry] = (
        find_outdated_entries(inventory, keep or _DEFAULT_KEEP_COUNT, names or ())
        if kind == RemovalKind.OLD
        else select_entries(inventory, kind, names or (), force=skips_check)
    )
    entries_with_warnings = [(entry, list(describe_removal_effects(inventory, entry, entries))) for entry in entries]
    for entry, warnings in entries_with_warnings:
        size = f"in {inventory.store.place}" if entry.bytes is None else decimal(entry.bytes)
        description = "\n  ".join([f"{entry.kind} {entry.name} ({entry.state}, {size})", *warnings])
        (log.info if as_json else print_text)(description)
    if should_remove := bool(entries) and not dry_run and (yes or _ask_for_confirmation()):
        for entry in entries:
            remove_entry(inventory.workspace, entry, force=force)
    if as_json:
        records = [
            {"kind": entry.kind, **serialize_entry(entry), "warnings": warnings}
            for entry, warnings in entries_with_warnings
        ]
        print_json({"removed": should_remove, "entries": records})
    elif should_remove:
        print_text("Removed.")
    else:
        print_text("Nothing was removed." if entries else "There is nothing to remove.")


def _remove_users(
    user_ids: Sequence[str], dataset: str | None, *, yes: bool, dry_run: bool, force: bool, as_json: bool
) -> None:
    if not (user_ids := list(map(validate_user_id, user_ids))):
        raise InputError("Name the user to remove by their id.")
    workspace = Workspace.at()
    dataset, print_line = resolve_known_dataset(workspace, dataset), log.info if as_json else print_text
    print_line(
        f"user {', '.join(user_ids)} of {dataset}\n"
        "  Their posted feedback is erased, and every later ETL skips their rows in the source files.\n"
        "  Existing snapshots and runs keep their data until you remove those."
    )
    should_remove = not dry_run and (yes or _ask_for_confirmation())
    deletions = [delete_user(workspace, dataset, user_id, force=force) for user_id in user_ids if should_remove]
    if as_json:
        print_json({"removed": should_remove, "users": [deletion._asdict() for deletion in deletions]})
    elif not should_remove:
        print_text("Nothing was removed.")
    for deletion in () if as_json else deletions:
        store_result = _STORE_RESULTS[deletion.store].format(problem=deletion.problem)
        print_text(f"Removed {deletion.user_id}, with {deletion.erased_events:,} posted events. {store_result}")


def _ask_for_confirmation() -> bool:
    if not sys.stdin.isatty():
        raise InputError("Nothing was removed: confirmation needs a terminal. Pass --yes or --dry-run.")
    return confirm("Remove permanently?", err=True)
