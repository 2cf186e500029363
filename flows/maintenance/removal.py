"""Select workspace entries for removal, describe the effects of removing them, and remove them."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from flows.maintenance.entries import DatasetEntry, DirectoryEntry, Entry, EventLogEntry, RunEntry, SnapshotEntry
from flows.maintenance.event_logs import remove_event_log, remove_unused_baselines
from flows.maintenance.inventory import Inventory
from graphstore.errors import InputError
from graphstore.filesystem.usage_locks import is_being_trained, is_locked
from graphstore.workspace import Workspace, is_latest_reference, uses_neo4j
lazy from graphstore import steps

_CACHE_REMOVAL_EFFECTS = {
    "downloads": (
        "The next ingest downloads the files again, and the next training encodes the text again. "
        "Files that you added manually are removed too."
    ),
    "trials": "Study reports are kept, but rerunning a study repeats all its training.",
}


def select_entries(inventory: Inventory, kind: str, names: Sequence[str], *, force: bool = False) -> list[Entry]:
    """Return the entries of `kind` that match `names`, which are entry names, glob patterns or directory paths.

    Raise `InputError` if a name matches nothing or a match cannot be removed. `force` allows removing a Neo4j dataset
    to which other applications have added data.
    """
    if kind == "dataset" and inventory.store.problem:
        raise InputError(inventory.store.problem)
    candidates = [entry for entry in inventory.list_entries() if entry.kind == kind]
    selected_by_name: dict[str, Entry] = {}
    for name in names:
        if kind == "run" and is_latest_reference(name):
            name = str(inventory.workspace.find_run(name))
        if not (matches := [entry for entry in candidates if _matches_name(entry, name)]):
            raise InputError(f"There is no {kind} '{name}' in this workspace. `tailgraph status` lists its contents.")
        selected_by_name |= {entry.name: entry for entry in matches}
    for entry in selected_by_name.values():
        if blocker := _find_removal_blocker(inventory.workspace, entry, force):
            raise InputError(f"Nothing was removed. {blocker}")
    return list(selected_by_name.values())


def _matches_name(entry: Entry, name: str) -> bool:
    # A dataset needs its exact name, because in a shared Neo4j a pattern could match other users' datasets.
    if not isinstance(entry, DirectoryEntry):
        return entry.name == name
    path = Path(name).expanduser()
    return entry.name == name or fnmatchcase(entry.name, name) or path.parent.resolve() / path.name in entry.folders


def _find_removal_blocker(workspace: Workspace, entry: Entry, force: bool) -> str | None:
    """Return the reason why `entry` cannot be removed, or None if it can."""
    if entry.state == "newer format":
        return entry.problem
    if isinstance(entry, DirectoryEntry):
        if entry.state == "shared":
            return f"The download cache is outside the workspace and may be shared. Delete {entry.folders[0]} manually."
        return _format_in_use_message(entry) if entry.in_use else None
    if isinstance(entry, DatasetEntry) and uses_neo4j() and not force:
        steps.check_dataset_deletion(workspace, entry.name)
    return None


def _format_in_use_message(entry: Entry) -> str:
    return f"The {entry.kind} {entry.name} is in use by another process. Wait for that process to finish, or stop it."


def describe_removal_effects(inventory: Inventory, entry: Entry, selected_entries: Sequence[Entry]) -> Iterator[str]:
    """Yield the consequences of removing `entry`, given that all `selected_entries` are removed with it."""
    remaining_runs = [run for run in inventory.runs if run not in selected_entries]
    if isinstance(entry, DatasetEntry):
        yield "Its snapshots and runs are kept. `query` and `show` need it, and a schedule would ingest it again."
        if any(event_log.name == entry.name for event_log in inventory.event_logs):
            yield (
                "Its posted changes are kept, and apply to the next dataset of this name. "
                f"`tailgraph remove events {entry.name}` deletes them."
            )
    elif isinstance(entry, EventLogEntry):
        yield "It is the only lasting copy of the posted items and feedback. The next ETL removes them from the graph."
        if entry.deleted_users != 0:
            yield "The deleted users who are still in the source files return with the next ETL."
    elif isinstance(entry, SnapshotEntry):
        if dependent_runs := [run.name for run in remaining_runs if run.snapshot == entry.name]:
            yield f"`evaluate`, `--resume` and retraining's comparison need it for {', '.join(dependent_runs)}."
    elif isinstance(entry, RunEntry):
        if entry.name == inventory.latest_run_name:
            finished_runs = (run.name for run in remaining_runs if run.state == "finished")
            yield f"It is `latest`. The newest finished run that stays is {next(finished_runs, 'none')}."
    elif entry.kind == "cache":
        yield _CACHE_REMOVAL_EFFECTS[entry.name]


def remove_entry(workspace: Workspace, entry: Entry, *, force: bool = False) -> None:
    """Remove `entry`. For a dataset or its log, first wait for any running build of it to finish."""
    if not isinstance(entry, DirectoryEntry):
        if isinstance(entry, EventLogEntry):
            remove_event_log(workspace, entry.name)
        else:
            steps.delete_dataset(workspace, entry.name, force=force)
        remove_unused_baselines(workspace, entry.name)
        return
    for directory in entry.folders:
        if is_locked(directory) or is_being_trained(directory):  # it may have been locked during the confirmation
            raise InputError(_format_in_use_message(entry))
        try:
            workspace.remove_directory(directory)
        except FileNotFoundError:
            pass  # another process has already removed it
        except OSError as error:
            raise InputError(f"{directory} cannot be removed: {error.strerror}. Check its permissions.") from None
