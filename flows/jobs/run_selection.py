"""Load the run that a RUN argument refers to. For `latest`, fall back to an older run if the newest is damaged."""

import logging
from collections.abc import Callable
from pathlib import Path

from graphstore.errors import InputError
from graphstore.filesystem.format_versions import NewerFormatError
from graphstore.workspace import Workspace, get_referenced_dataset, is_latest_reference

log = logging.getLogger(__name__)


def load_usable_run[T](workspace: Workspace, run: str, load_run: Callable[[Path], T]) -> T:
    """Return the result of `load_run` for `run`. For `latest`, try the runs of `list_fallback_runs` in order.

    Each skipped run is logged. If all fail, the error of the newest is raised.
    """
    run_directory = workspace.find_run(run)
    if not is_latest_reference(run):
        return load_run(run_directory)
    first_error = None
    for directory in list_fallback_runs(workspace, get_referenced_dataset(run)):
        try:
            loaded_run = load_run(directory)
        except NewerFormatError:
            raise
        except Exception as error:  # a damaged file can fail in any way
            first_error = first_error or error
            log.warning("Skipping the run %s, which does not work: %s", directory.name, error)
        else:
            if first_error:
                log.warning("Using the older run %s instead", directory.name)
            return loaded_run
    raise InputError(f"Neither {run_directory.name} nor an older run of its dataset works. {first_error}")


def list_fallback_runs(workspace: Workspace, dataset: str | None) -> list[Path]:
    """Return the latest run of `dataset`, or of the workspace, followed by the older runs of that run's dataset."""
    if dataset:
        return [run.directory for run in workspace.list_promoted_runs(dataset)]
    directories: list[Path] = []
    for run in workspace.list_promoted_runs():
        if run.dataset:
            return list(dict.fromkeys([*directories, run.directory, *list_fallback_runs(workspace, run.dataset)]))
        directories.append(run.directory)  # too damaged to tell its dataset
    return directories
