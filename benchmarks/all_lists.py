"""Time the lists of all users on a large catalogue: `python -m benchmarks.all_lists DIRECTORY [--baseline CHECKOUT]`.

It trains the default model for one epoch on a generated shop, unless DIRECTORY has that run. The baseline, 91dc16d,
keeps its initial weights, because its training takes longer than all the measurements. Times are milliseconds per user
on one thread, without start-up. The bare product multiplies two float32 matrices of `members * dim` columns, as the
served model has, and takes each row's top 10.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.baseline import CURRENT_CHECKOUT, add_baseline_argument, make_environment
from benchmarks.generated_shop import ORDERS_PER_USER, ShopGenerator
from benchmarks.timing import CommandTimer

VALIDATION_USER_COUNT, TEST_USER_COUNT, HELD_OUT_SHARE = 2048, 1000, 0.2
TAILGRAPH = Path(sys.executable).with_name("tailgraph")
WORKER = Path(__file__).with_name("all_lists_worker.py")


def write_shop(directory, user_count, item_count, seed):
    """Write a shop in which only some users have held-out orders, which bounds the training time."""
    ShopGenerator(user_count * ORDERS_PER_USER, seed, item_count, user_count).write_dataset(directory)
    orders = pd.read_csv(directory / "orders.csv")
    orders = orders.drop_duplicates(["user_id", "item_id"])
    users = pd.factorize(orders["user_id"], sort=True)[0]
    is_held_out = orders.groupby(users).cumcount() >= (1 - HELD_OUT_SHARE) * np.bincount(users)[users]
    is_tested = users < TEST_USER_COUNT
    is_validated = ~is_tested & (users < TEST_USER_COUNT + VALIDATION_USER_COUNT)
    splits = np.select([is_held_out & is_tested, is_held_out & is_validated], ["test", "valid"], "train")
    orders.assign(split=splits).to_csv(directory / "orders.csv", index=False)


def prepare_run(directory, name, checkout):
    """Return a timer of the commands of `checkout`, and its finished run in the workspace `directory / name`."""
    variables = {"TAILGRAPH_HOME": str(directory / name), "TAILGRAPH_TEXT_ENCODER": "", "OMP_NUM_THREADS": "1"}
    timer = CommandTimer(directory, make_environment(checkout, **variables))
    if not any(directory.glob(f"{name}/runs/*/run.json")):
        if checkout == CURRENT_CHECKOUT:
            timer.time_command(TAILGRAPH, "train", directory / "shop", "--set", "epochs=1", "--tail", "0.5")
        else:
            timer.time_command(TAILGRAPH, "ingest", directory / "shop")
            timer.time_command(TAILGRAPH, "export", "shop")
            timer.time_command(sys.executable, WORKER, *directory.glob(f"{name}/snapshots/shop-*"))
    return timer, max(directory.glob(f"{name}/runs/*/run.json")).parent


def time_recommend_command(timer, run, user_ids, *options):
    """Return the CPU and wall milliseconds per user of `tailgraph recommend --users`, less those for one user."""
    path, measurements = run.parents[2] / "users.txt", []
    for selected_ids in (user_ids[:1], user_ids):
        path.write_text("\n".join(selected_ids))
        measurements.append(timer.time_command(TAILGRAPH, "recommend", run, "--users", path, *options)[1])
    start_up, total = measurements
    return [1000 * (total[key] - start_up[key]) / len(user_ids) for key in ("CPU seconds", "seconds")]


def main():
    """Print each figure, with its ratios to the baseline and to the bare product."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=lambda path: Path(path).resolve())
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--users", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    add_baseline_argument(parser)
    arguments = parser.parse_args()
    directory = arguments.directory
    if not (directory / "shop").exists():
        write_shop(directory / "shop", arguments.users, arguments.items, arguments.seed)
    user_ids = pd.read_csv(directory / "shop" / "orders.csv")["user_id"].drop_duplicates().sort_values().tolist()

    timer, run = prepare_run(directory, "current", CURRENT_CHECKOUT)
    times = json.loads(timer.time_command(sys.executable, WORKER, run, *user_ids[:1024])[0])
    output_options = "--no-reasons", "--output", directory / "lists.parquet"
    times["command"] = time_recommend_command(timer, run, user_ids[:8192], *output_options)
    baseline_times = {}
    if arguments.baseline:
        timer, run = prepare_run(directory, "baseline", arguments.baseline)
        baseline_times = json.loads(timer.time_command(sys.executable, WORKER, run, *user_ids[:64])[0])
        baseline_times["command"] = time_recommend_command(timer, run, user_ids[:128])
    print("work | CPU ms | wall ms | times the bare product | baseline CPU ms | speedup")
    for name, (cpu_time, wall_time) in times.items():
        cells = [cpu_time, wall_time, cpu_time / times["bare product"][0]]
        # A baseline that cannot omit reasons has one figure for both kinds of lists.
        if baseline_time := baseline_times.get(name, baseline_times.get(f"{name} with reasons")):
            cells += [baseline_time[0], baseline_time[0] / cpu_time]
        print(name, *(f"{cell:.2f}" for cell in cells), sep=" | ")


if __name__ == "__main__":
    main()
