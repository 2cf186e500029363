"""What every measured process does: read a DataFrame, fit, and write each test user's list. It needs only pandas.

A *fit function* takes a frame with `user_id`, `item_id` and `timestamp`, and keyword settings. It returns a function
from user ids to a frame with `user_id` and `item_id`, which has up to `CUTOFF` new items for each of those users.
"""

import json
import sys
import time
from functools import cache
from pathlib import Path

import pandas as pd

from benchmarks.accuracy.interaction_files import split_last_items

CUTOFF = 20
TEST_SHARE = 0.2  # of each user's pairs
VALIDATION_SHARE = 0.1 / (1 - TEST_SHARE)  # of each user's training pairs
MAX_VALIDATION_USERS, MAX_TEST_USERS = 2048, 5000  # whose lists are evaluated


def sample_users(pairs, max_count):
    """Return the rows of `pairs` that belong to a seeded sample of at most `max_count` users."""
    user_ids = pairs["user_id"].drop_duplicates()
    return pairs[pairs["user_id"].isin(user_ids.sample(min(len(user_ids), max_count), random_state=0))]


def compute_recalls(lists, targets):
    """Return the recall of `lists` for each user of `targets`."""
    hits = targets.merge(lists, how="left", on=["user_id", "item_id"], indicator=True)
    return (hits["_merge"] == "both").groupby(hits["user_id"]).mean()


def tune_and_fit(fit_model, grid, pairs):
    """Search `grid` on each user's last `pairs`, and refit on all. Return the list function and the trials.

    The search is coordinate ascent from the centre of `grid`, as for tailgraph's own baselines.
    """
    earlier_pairs, targets = split_last_items(pairs, VALIDATION_SHARE)
    targets, trials = sample_users(targets, MAX_VALIDATION_USERS), []

    def get_settings(point):
        return {name: values[index] for (name, values), index in zip(grid.items(), point, strict=True)}

    @cache
    def validate_point(point):
        lists = fit_model(earlier_pairs, **get_settings(point))(targets["user_id"].unique())
        trials.append(get_settings(point) | {"recall": compute_recalls(lists, targets).mean()})
        return trials[-1]["recall"]

    best, previous_best = tuple(len(values) // 2 for values in grid.values()), None
    while best != previous_best:
        previous_best = best
        for axis, values in enumerate(grid.values()):
            indices = [index for index in (best[axis], best[axis] - 1, best[axis] + 1) if 0 <= index < len(values)]
            best = max(((*best[:axis], index, *best[axis + 1 :]) for index in indices), key=validate_point)
    return fit_model(pairs, **get_settings(best)), {"settings": get_settings(best), "trials": trials}


def run_measurement(fit_frame, version):
    """Measure `fit_frame(argument, pairs)` for the command line `DIRECTORY ARGUMENT`, and print the result as JSON.

    `fit_frame` returns a list function and further keys of the result. The CPU time runs from the start of the process
    until it returns, so it includes the imports and excludes the test lists.
    """
    directory, argument = Path(sys.argv[1]), sys.argv[2]
    import_seconds = time.process_time()
    recommend_items, result = fit_frame(argument, pd.read_parquet(directory / "train.parquet"))
    result |= {"CPU seconds": time.process_time(), "import seconds": import_seconds, "end time": time.time()}
    targets = sample_users(pd.read_parquet(directory / "test.parquet"), MAX_TEST_USERS)
    recalls = compute_recalls(recommend_items(targets["user_id"].unique()), targets)
    print(json.dumps(result | {"version": version, "recall": recalls.mean(), "user recalls": recalls.tolist()}))


def run_peer(models, version):
    """Measure the peer that the command line names. `models` has a fit function and a grid by name."""
    run_measurement(lambda name, pairs: tune_and_fit(*models[name], pairs), version)
