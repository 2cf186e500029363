"""Automatic retraining on a new snapshot, and promotion of the resulting run to `latest`.

A retrained run starts as a candidate, which a marker file excludes from `latest`. It is compared with the incumbent:
the dataset's newest finished run that was trained manually or accepted. The decision is stored in promotion.json.
"""

import json
import logging
from pathlib import Path
from typing import Any, Literal

from graphstore.filesystem.format_versions import read_snapshot_header
from graphstore.filesystem.run_records import CANDIDATE_MARKER, PROMOTION_FILE_NAME, format_current_time
from graphstore.workspace import Workspace
from models.metadata.plan import Plan, get_default_model, make_plan
from models.metadata.results import read_plan, write_json
lazy import models.train  # imports torch
lazy from models.runs.promotion import evaluate_candidate

log = logging.getLogger(__name__)


def retrain_model(workspace: Workspace, snapshot_directory: Path, device: str = "auto") -> Path | None:
    """Train a candidate on `snapshot_directory`, decide its promotion, and return its run directory.

    The candidate uses the incumbent's plan, or the default plan without an incumbent. It starts from the incumbent's
    weights, unless the last attempt was rejected. An interrupted attempt on the same snapshot is resumed. Return None
    if the incumbent or the last, decided attempt already used this snapshot.
    """
    header = read_snapshot_header(snapshot_directory)
    dataset = header["dataset"]
    with workspace.acquire_lock(f"retraining of {dataset}"):
        incumbent, attempt = _find_incumbent(workspace, dataset), _find_last_attempt(workspace, dataset)
        origin = None if attempt and get_promotion_status(attempt) == "not promoted" else incumbent
        if attempt and not _uses_snapshot(attempt, snapshot_directory):
            attempt = None
        if (incumbent and _uses_snapshot(incumbent, snapshot_directory)) or (attempt and _is_decided(attempt)):
            return None
        if attempt:
            run_directory = models.train.resume_run(attempt, device)
        else:
            default_model = get_default_model(header["nodes"]["Dialogue"] > 0)
            plan = Plan.from_json(read_plan(incumbent)["plan"]) if incumbent else make_plan(default_model)
            run_directory = models.train.train_run(
                snapshot_directory, workspace.runs_directory, plan, device, CANDIDATE_MARKER, origin
            )
        _decide_promotion(workspace, dataset, run_directory, device)
        return run_directory


def _decide_promotion(workspace: Workspace, dataset: str, run_directory: Path, device: str) -> None:
    decision = evaluate_candidate(incumbent := _find_incumbent(workspace, dataset), run_directory, device)
    # A manually trained run that finishes during the comparison becomes the new incumbent.
    while incumbent != (incumbent := _find_incumbent(workspace, dataset)):
        decision = evaluate_candidate(incumbent, run_directory, device)
    becomes_latest = decision["accepted"] and all(run.dataset == dataset for run in workspace.list_promoted_runs()[:1])
    if decision["accepted"] and not becomes_latest:
        decision["reason"] += f" It is `latest:{dataset}`, but `latest` is a run of another dataset."
    decision |= {"latest": becomes_latest, "decided_at": format_current_time()}
    write_json(run_directory / PROMOTION_FILE_NAME, decision)
    if becomes_latest:
        (run_directory / CANDIDATE_MARKER).unlink()
    log.log(
        logging.INFO if becomes_latest else logging.WARNING,
        "%s is %s. %s",
        run_directory.name,
        "now `latest`" if becomes_latest else "kept, but is not `latest`",
        decision["reason"],
    )


def get_promotion_status(run_directory: Path) -> Literal["unfinished", "candidate", "not promoted", "finished"]:
    """Return a run's status. "finished" is a manually trained run that has completed, or an accepted candidate."""
    if not (run_directory / CANDIDATE_MARKER).exists():
        return "finished" if (run_directory / "run.json").exists() else "unfinished"
    if not _is_decided(run_directory):
        return "candidate"
    return "finished" if _read_decision(run_directory)["accepted"] else "not promoted"


def is_retrained(run_directory: Path) -> bool:
    """Return whether automatic retraining started the run."""
    return any((run_directory / name).exists() for name in (CANDIDATE_MARKER, PROMOTION_FILE_NAME))


def _find_incumbent(workspace: Workspace, dataset: str) -> Path | None:
    directories = (run.directory for run in workspace.list_promoted_runs(dataset))
    return next((directory for directory in directories if get_promotion_status(directory) == "finished"), None)


def _find_last_attempt(workspace: Workspace, dataset: str) -> Path | None:
    return next(filter(is_retrained, (run.directory for run in workspace.list_runs(dataset))), None)


def _uses_snapshot(run_directory: Path, snapshot_directory: Path) -> bool:
    return Path(read_plan(run_directory)["snapshot"]).name == snapshot_directory.name


def _is_decided(run_directory: Path) -> bool:
    """Return whether the promotion decision was both stored and applied; a kill can occur between the two."""
    return (run_directory / PROMOTION_FILE_NAME).exists() and not (
        _read_decision(run_directory)["latest"] and (run_directory / CANDIDATE_MARKER).exists()
    )


def _read_decision(run_directory: Path) -> dict[str, Any]:
    decision: dict[str, Any] = json.loads((run_directory / PROMOTION_FILE_NAME).read_bytes())
    return decision
