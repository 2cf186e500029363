"""Run the peers, cache their results in the output directory, and add them to a row."""

import json
import logging
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.accuracy.cache import call_with_cache
from benchmarks.accuracy.peers.tfidf import evaluate_tfidf

log = logging.getLogger(__name__)

PROJECT_DIRECTORY = Path(__file__).parents[2]
ALS_UV_OPTIONS = "--no-project", "--python", "3.14", "--with", "implicit>=0.7.3", "--with", "pandas"
MOVIELENS_PEERS = {  # module, Python command, and whether the result depends on the seed
    "implicit ALS": ("als", [sys.executable, "-m", "uv", "run", *ALS_UV_OPTIONS, "python"], True),
    "EASE": ("ease", [sys.executable], False),
    "SASRec": ("sasrec", [sys.executable], True),
}


def run_peer(python_command, module_name, *arguments):
    """Run a module of `peers` in a subprocess, and return its JSON output."""
    log.info("Running the peer %s with %s", module_name, " ".join(map(str, arguments)))
    command = [*python_command, "-m", f"benchmarks.accuracy.peers.{module_name}", *map(str, arguments)]
    return json.loads(subprocess.run(command, cwd=PROJECT_DIRECTORY, stdout=subprocess.PIPE, check=True).stdout)


def format_settings(settings, separator):
    """Return `NAME=VALUE` for each of `settings`, joined by `separator`."""
    return separator.join(f"{name}={value}" for name, value in settings.items())


def describe_trial(trial):
    """Return the validation recall and the settings of `trial`."""
    return f"validation {trial['recall']:.4f} with {format_settings(trial['settings'], ', ')}"


def add_movielens_peers(arguments, result, dataset_directory):
    """Add the test R@20 of each of `MOVIELENS_PEERS`, with its best validation settings."""
    for name, (module_name, python_command, is_random) in MOVIELENS_PEERS.items():
        cache_directory = arguments.output / "peers" / module_name
        call_peer = partial(run_peer, python_command, module_name, dataset_directory)
        tuning = call_with_cache(cache_directory / "tuning.json", call_peer)
        settings = tuning["trials"][0]["settings"]
        test_directory = cache_directory / format_settings(settings, "-")
        tests = [
            call_with_cache(test_directory / f"seed-{seed}.json", call_peer, seed, json.dumps(settings))
            for seed in (arguments.seeds if is_random else [0])
        ]
        result.peers[name] = {"tuning": tuning, "tests": tests}
        notes = {"R@20": describe_trial(tuning["trials"][0])}
        result.add_measurements(name, [{"R@20": test["recall"]} for test in tests], notes)


def add_tfidf_peer(arguments, result, dataset_directory, measure):
    """Add the cold items' recall by TF-IDF cosine, plain and tuned, under the name `measure`."""
    tfidf = call_with_cache(arguments.output / "peers" / "tfidf.json", evaluate_tfidf, dataset_directory)
    result.peers["TF-IDF cosine"] = tfidf
    notes = {"tuned": {measure: describe_trial(tfidf["trials"][0])}}
    for name, recall in tfidf["recalls"].items():
        result.add_measurements(f"TF-IDF cosine, {name}", [{measure: recall}], notes.get(name))
