"""The workspace: the directory that contains the embedded store, the snapshots and the runs."""

import logging
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import BaseFileLock, FileLock, Timeout

from graphstore.errors import InputError
from graphstore.filesystem.arguments import StrPath, convert_path
from graphstore.filesystem.atomic import move_atomically, write_atomically
from graphstore.filesystem.cache import DEFAULT_WORKSPACE_NAME
from graphstore.filesystem.disk_space import translate_disk_errors
from graphstore.filesystem.format_versions import read_snapshot_header
from graphstore.filesystem.hashing import hash_text
from graphstore.filesystem.run_records import RunRecord, read_run_records
lazy from graphstore.filesystem.dataset_references import resolve_dataset_name  # imports Pydantic

log = logging.getLogger(__name__)

_PARTIAL_PREFIX = ".partial-"


def uses_neo4j() -> bool:
    """Return whether NEO4J_URI selects Neo4j instead of the embedded store."""
    return bool(os.environ.get("NEO4J_URI"))


def is_latest_reference(run: str) -> bool:
    """Return whether the RUN argument `run` is `latest` or `latest:DATASET`."""
    return run.partition(":")[0] == "latest"


def get_referenced_dataset(run: str) -> str | None:
    """Return the dataset's name for `latest:DATASET`, in which DATASET may be a path, and None for `latest`."""
    _, separator, dataset = run.partition(":")
    if separator and not dataset:
        raise InputError("`latest:` lacks a dataset. Pass `latest`, or `latest:DATASET` with a name or directory.")
    return resolve_dataset_name(dataset) if dataset else None


def _remove_partial_children(directory: Path) -> None:
    for partial_directory in directory.glob(f"{_PARTIAL_PREFIX}*"):
        shutil.rmtree(partial_directory, ignore_errors=True)  # an undeletable partial directory blocks nothing


