"""The measurements of `benchmarks.all_lists` that run in one process, on this commit or on 91dc16d.

With a run directory and user ids as its arguments, it prints the CPU and wall milliseconds per user as JSON. With only
a snapshot directory, it saves an untrained run of 91dc16d in that workspace.
"""

import json
import sys
import tempfile
import time
from collections import deque
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from models.advisor import Advisor

BARE_BATCH_SIZE, REPEAT_COUNT = 64, 4
WARM_UP_USER_COUNT, TAIL = 4, 0.5


def measure_call(function, user_count):
    """Return the CPU and wall milliseconds per user of one call of `function`."""
    cpu_start, wall_start = time.process_time(), time.perf_counter()
    function()
    return 1000 * np.array([time.process_time() - cpu_start, time.perf_counter() - wall_start]) / user_count


def make_bare_product(ranker):
    """Return a function that lists `user_count` users with only a matrix product and `topk`, into one buffer."""
    rng, dim = np.random.default_rng(0), ranker.plan.config.members * ranker.plan.config.dim
    users, items = (rng.standard_normal((size, dim), np.float32) for size in (BARE_BATCH_SIZE, ranker.graph.items))
    scores = users @ items.T

    def list_users(user_count):
        for _ in range(user_count // BARE_BATCH_SIZE):
            torch.from_numpy(np.matmul(users, items.T, out=scores)).topk(10)

    return list_users


def measure_lists(run, user_ids, is_current):
    """Return the times of `Advisor.recommend_to`. They alternate with the bare product's, as CPU speed varies."""
    advisor = Advisor(run)

    def measure_users(selected_ids, **options):
        return measure_call(lambda: deque(advisor.recommend_to(selected_ids, **options), 0), len(selected_ids))

    measure_users(user_ids[:WARM_UP_USER_COUNT])
    times = {"lists with reasons": measure_users(user_ids[:256])}
    if is_current:
        list_users = make_bare_product(advisor.ranker)
        pairs = [
            (measure_call(partial(list_users, len(part)), len(part)), measure_users(part.tolist(), reasons=False))
            for part in np.array_split(user_ids, REPEAT_COUNT)
        ]
        times |= zip(("bare product", "lists"), np.mean(pairs, 0), strict=True)
    return times


def measure_evaluation(run, user_count, is_current):
    """Return the time to evaluate the run's model and its comparison systems, as `tailgraph evaluate` does."""
    module = import_module("models.runs.evaluate" if is_current else "models.evaluate")
    load_snapshot, evaluate = (
        (module.load_run_snapshot, module.evaluate_ranker) if is_current else (module.snapshot_of, module.report)
    )
    ranker = module.Run.load(run, torch.device("cpu"), load_snapshot(run)).ranker
    method_name = "select_samples" if is_current else "samples"
    users = getattr(ranker, method_name)(ranker.reported_split)[:user_count]

    def measure_users(selected_users):
        with mock.patch.object(ranker, method_name, lambda _: selected_users), tempfile.TemporaryDirectory() as output:
            return measure_call(partial(evaluate, Path(output), ranker, TAIL), len(users) - WARM_UP_USER_COUNT)

    measure_users(users[:WARM_UP_USER_COUNT])
    return measure_users(users) - measure_users(users[:WARM_UP_USER_COUNT])


def save_untrained_baseline(snapshot):
    """Save 91dc16d's default model with its initial weights. Training would not change the shapes of its tensors."""
    train, fitting = import_module("models.train"), import_module("models.fitting")

    def skip_training(ranker, _):
        ranker.popularity.learn(ranker.training_data(ranker.final_splits))
        ranker.add_networks()
        return fitting.Choices(tail=TAIL)

    with mock.patch.multiple(train, fit_ranker=skip_training, report=lambda *_: {}):
        train.train(snapshot, snapshot.parents[1] / "runs", import_module("models.plan").make_plan("awing"), "cpu")


def main():
    """Print the times by name."""
    run, user_ids, is_current = Path(sys.argv[1]), sys.argv[2:], find_spec("models.runs") is not None
    times = measure_lists(run, user_ids, is_current) | {
        "evaluation": measure_evaluation(run, len(user_ids), is_current)
    }
    print(json.dumps({name: pair.tolist() for name, pair in times.items()}))


if __name__ == "__main__":
    main() if sys.argv[2:] else save_untrained_baseline(Path(sys.argv[1]))
