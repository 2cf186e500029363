"""Tune each interaction model with the same protocol, then evaluate it on five folds.

    python -m benchmarks.awing_accuracy lastfm --data DIRECTORY

AWING runs with its defaults. Every other network is tuned on the validation split of fold 0, and the counting models
search their hyperparameters in every run. Results are cached in the workspace, so a second call resumes the first.
"""

import argparse
import json
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from graphstore import steps
from graphstore.filesystem.settings import FOLD_COUNT
from graphstore.manifest import load_manifest
from graphstore.snapshot import Snapshot
from graphstore.snapshot.types import TRAIN, VALID
from graphstore.workspace import Workspace
from models.metadata.plan import make_plan
from models.metadata.results import read_metrics
from models.runs.evaluate import evaluate_run
from models.runs.members import train_member
from models.runs.run import make_ranker
from models.train import train_run

TRIAL_OVERRIDES = {
    "awing": [{}],
    "ease-graph": [{}],
    "lightgcn": [{}, {"dim": 128}, {"l2": 3e-3}, {"layers": 2}],
    "item-knn": [{}],
    "bprmf": [{}, {"dim": 128}, {"l2": 3e-2}, {"l2": 3e-3}],
    "ips-cn": [{}, {"cap": 1}, {"cap": 1, "dim": 128}, {"cap": 1, "l2": 3e-2}],
    "ktup": [{}, {"l2": 3e-2}, {"completion": 0.05}, {"learning_rate": 4e-3}],
    "esam": [{}, {"l2": 3e-2}, {"clustering": 0.1}, {"self_training": 0.01}],
}
TAIL_PENALTY_MODELS = ("awing", "ease-graph")  # also evaluated with `tail=1`


def ensure_fold_snapshot(workspace, dataset, data_directory, fold):
    """Return the snapshot directory of `fold`, building the snapshot first if it does not exist."""
    manifest = load_manifest(dataset, data_directory, {"split.fold": fold, "graph.hyperedges": []})
    if not steps.find_snapshot(workspace, manifest):
        steps.ingest(workspace, manifest)
        steps.export(workspace, manifest)
    return steps.find_snapshot(workspace, manifest)


def run_tuning_trial(snapshot_directory, model, overrides):
    """Train one network and return its best validation score."""
    ranker = make_ranker(Snapshot.load(snapshot_directory), make_plan(model, None, overrides))
    with tempfile.TemporaryDirectory() as checkpoint_directory:
        epochs = train_member(
            ranker,
            "selection",
            ranker.plan.config,
            (TRAIN,),
            ranker.build_evaluator(VALID).compute_quality,
            Path(checkpoint_directory),
        )
    return max(epoch["validation"] for epoch in epochs)


def train_and_evaluate(workspace, snapshot_directory, model, overrides):
    """Train a run without its served model, and return the test metrics of `model` and its variants by system name."""
    start_time = time.perf_counter()
    plan = make_plan(model, None, overrides | {"serve_all": False}, tail=0)
    run_directory = train_run(snapshot_directory, workspace.runs_directory, plan)
    seconds, metrics = time.perf_counter() - start_time, read_metrics(run_directory)
    metrics_by_system = {model: metrics["new"] | {"seconds": seconds}}
    if model in TAIL_PENALTY_MODELS:
        metrics_by_system[f"{model}, tail 1"] = evaluate_run(run_directory, tail=1)["new"]
    if model == "awing":
        metrics_by_system |= {system: tracks["new"] for system, tracks in metrics["beside"].items()}
    return metrics_by_system


def call_with_cache(workspace, file_suffix, function, snapshot_directory, model, overrides):
    """Return `function(snapshot_directory, model, overrides)`, cached as a JSON file in `workspace`."""
    settings = "".join(f"-{key}={value}" for key, value in overrides.items())
    cache_path = workspace.home / "benchmarks" / f"{snapshot_directory.name}-{model}{settings}-{file_suffix}.json"
    if not cache_path.exists():
        cache_path.parent.mkdir(exist_ok=True)
        cache_path.write_text(json.dumps(function(snapshot_directory, model, overrides)))
    return json.loads(cache_path.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--data")
    parser.add_argument("--models", nargs="+", default=TRIAL_OVERRIDES, choices=TRIAL_OVERRIDES)
    arguments, workspace = parser.parse_args(), Workspace.at()
    snapshot_directories = [
        ensure_fold_snapshot(workspace, arguments.dataset, arguments.data, fold) for fold in range(FOLD_COUNT)
    ]
    score_trial = partial(call_with_cache, workspace, "trial", run_tuning_trial, snapshot_directories[0])
    evaluate_fold = partial(call_with_cache, workspace, "scored", partial(train_and_evaluate, workspace))
    for model in arguments.models:
        candidates = TRIAL_OVERRIDES[model]
        best_overrides = max(candidates, key=partial(score_trial, model)) if len(candidates) > 1 else candidates[0]
        fold_results = [evaluate_fold(directory, model, best_overrides) for directory in snapshot_directories]
        for system, metrics in fold_results[0].items():
            means = {
                name: round(float(np.mean([result[system][name] for result in fold_results])), 4) for name in metrics
            }
            print(json.dumps({"system": system, "settings": best_overrides} | means), flush=True)


if __name__ == "__main__":
    main()
