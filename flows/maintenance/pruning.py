"""Select and remove the runs and snapshots that exceed a retention count."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator

from flows.maintenance.entries import DirectoryEntry, RunEntry, SnapshotEntry
from flows.maintenance.inventory import Inventory
from flows.maintenance.removal import remove_entry
from graphstore.errors import InputError
from graphstore.workspace import Workspace

log = logging.getLogger(__name__)


def find_outdated_entries(
    inventory: Inventory, keep_count: int, datasets: Collection[str] = (), *, only_retrained: bool = False
) -> list[DirectoryEntry]:
    """Return all but the newest `keep_count` runs per dataset and model, and `keep_count` snapshots per dataset.

    A non-empty `datasets` restricts the result to those datasets, and `only_retrained` excludes manually trained runs.
    Never returned: entries that are in use or unreadable, `latest`, candidates, current snapshots, and the snapshots
    of the remaining runs.
    """
    known_datasets = {run.dataset for run in inventory.runs} | {snapshot.dataset for snapshot in inventory.snapshots}
    if unknown_datasets := set(datasets) - known_datasets:
        raise InputError(
            f"No run or snapshot belongs to the dataset '{min(unknown_datasets)}'. `tailgraph status` lists them."
        )

    def is_removable(entry: RunEntry | SnapshotEntry) -> bool:
        return (not datasets or entry.dataset in datasets) and not (entry.in_use or entry.problem)

    outdated_runs = [
        run
        for run in _iter_excess_runs(inventory.runs, keep_count)
        if is_removable(run) and (run.retrained or not only_retrained)
    ]
    referenced_snapshots = {run.snapshot for run in inventory.runs if run not in outdated_runs}
    outdated_snapshots = [
        snapshot
        for snapshot in _iter_excess_snapshots(inventory.snapshots, keep_count)
        if is_removable(snapshot) and snapshot.name not in referenced_snapshots
    ]
    return [*outdated_runs, *outdated_snapshots]


def _iter_excess_runs(runs: list[RunEntry], keep_count: int) -> Iterator[RunEntry]:
    # Finished runs are counted separately, so that failed or rejected runs cannot evict retraining's incumbent.
    count_by_group: Counter[tuple[str | None, str | None, bool]] = Counter()
    for run in runs:
        group = run.dataset, run.model, run.state in ("latest", "finished")
        count_by_group[group] += 1
        if count_by_group[group] > keep_count and run.state not in ("latest", "candidate"):
            yield run


def _iter_excess_snapshots(snapshots: list[SnapshotEntry], keep_count: int) -> Iterator[SnapshotEntry]:
    count_by_dataset: Counter[str | None] = Counter()
    for snapshot in snapshots:
        count_by_dataset[snapshot.dataset] += not snapshot.problem
        if count_by_dataset[snapshot.dataset] > keep_count and snapshot.state != "current":
            yield snapshot


def prune_dataset_artifacts(workspace: Workspace, dataset: str, keep_count: int) -> None:
    """Remove the outdated snapshots and retrained runs of `dataset`.

    Manually trained runs are kept, because a scheduled flow cannot ask for confirmation.
    """
    for entry in find_outdated_entries(Inventory.from_workspace(workspace), keep_count, [dataset], only_retrained=True):
        remove_entry(workspace, entry)
        log.info("Removed the old %s %s", entry.kind, entry.name)
