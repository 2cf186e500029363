"""Time `tailgraph train` and print its test recalls: `python -m benchmarks.training_speed DATASET --baseline CHECKOUT`.

Each commit builds its own snapshot, which is not timed. Other arguments go to `train` of the current commit. The
environment selects the data directory, the sentence encoder and the thread count. Sentence vectors that are in the
cache are not encoded again.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.baseline import CURRENT_CHECKOUT, add_baseline_argument, make_environment
from graphstore.filesystem.cache import get_cache_directory


def read_clocks():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return {"seconds": time.perf_counter(), "CPU seconds": usage.ru_utime + usage.ru_stime}


def measure_training(checkout, dataset, training_arguments):
    """Return the times and the recalls of one run of the commit in `checkout`."""
    with tempfile.TemporaryDirectory() as home:
        if (text_cache := get_cache_directory() / "text").is_dir():
            shutil.copytree(text_cache, Path(home, "cache", "text"))

        def run_command(*arguments):
            command = [Path(sys.executable).with_name("tailgraph"), *arguments]
            subprocess.run(command, env=make_environment(checkout, TAILGRAPH_HOME=home), stdout=sys.stderr, check=True)

        run_command("ingest", dataset)
        run_command("export", dataset)
        start_times = read_clocks()
        run_command("train", dataset, *training_arguments)
        figures = {name: round(now - start_times[name], 1) for name, now in read_clocks().items()}
        (metrics_path,) = Path(home).glob("runs/*/metrics.json")
        metrics = json.loads(metrics_path.read_text())
    metrics = metrics["beside"].get(f"{metrics['model']}, tail 0", metrics)
    tracks = [track for track in ("all", "new") if track in metrics]
    return figures | {f"{track} R@{k}": round(metrics[track][f"recall@{k}"], 4) for track in tracks for k in (10, 50)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    add_baseline_argument(parser)
    arguments, training_arguments = parser.parse_known_args()
    results = {"current": measure_training(CURRENT_CHECKOUT, arguments.dataset, training_arguments)}
    if arguments.baseline:
        print(json.dumps(results), file=sys.stderr)
        results["baseline"] = measure_training(arguments.baseline, arguments.dataset, [])
        results["ratio"] = round(results["baseline"]["CPU seconds"] / results["current"]["CPU seconds"], 2)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