@dataclass(frozen=True)
class Workspace:
    """The paths, locks and snapshot index under the directory `home`."""

    home: Path

    @classmethod
    def at(cls, home: StrPath | None = None) -> Self:
        """Return the workspace in `home`, which defaults to TAILGRAPH_HOME and then to `.tailgraph`."""
        return cls(convert_path(home or os.environ.get("TAILGRAPH_HOME") or DEFAULT_WORKSPACE_NAME, "home").resolve())

    @property
    def store_path(self) -> Path:
        """The file of the embedded store."""
        return self.home / "graph.lbug"

    @property
    def snapshots_directory(self) -> Path:
        """The parent of the snapshot directories."""
        return self.home / "snapshots"

    @property
    def runs_directory(self) -> Path:
        """The parent of the run directories."""
        return self.home / "runs"

    @property
    def studies_directory(self) -> Path:
        """The parent of the study directories."""
        return self.home / "studies"

    def get_table_cache_directory(self, dataset: str) -> Path:
        """Return the directory of the cached tables that make an ETL of `dataset` incremental."""
        return self.home / "tables" / dataset

    def remove_table_cache(self, dataset: str) -> None:
        """Delete the cached tables of `dataset`, if there are any."""
        with suppress(FileNotFoundError):
            shutil.rmtree(self.get_table_cache_directory(dataset))

    def get_lock_path(self, name: str) -> Path:
        """Return the path of the lock file for the lock `name`."""
        return self.home / f"{name.replace(' ', '-')}.lock"

    @contextmanager
    def acquire_lock(self, name: str, timeout_seconds: float | None = None) -> Iterator[None]:
        """Hold the inter-process lock `name`. Wait up to `timeout_seconds` for it, or indefinitely if that is None."""
        lock = FileLock(self.get_lock_path(name))
        with translate_disk_errors(self.home):
            self._wait_for_lock(lock, name, timeout_seconds)
            try:
                yield
            finally:
                lock.release()

    def _wait_for_lock(self, lock: BaseFileLock, name: str, timeout_seconds: float | None) -> None:
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=0)
        except Timeout:
            log.info("Waiting for another process to release the %s lock", name)
            try:
                lock.acquire(timeout=timeout_seconds)
            except Timeout:
                raise InputError(
                    f"Another process still holds the {name} lock after {timeout_seconds:g} s. "
                    "Retry when it has finished."
                ) from None
        except OSError as error:
            raise InputError(f"{self.home}: {error.strerror}. Set TAILGRAPH_HOME to a writable directory.") from None

    @contextmanager
    def create_staging_directory(self) -> Iterator[Path]:
        """Yield a temporary directory in which to write output before `move_atomically` publishes it.

        The snapshots lock is held until the block ends.
        """
        with self.acquire_lock("snapshots"), translate_disk_errors(self.snapshots_directory):
            self.snapshots_directory.mkdir(exist_ok=True)
            _remove_partial_children(self.snapshots_directory)
            with tempfile.TemporaryDirectory(dir=self.snapshots_directory, prefix=_PARTIAL_PREFIX) as directory:
                yield Path(directory)

    def remove_partial_directories(self) -> None:
        """Remove the staging directories of killed processes."""
        if any(self.snapshots_directory.glob(f"{_PARTIAL_PREFIX}*")):
            with self.create_staging_directory():  # removes them under the lock
                pass

    def remove_directory(self, directory: Path) -> None:
        """Hide `directory` with an atomic rename, then delete it and its entries in the snapshot index.

        For a symlink, only the link is deleted.
        """
        with self.acquire_lock("snapshots"):
            if directory.is_symlink():
                directory.unlink()
            else:
                _remove_partial_children(directory.parent)
                # Fails for a read-only directory, which could be renamed but not emptied.
                tempfile.TemporaryFile(dir=directory).close()
                shutil.rmtree(directory.rename(directory.with_name(_PARTIAL_PREFIX + secrets.token_hex(4))))
            for entry_path in self._index_directory.glob("*") if directory.parent == self.snapshots_directory else ():
                if entry_path.read_bytes() == directory.name.encode():
                    entry_path.unlink()

    def find_snapshot(self, dataset: str, sources: str, options: str) -> Path | None:
        """Return the result of `lookup_snapshot`, but raise InputError if its header is unreadable or too new."""
        if snapshot_directory := self.lookup_snapshot(dataset, sources, options):
            read_snapshot_header(snapshot_directory)
        return snapshot_directory

    def lookup_snapshot(self, dataset: str, sources: str, options: str) -> Path | None:
        """Return the snapshot directory that is registered for the serialized `sources` and `options`, if it exists."""
        entry_path = self._get_index_entry_path(dataset, sources, options)
        name = entry_path.read_text(encoding="utf-8") if entry_path.is_file() else ""
        return self.snapshots_directory / name if name and (self.snapshots_directory / name).is_dir() else None

    def register_snapshot(self, dataset: str, sources: str, options: str, snapshot_directory: Path) -> None:
        """Record in the index that `sources` and `options` produced `snapshot_directory`."""
        entry_path = self._get_index_entry_path(dataset, sources, options)
        entry_path.parent.mkdir(parents=True, exist_ok=True)
        with self.create_staging_directory() as staging_directory:
            (staging_directory / entry_path.name).write_text(snapshot_directory.name, encoding="utf-8")
            move_atomically(staging_directory / entry_path.name, entry_path)

    @property
    def _index_directory(self) -> Path:
        return self.home / "index"

    def _get_index_entry_path(self, dataset: str, sources: str, options: str) -> Path:
        return self._index_directory / f"{dataset}-{hash_text(sources + options, 32)}"

    def find_dataset_directory(self, dataset: str) -> Path | None:
        """Return the directory for which the name `dataset` was last reserved or ingested. It may no longer exist."""
        entry_path = self._get_name_entry_path(dataset)
        return Path(os.fsdecode(entry_path.read_bytes())) if entry_path.is_file() else None

    def register_dataset_directory(self, dataset: str, directory: Path) -> None:
        """Record that the name `dataset` belongs to the absolute path `directory`."""
        if self.find_dataset_directory(dataset) != directory:
            entry_path = self._get_name_entry_path(dataset)
            entry_path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(entry_path) as temporary_path:
                temporary_path.write_bytes(os.fsencode(directory))

    def _get_name_entry_path(self, dataset: str) -> Path:
        return self.home / "names" / dataset.lower()  # names that differ in case collide on some file systems

    def list_runs(self, dataset: str | None = None) -> list[RunRecord]:
        """Return the records of all runs, or of those of the dataset named `dataset`, newest first."""
        return [run for run in read_run_records(self.runs_directory) if dataset in (None, run.dataset)]

    def list_promoted_runs(self, dataset: str | None = None) -> list[RunRecord]:
        """Return the runs that `latest`, or `latest:DATASET` for the name `dataset`, can refer to, newest first.

        Retraining does not take `latest` from another dataset. Its accepted run then counts only for its own dataset.
        """
        return [
            run
            for run in self.list_runs(dataset)
            if run.is_finished and (not run.is_candidate or (run.is_accepted and dataset is not None))
        ]

    def find_latest_run(self, dataset: str | None = None) -> Path | None:
        """Return the directory of the first run of `list_promoted_runs`."""
        return next((run.directory for run in self.list_promoted_runs(dataset)), None)

    def find_run(self, run: StrPath) -> Path:
        """Return the directory of `run`, which is a run id, a path, `latest` or `latest:DATASET`."""
        run = run if isinstance(run, str) else str(convert_path(run, "run"))
        if is_latest_reference(run):
            dataset = get_referenced_dataset(run)
            if latest_directory := self.find_latest_run(dataset):
                return latest_directory
            datasets = ", ".join(sorted({run.dataset for run in self.list_promoted_runs() if run.dataset}))
            raise InputError(
                f"{self.runs_directory} contains no finished run{f" of the dataset '{dataset}'" if dataset else ''}. "
                f"Create one with `tailgraph train`{f', or name one of {datasets}' if datasets else ''}."
            )
        for directory in (self.runs_directory / run, Path(run).expanduser()):
            if directory.is_dir():
                return directory.resolve()
        raise InputError(
            f"No run '{run}' in {self.runs_directory}. Pass a run id, a run directory, `latest` or `latest:DATASET`."
        )
