"""Time `tailgraph train` for one epoch on many items with few orders: `python -m benchmarks.wide_catalogue`.

Each checkout exports the generated shop first, and trains on one thread with its own defaults and no sentence encoder.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from benchmarks.baseline import CURRENT_CHECKOUT, add_baseline_argument, make_environment
from benchmarks.generated_shop import ShopGenerator
from benchmarks.timing import CommandTimer

TAILGRAPH = Path(sys.executable).with_name("tailgraph")


def measure_training(checkout, shop_directory, train_arguments):
    """Return the measurement of `train` in a new workspace, with the test recall of the model and of its EASE."""
    with tempfile.TemporaryDirectory() as home:
        variables = {"TAILGRAPH_HOME": home, "TAILGRAPH_TEXT_ENCODER": "", "OMP_NUM_THREADS": "1"}
        timer = CommandTimer(home, make_environment(checkout, **variables))
        for command in ("ingest", "export"):
            timer.time_command(TAILGRAPH, command, shop_directory)
        _, measurement = timer.time_command(TAILGRAPH, "train", shop_directory, *train_arguments)
        metrics = json.loads(next(Path(home).glob("runs/*/metrics.json")).read_bytes())
    systems = {metrics["model"]: metrics} | metrics["beside"]
    return measurement | {"R@20": {name: round(system["new"]["recall@20"], 4) for name, system in systems.items()}}


def main():
    """Print each checkout's measurement as JSON, and then the speedup."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=10_000)
    parser.add_argument("--orders", type=int, default=50_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", help="a model to train with its defaults, in place of one epoch of the default one")
    add_baseline_argument(parser)
    arguments = parser.parse_args()
    train_arguments = ["--model", arguments.model] if arguments.model else ["--set", "epochs=1"]
    cpu_seconds = []
    with tempfile.TemporaryDirectory() as directory:
        ShopGenerator(arguments.orders, arguments.seed, arguments.items).write_dataset(Path(directory))
        for checkout in filter(None, (CURRENT_CHECKOUT, arguments.baseline)):
            measurement = measure_training(checkout, directory, train_arguments)
            print(json.dumps({"checkout": str(checkout)} | measurement), flush=True)
            cpu_seconds.append(measurement["CPU seconds"])
    if arguments.baseline:
        print(f"speedup in CPU time: {cpu_seconds[1] / cpu_seconds[0]:.1f}")


if __name__ == "__main__":
    main()
