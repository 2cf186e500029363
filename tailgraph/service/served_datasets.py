"""Remember the dataset that each port served, so that a restart of `serve latest` does not give clients another one."""

import logging
from contextlib import suppress
from pathlib import Path

from graphstore.errors import InputError
from graphstore.filesystem.atomic import write_atomically
from graphstore.filesystem.dataset_references import NAME_PREFIX
from graphstore.workspace import Workspace

log = logging.getLogger(__name__)

_DEMO_DATASET = "sample"  # is never remembered, because a user's own dataset is meant to replace it


def pin_latest_run(workspace: Workspace, run: str, port: int) -> str:
    """Return `run`, with `latest` restricted to the dataset that `port` last served if another has a newer run."""
    if run != "latest" or not (runs := workspace.list_promoted_runs()):
        return run
    newest_dataset, previous_dataset = runs[0].dataset, _read_served_dataset(workspace, port)
    if previous_dataset not in (None, _DEMO_DATASET, newest_dataset) and workspace.find_latest_run(previous_dataset):
        log.warning(
            "Serving the dataset %s, as port %d did before. The newest run is %s; pass latest:%s to switch datasets.",
            previous_dataset,
            port,
            runs[0].directory.name,
            newest_dataset or "DATASET",
        )
        return f"latest:{NAME_PREFIX}{previous_dataset}"
    if newest_dataset and (other_datasets := {run.dataset for run in runs if run.dataset} - {newest_dataset}):
        log.info(
            "Serving the dataset %s, which has the newest run. Pass latest:DATASET to serve one of: %s.",
            newest_dataset,
            ", ".join(sorted(other_datasets)),
        )
    return run


def record_served_dataset(workspace: Workspace, port: int, dataset: str) -> None:
    """Record that `port` serves `dataset`. Port 0 has no returning clients, and a read-only workspace is skipped."""
    if port and dataset != _read_served_dataset(workspace, port):
        with suppress(OSError, InputError):
            record_path = _get_record_path(workspace, port)
            record_path.parent.mkdir(exist_ok=True)
            with write_atomically(record_path) as temporary_path:
                temporary_path.write_text(dataset, encoding="utf-8")


def _read_served_dataset(workspace: Workspace, port: int) -> str | None:
    with suppress(OSError, UnicodeError):
        return _get_record_path(workspace, port).read_text(encoding="utf-8") or None
    return None


def _get_record_path(workspace: Workspace, port: int) -> Path:
    return workspace.home / "served" / str(port)
