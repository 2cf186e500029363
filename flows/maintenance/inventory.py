"""List the contents of a workspace without creating any. An unreadable entry is listed with its error."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from flows.jobs.retraining import get_promotion_status, is_retrained
from flows.maintenance.entries import (
    CacheEntry,
    Entry,
    EventLogEntry,
    RunEntry,
    SnapshotEntry,
    StudyEntry,
    describe_read_error,
)
from flows.maintenance.event_logs import inspect_event_logs
from flows.maintenance.store_listing import StoreListing, inspect_store
from graphstore.errors import InputError
from graphstore.filesystem.cache import get_cache_directory, use_workspace_cache
from graphstore.filesystem.format_versions import read_snapshot_header
from graphstore.filesystem.run_records import RunRecord
from graphstore.filesystem.usage_locks import is_being_trained, is_locked
from graphstore.snapshot import archive
from graphstore.workspace import Workspace
from models.metadata.results import get_primary_metric, read_metrics, read_plan

_READ_ERRORS = (InputError, OSError, ValueError, KeyError, TypeError)


@dataclass(frozen=True)
class Inventory:
    """All entries of a workspace. Snapshots, runs and studies are sorted newest first."""

    workspace: Workspace
    store: StoreListing
    event_logs: list[EventLogEntry]
    snapshots: list[SnapshotEntry]
    runs: list[RunEntry]
    studies: list[StudyEntry]
    caches: list[CacheEntry]
    latest_run_name: str | None

    @classmethod
    def from_workspace(cls, workspace: Workspace) -> Self:
        """Inspect the store and the directories of `workspace`."""
        store = inspect_store(workspace)
        current_snapshots = {dataset.snapshot for dataset in store.datasets}
        try:
            event_logs = list(
                inspect_event_logs(workspace, {entry.name: entry.event_sequence for entry in store.datasets})
            )
            latest_run = workspace.find_latest_run()
            snapshots = [
                _inspect_snapshot(directory, directory.name in current_snapshots)
                for directory in _list_directories(workspace.snapshots_directory)
            ]
            locked_snapshots = {snapshot.name for snapshot in snapshots if snapshot.in_use}
            runs = [_inspect_run(run, run.directory == latest_run, locked_snapshots) for run in workspace.list_runs()]
            studies = [
                _inspect_study(directory) for directory in _list_directories(workspace.studies_directory / "reports")
            ]
            caches = list(_inspect_caches(workspace, may_be_training=bool(locked_snapshots)))
        except OSError as error:
            raise InputError(f"{error.filename}: {error.strerror}. Check TAILGRAPH_HOME, or try again.") from None
        return cls(
            workspace, store, event_logs, snapshots, runs, studies, caches, latest_run.name if latest_run else None
        )

    def list_entries(self) -> list[Entry]:
        """Return the entries of all kinds in one list."""
        return [*self.store.datasets, *self.event_logs, *self.snapshots, *self.runs, *self.studies, *self.caches]


def _list_directories(parent: Path) -> list[Path]:
    """Return the non-hidden subdirectories of `parent`, newest first."""
    directories = filter(Path.is_dir, parent.glob("[!.]*"))
    return sorted(directories, key=lambda directory: (_get_modification_time(directory), directory), reverse=True)


def _get_modification_time(directory: Path) -> datetime:
    # A metadata file's time is preferred, because re-evaluating a run changes its directory's time but not theirs.
    metadata_paths = (directory / name for name in ("run.json", "plan.json", "snapshot.json"))
    return datetime.fromtimestamp(next(filter(os.path.exists, metadata_paths), directory).stat().st_mtime).astimezone()


def _compute_size(directory: Path) -> int:
    """Return the size in bytes of all files under `directory`, or 0 if it is a symlink."""
    size = 0
    for parent, _, file_names in () if directory.is_symlink() else os.walk(directory):
        for file_name in file_names:
            with suppress(OSError):  # a file can disappear during the walk, as when a checkpoint is replaced
                status = Path(parent, file_name).lstat()
                size += status.st_size // (status.st_nlink or 1)  # runs share their text encoder by hard links
    return size


def _measure_directories(*directories: Path) -> dict[str, Any]:
    """Return the `folders`, `bytes` and `written` fields of the entry that consists of `directories`."""
    return {
        "folders": directories,
        "bytes": sum(map(_compute_size, directories)),
        "written": max(map(_get_modification_time, directories)),
    }


def _inspect_snapshot(directory: Path, is_current: bool) -> SnapshotEntry:
    entry = SnapshotEntry(name=directory.name, in_use=is_locked(directory), **_measure_directories(directory))
    try:
        entry = replace(entry, dataset=read_snapshot_header(directory)["dataset"])
        archive.check_archives(directory, "graph", "dialogues", "interactions")
    except _READ_ERRORS as error:
        return replace(entry, **describe_read_error(error))
    return replace(entry, state="current") if is_current else entry


def _inspect_run(run: RunRecord, is_latest: bool, locked_snapshots: set[str]) -> RunEntry:
    directory = run.directory
    in_use = is_locked(directory) or is_being_trained(directory)
    entry = RunEntry(name=directory.name, in_use=in_use, **_measure_directories(directory))
    if run.timestamp:
        entry = replace(entry, written=datetime.fromtimestamp(run.timestamp).astimezone())
    try:
        plan_record = read_plan(directory)
        entry = replace(
            entry,
            dataset=plan_record["dataset"],
            model=plan_record["plan"]["model"],
            snapshot=Path(plan_record["snapshot"]).name,
            retrained=is_retrained(directory),
            state="latest" if is_latest else get_promotion_status(directory),
        )
        # A candidate's comparison and earlier releases lock only the snapshot.
        if entry.state in ("unfinished", "candidate") and entry.snapshot in locked_snapshots:
            entry = replace(entry, in_use=True)
        if (directory / "run.json").exists():
            entry = replace(entry, metric=get_primary_metric(read_metrics(directory)))
            archive.check_archives(directory, "graph", "histories", "interactions", "weights")
    except _READ_ERRORS as error:
        return replace(entry, **describe_read_error(error))
    return entry


def _inspect_study(directory: Path) -> StudyEntry:
    state = "finished" if (directory / "report.html").exists() else "unfinished"
    return StudyEntry(name=directory.name, state=state, **_measure_directories(directory))


def _inspect_caches(workspace: Workspace, *, may_be_training: bool) -> Iterable[CacheEntry]:
    with use_workspace_cache(workspace.home):
        download_directory = get_cache_directory()
    if download_directory.is_dir():
        state = "ready" if download_directory.parent == workspace.home else "shared"
        in_use = any(map(is_locked, _iter_download_locks(workspace, download_directory)))
        yield CacheEntry(name="downloads", state=state, in_use=in_use, **_measure_directories(download_directory))
    if trial_directories := [
        directory for name in ("trials", "runs") if (directory := workspace.studies_directory / name).is_dir()
    ]:
        yield CacheEntry(name="trials", in_use=may_be_training, **_measure_directories(*trial_directories))


def _iter_download_locks(workspace: Workspace, download_directory: Path) -> Iterator[Path]:
    """Yield the lock files of ingests, which read the download cache, and of downloads, which write to it."""
    yield from workspace.home.glob("dataset-*.lock")
    yield from download_directory.glob("*/*/.lock")
