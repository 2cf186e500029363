"""Compare a warm run with a fresh run after a shop has appended orders and products.

`python -m benchmarks.warm_retraining DIRECTORY [--device cuda]` builds two snapshots in DIRECTORY unless they are
there, so `--build-only` prepares it for a GPU host without a store. Both runs have the default options. Their evaluated
models are scored on the test split, and their served models on later orders, which are in neither snapshot.
"""

import argparse
import json
import logging
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.generated_shop import ShopGenerator
from graphstore.snapshot import Ragged
from graphstore.snapshot.types import TRAIN
from models.metadata.plan import make_plan
from models.metadata.results import read_metrics, read_run
from models.metrics.accuracy import compute_user_gains
from models.metrics.statistics import Estimate
from models.ranking.evaluator import select_top_items, split_into_chunks
from models.runs.promotion import evaluate_candidate
from models.runs.run import Run
from models.tensors.device import choose_device
from models.train import train_run

METRIC_NAMES = ("recall@20", "ndcg@20")
LATER_ORDER_COUNT = 10_000


def build_snapshots(directory, arguments):
    """Write the earlier snapshot, the snapshot after the change, and the later orders to `directory`."""
    from graphstore import steps  # a GPU host has no store
    from graphstore.manifest import load_manifest
    from graphstore.workspace import Workspace

    generator = ShopGenerator(arguments.orders, item_count=arguments.items, user_count=arguments.users)
    generator.write_dataset(source_directory := directory / "shop")
    products, orders = (pd.read_csv(source_directory / f"{name}.csv", dtype=str) for name in ("products", "orders"))
    earlier_products = products.drop(products.sample(frac=arguments.appended_share, random_state=0).index)
    earlier_orders = orders[orders["item_id"].isin(earlier_products["item_id"])]
    new_orders = generator.generate_later_orders(round(arguments.orders * arguments.appended_share))
    tables_by_version = {
        "earlier": (earlier_products, earlier_orders),
        "current": (products, pd.concat([earlier_orders, new_orders])),
    }
    names = {}
    for version, tables in tables_by_version.items():
        for name, table in zip(("products", "orders"), tables, strict=True):
            table.to_csv(source_directory / f"{name}.csv", index=False)
        names[version] = steps.build_dataset(Workspace.at(directory), load_manifest(source_directory)).name
    generator.generate_later_orders(LATER_ORDER_COUNT).to_csv(directory / "later_orders.csv", index=False)
    (directory / "snapshots.json").write_text(json.dumps(names))


def measure_call(function, *arguments, **options):
    """Return the result of `function`, and its wall and CPU seconds."""
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    result = function(*arguments, **options)
    return result, np.array([time.perf_counter() - start_time, time.process_time() - start_cpu_time])


def score_later_orders(run_directory, later_orders, device):
    """Return the served model's gains for each known user who later orders an item for the first time."""
    ranker = Run.load(run_directory, choose_device(device)).ranker
    pairs = ranker.interaction_splits.get_pairs(TRAIN)
    users = pd.Index(ranker.interactions.user_ids).get_indexer(later_orders["user_id"])
    items = pd.Index(ranker.graph.item_ids).get_indexer(later_orders["item_id"])
    is_target = (users >= 0) & ~pairs.find_pairs(users, items)[1]
    targets = Ragged.from_pairs(users[is_target], items[is_target], pairs.users).deduplicate_values()
    users, top_items = np.flatnonzero(targets.lengths), []
    for chunk in split_into_chunks(users, pairs.items):
        profiles = pairs.get_profiles(chunk)
        scores = ranker.rerank_scores(ranker.scores(profiles).detach(), profiles, 0)
        top_items.append(select_top_items(scores, targets.take_rows(chunk)))
    return compute_user_gains(np.concatenate(top_items), targets.take_rows(users))


def main():
    """Train the three runs, and print their times and accuracies."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--orders", type=int, default=1_000_000)
    parser.add_argument("--users", type=int, default=6_000)
    parser.add_argument("--items", type=int, default=2_000)
    parser.add_argument("--appended-share", type=float, default=0.01, help="of the orders, and of the products")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--build-only", action="store_true")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    directory, device = arguments.directory.resolve(), arguments.device
    if not (directory / "snapshots.json").exists():
        build_snapshots(directory, arguments)
    if arguments.build_only:
        return

    names = json.loads((directory / "snapshots.json").read_bytes())
    earlier, current = (directory / "snapshots" / names[version] for version in ("earlier", "current"))
    options = directory / "runs", make_plan("awing"), device
    origin = train_run(earlier, *options)
    warm_run, warm_seconds = measure_call(train_run, current, *options, origin_directory=origin)
    decision, promotion_seconds = measure_call(evaluate_candidate, origin, warm_run, device)
    fresh_run, fresh_seconds = measure_call(train_run, current, *options)

    print(f"Origin: {read_run(warm_run)['origin']}\nPromotion: {decision['reason']}")
    seconds_by_name = {"fresh": fresh_seconds, "warm": warm_seconds, "warm, promoted": warm_seconds + promotion_seconds}
    for name, seconds in seconds_by_name.items():
        shares = seconds / fresh_seconds
        print(f"{name}: {seconds[0]:.0f} s ({shares[0]:.1%}), {seconds[1]:.0f} CPU s ({shares[1]:.1%})")
    later_orders = pd.read_csv(directory / "later_orders.csv")
    fresh_gains, warm_gains = (score_later_orders(run, later_orders, device) for run in (fresh_run, warm_run))
    for name in METRIC_NAMES:
        fresh_value, warm_value = (read_metrics(run)["new"][name] for run in (fresh_run, warm_run))
        print(f"test {name}: fresh {fresh_value:.4f}, warm {warm_value:.4f}")
        users = np.arange(len(warm_gains[name]))
        difference = Estimate.from_gains(warm_gains[name] - fresh_gains[name], users, list(map(str, users)))
        print(
            f"later orders {name}: fresh {fresh_gains[name].mean():.4f}, warm {warm_gains[name].mean():.4f}, "
            f"difference {difference.value:+.4f} ± {difference.margin:.4f} on {len(users):,} users"
        )


if __name__ == "__main__":
    main()
