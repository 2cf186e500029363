"""Execute a trial on any host that can reach the study's storage. A worker never opens the graph store."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import torch
from filelock import FileLock, Timeout

from graphstore.snapshot import Snapshot
from models.metadata.results import read_metrics, read_run
from models.metrics.bias import count_exposures
from models.runs.run import Run
from models.runs.text_encoding import encode_snapshot
from models.studies.analysis.metric_estimator import MetricEstimator
from models.studies.storage import StudyStorage
from models.studies.trial import Trial
from models.studies.trials.feedback_loop import simulate_feedback_loop
from models.studies.trials.search import run_search_trial
from models.tensors.device import choose_device
from models.train import train_run

_TRIAL_LOCK = threading.Lock()  # torch's random state is global, so a process executes one trial at a time


def execute_trial(trial: Trial, storage: StudyStorage, device: str) -> None:
    """Execute `trial` on `device` and write its result to `storage`, unless that already has the result."""
    if storage.read_result(trial.key) is not None:
        return
    with (
        _TRIAL_LOCK,
        acquire_device(device) as torch_device,
        storage.open_directory("snapshots", trial.snapshot_name) as snapshot_directory,
    ):
        torch.set_num_threads(trial.thread_count)
        if trial.kind == "score":
            result = _run_score_trial(trial, storage, snapshot_directory, torch_device)
        else:
            run_trial = simulate_feedback_loop if trial.kind == "loop" else run_search_trial
            with TemporaryDirectory(prefix="tailgraph-") as scratch_directory:
                snapshot, plan = encode_snapshot(Snapshot.load(snapshot_directory), trial.plan, str(torch_device))
                result = run_trial(snapshot, plan, torch_device, Path(scratch_directory), **trial.settings)
    storage.write_result(trial.key, result)


@contextmanager
def acquire_device(name: str) -> Iterator[torch.device]:
    """Yield the device that `name` selects. For CUDA, wait for a GPU that no other trial has locked, and lock it."""
    device = choose_device(name)
    if device.type == "cpu":
        yield device
        return
    indices = range(torch.cuda.device_count()) if device.index is None else [device.index]
    for index in cycle(indices):
        # The lock is named by UUID, because workers on one host may index the GPUs differently.
        lock_path = Path(gettempdir(), f"tailgraph-{os.getuid()}-{torch.cuda.get_device_properties(index).uuid}.lock")
        with suppress(Timeout), FileLock(lock_path, timeout=0.2):
            yield torch.device("cuda", index)
            return


def _train_and_upload_run(trial: Trial, storage: StudyStorage, snapshot_directory: Path, device: torch.device) -> None:
    """Train the trial's run, reusing stored EASE settings: selecting them can take longer than training a network.

    The run has no separate served model, because a study only evaluates it.
    """
    config, cached_settings = trial.plan.config, storage.read_result(trial.ease_settings_key) or {}
    ease_settings = config.ease or tuple(cached_settings.get("ease", ()))
    plan = trial.plan.override_options(ease=ease_settings, serve_all=False)
    with TemporaryDirectory(prefix="tailgraph-") as scratch_directory:
        run_directory = train_run(snapshot_directory, Path(scratch_directory), plan, str(device))
        storage.upload_directory("studies/runs", trial.run_name, run_directory)
        if not plan.config.ease:
            storage.write_result(trial.ease_settings_key, read_run(run_directory)["chosen"]["baselines"])


def _run_score_trial(
    trial: Trial, storage: StudyStorage, snapshot_directory: Path, device: torch.device
) -> dict[str, Any]:
    """Evaluate the trial's run at each tail penalty in its settings, training the run first if it is not stored."""
    if not storage.has_directory("studies/runs", trial.run_name):
        _train_and_upload_run(trial, storage, snapshot_directory, device)
    with storage.open_directory("studies/runs", trial.run_name) as run_directory:
        ranker = Run.load(run_directory, device, Snapshot.load(snapshot_directory)).ranker
        estimator, tail_results = MetricEstimator(ranker), []
        reply_estimates = estimator.estimate_reply_metrics(run_directory)
        for tail in trial.settings["tails"]:
            # The stored rankings use tail 0, unless the run has been re-evaluated with another value.
            has_stored_rankings = tail == read_metrics(run_directory)["tail"]
            rankings = (
                estimator.read_rankings(run_directory)
                if has_stored_rankings
                else estimator.evaluator.rank_items(ranker.scores, tail)
            )
            estimates = estimator.estimate_ranking_metrics(rankings, trial.settings["metrics"]) | reply_estimates
            exposure_counts = count_exposures(rankings["new"], ranker.graph.items).tolist()
            json_estimates = {name: estimate.to_json() for name, estimate in estimates.items()}
            tail_results.append({"estimates": json_estimates, "shown": exposure_counts})
    return {
        "split": estimator.compute_fingerprint(),
        "by": estimator.unit_kind,
        "popularity": estimator.evaluator.popularity.tolist(),
        "by_tail": tail_results,
    }
