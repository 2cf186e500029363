"""List and remove a workspace's event logs, and resolve the dataset of a command that writes to one."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from flows.maintenance.entries import EventLogEntry, describe_read_error
from flows.maintenance.store_listing import inspect_store
from graphstore.errors import InputError
from graphstore.filesystem.dataset_references import find_manifest_path, resolve_dataset_name
from graphstore.workspace import Workspace
lazy from graphstore.events.log import EventLog, get_logs_directory
lazy from graphstore.manifest import list_built_in_manifests


def _list_logged_datasets(workspace: Workspace) -> list[str]:
    return sorted(path.stem for path in get_logs_directory(workspace).glob("*.sqlite"))


def inspect_event_logs(workspace: Workspace, sequence_by_dataset: Mapping[str, int]) -> Iterator[EventLogEntry]:
    """Yield an entry for each log. `sequence_by_dataset` tells up to which change the store contains each."""
    for dataset in _list_logged_datasets(workspace):
        entry = EventLogEntry(name=dataset)
        try:
            log = EventLog(workspace, dataset)
            entry = replace(entry, bytes=sum(path.stat().st_size for path in log.database.file_paths if path.exists()))
            pending_count = sum(log.count_changes(sequence_by_dataset.get(dataset, 0)))
            yield replace(entry, **log.count_changes()._asdict(), pending=pending_count)
        except InputError as error:
            yield replace(entry, **describe_read_error(error))


def remove_event_log(workspace: Workspace, dataset: str) -> None:
    """Delete the log of `dataset`, once no ETL is reading it."""
    with workspace.acquire_lock(f"dataset {dataset}"):
        EventLog(workspace, dataset).database.remove_files()


def remove_unused_baselines(workspace: Workspace, dataset: str) -> None:
    """Delete the values that ETL recorded of the files of `dataset`, once neither the store nor a log has it."""
    log, store = EventLog(workspace, dataset), inspect_store(workspace)
    if not (log.database.path.exists() or store.problem or any(entry.name == dataset for entry in store.datasets)):
        log.catalogue_baseline_path.unlink(missing_ok=True)
        if not workspace.list_runs(dataset):  # a run still takes ratings
            log.rating_rule_path.unlink(missing_ok=True)


def resolve_known_dataset(workspace: Workspace, dataset: str | None) -> str:
    """Return the name for the DATASET argument `dataset`, or for None that of the workspace's only dataset.

    Raise InputError for an unknown name, because no ETL would ever read its log.
    """
    if dataset and find_manifest_path(dataset):
        return resolve_dataset_name(dataset)
    name = dataset and resolve_dataset_name(dataset)
    names = {*_list_logged_datasets(workspace), *(run.dataset for run in workspace.list_runs() if run.dataset)}
    if name and (name in names or name in list_built_in_manifests()):
        return name
    names.update(entry.name for entry in inspect_store(workspace).datasets)
    if name in names or (not name and len(names) == 1):
        return name or names.pop()
    problem = f"There is no dataset '{dataset}' in this workspace" if dataset else "Name the dataset with --dataset"
    raise InputError(
        f"{problem}. Pass the path of a dataset.toml{f', or one of {", ".join(sorted(names))}' if names else ''}."
    )
