"""Time DataFrames to a tuned model: `python -m benchmarks.peer_speed OUTPUT_DIRECTORY [--movielens DIRECTORY]`.

Every system gets the same frame of user, item and time in a new process with one thread, tunes itself on that frame,
and is scored on each user's last fifth. The data is MovieLens-100K's high ratings, or else a generated shop with a
million distinct pairs. uv installs each peer's latest release. A result in OUTPUT_DIRECTORY is reused.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.accuracy.cache import call_with_cache
from benchmarks.accuracy.interaction_files import MOVIELENS_MIN_RATING, read_atomic_file, split_last_items
from benchmarks.baseline import make_environment
from benchmarks.generated_shop import ShopGenerator
from benchmarks.peer_speed.protocol import CUTOFF, TEST_SHARE

PEER_MODELS = {"implicit": ["ALS", "BM25"], "lenskit": ["ALS", "EASE", "kNN"], "rectools": ["EASE", "PureSVD"]}
PEER_PYTHON_VERSION = "3.14"
TAILGRAPH_ARGUMENTS = {
    "default": {},
    "quick": {"preset": "quick", "tail": 0, "split": {"test_share": 0}},
    "ease": {"model": "ease"},
}
SYSTEMS = [
    f"{library}:{model}"
    for library, models in (PEER_MODELS | {"tailgraph": TAILGRAPH_ARGUMENTS}).items()
    for model in models
]
THREAD_VARIABLES = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "LK_NUM_CPUS"
SHOP_COUNTS = {"pair_count": 1_000_000, "user_count": 25_000, "item_count": 5000}


def load_pairs(movielens_directory, seed):
    """Return the distinct pairs of MovieLens or of the generated shop, with integer ids and timestamps."""
    if movielens_directory:
        ratings = read_atomic_file(movielens_directory / "ml-100k.inter").astype(float).astype(int)
        return ratings[ratings["rating"] >= MOVIELENS_MIN_RATING].drop(columns="rating")
    with tempfile.TemporaryDirectory() as directory:
        ShopGenerator.with_exact_counts(**SHOP_COUNTS, seed=seed).write_dataset(Path(directory))
        orders = pd.read_csv(Path(directory, "orders.csv")).drop_duplicates(["user_id", "item_id"])
    return orders.assign(**{column: orders[column].str[1:].astype(int) + 1 for column in ("user_id", "item_id")})


def measure_system(system, directory):
    """Run `system` on the splits in `directory`, and return its result."""
    library, model = system.split(":")
    environment = make_environment(PYTHONDONTWRITEBYTECODE="", **dict.fromkeys(THREAD_VARIABLES, "1"))
    if library == "tailgraph":
        python_command, model = [sys.executable], json.dumps(TAILGRAPH_ARGUMENTS[model])
    else:
        python_command = [sys.executable, "-m", "uv", "run", "--quiet", "--no-project"]
        python_command += ["--python", PEER_PYTHON_VERSION, "--with", library, "--with", "pandas[parquet]", "python"]
    module = f"benchmarks.peer_speed.libraries.with_{library}"
    subprocess.run([*python_command, "-c", f"import {module}"], env=environment, check=True)  # installs and compiles
    start_time = time.time()
    output = subprocess.check_output([*python_command, "-m", module, directory, model], env=environment)
    result = json.loads(output.splitlines()[-1])
    return result | {"seconds": result["end time"] - start_time}


def build_table(results):
    """Return a row for each system, with its recall and its CPU time relative to the most accurate peer's."""
    table = pd.DataFrame.from_dict(results, orient="index")
    columns = ["version", "recall", "CPU seconds", "import seconds", "seconds"]
    if len(peers := table[~table.index.str.startswith("tailgraph")]):
        best = peers.loc[peers["recall"].idxmax()]
        differences = [pd.Series(recalls) - best["user recalls"] for recalls in table["user recalls"]]
        table["recall gain"] = [f"{values.mean():+.4f} ± {1.96 * values.sem():.4f}" for values in differences]
        table["time ratio"], table["trials"] = table["CPU seconds"] / best["CPU seconds"], table["trials"].str.len()
        columns += ["recall gain", "time ratio", "trials", "settings"]
    return table[columns].round(4).rename(columns={"recall": f"R@{CUTOFF}"})


def main():
    """Write the splits, measure each system, and print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=lambda path: Path(path).resolve())
    parser.add_argument("--movielens", type=Path, metavar="DIRECTORY", help="RecBole's ml-100k")
    parser.add_argument("--seed", type=int, default=0, help="of the generated shop")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    arguments = parser.parse_args()
    directory = arguments.output_directory / ("movielens" if arguments.movielens else f"shop-{arguments.seed}")
    if not (directory / "test.parquet").exists():
        directory.mkdir(parents=True, exist_ok=True)
        splits = split_last_items(load_pairs(arguments.movielens, arguments.seed), TEST_SHARE)
        for name, pairs in zip(("train", "test"), splits, strict=True):
            pairs.to_parquet(directory / f"{name}.parquet", index=False)
    results = {
        system: call_with_cache(directory / f"{system.replace(':', '-')}.json", measure_system, system, directory)
        for system in arguments.systems
    }
    print(build_table(results).to_string(na_rep=""))


if __name__ == "__main__":
    main()
