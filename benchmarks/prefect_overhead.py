"""Measure what Prefect adds to `tailgraph run`, over `tailgraph train`, which runs the same steps without it.

    python -m benchmarks.prefect_overhead [--baseline CHECKOUT] [--repeats N]

Each scenario trains `popularity` on the sample's existing snapshot. CPU seconds are those of all processes, including
the server, less what a running server uses when idle. Each figure is a median. Every run must be complete in Prefect's
database, with its tasks and artifact.
"""

import argparse
import json
import random
import secrets
import sqlite3
import statistics
import sys
import time
from collections import defaultdict
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil

from benchmarks.baseline import CURRENT_CHECKOUT, add_baseline_argument, make_environment
from benchmarks.timing import CommandTimer, make_measurement

TAILGRAPH = sys.executable, "-c", "from tailgraph.cli import main; main()"
JOB_ARGUMENTS = "sample", "--model=popularity"
IDLE_SECONDS = 10
UNITS = "seconds", "CPU seconds"
# The number of rows that one run of `pipeline` adds. `etl` is both a flow run and a task run of its parent.
ROW_COUNTS_PER_RUN = {
    "flow_run WHERE state_type = 'COMPLETED'": 2,
    "task_run WHERE state_type = 'COMPLETED'": 7,
    "log WHERE task_run_id IS NULL AND message LIKE 'Finished in state%'": 2,
    "artifact": 1,
}


def read_tree_cpu_seconds(pid):
    """Return the CPU time of the process `pid` and of its descendants, whether running or reaped."""
    root = psutil.Process(pid)
    return sum(sum(process.cpu_times()[:4]) for process in [root, *root.children(recursive=True)])


def check_recorded_runs(prefect_home, run_count):
    """Assert that the database in `prefect_home` has `run_count` complete runs."""
    with closing(sqlite3.connect(prefect_home / "prefect.db")) as connection:
        for rows, row_count_per_run in ROW_COUNTS_PER_RUN.items():
            (row_count,) = connection.execute(f"SELECT count(*) FROM {rows}").fetchone()
            assert row_count == run_count * row_count_per_run, f"{run_count} runs left {row_count} rows in {rows}"


def measure_with_server(scheduler_pid, action, idle_load=0.0):
    """Measure `action`, adding the CPU time of the scheduler's processes beyond `idle_load` cores.

    `action` returns the CPU seconds that it used in other processes.
    """
    cpu_seconds_before, start_time = read_tree_cpu_seconds(scheduler_pid), time.perf_counter()
    cpu_seconds = (action() or 0) + read_tree_cpu_seconds(scheduler_pid) - cpu_seconds_before
    seconds = time.perf_counter() - start_time
    return make_measurement(seconds, cpu_seconds=cpu_seconds - idle_load * seconds)


def run_deployment(client, scheduler_pid):
    """Start a run of `pipeline/sample`, and wait until its process has exited."""
    deployment_id = client.get("deployments/name/pipeline/sample").raise_for_status().json()["id"]
    scheduler = psutil.Process(scheduler_pid)
    reaped_seconds_before = scheduler.cpu_times().children_user
    body = {"parameters": {"model": "popularity"}}
    client.post(f"deployments/{deployment_id}/create_flow_run", json=body).raise_for_status()
    while scheduler.cpu_times().children_user < reaped_seconds_before + 1:  # polling the API would load the server
        time.sleep(0.05)


def measure_scenarios(checkout, directory):
    """Yield (scenario, measurement) pairs for `checkout`, with a new workspace and PREFECT_HOME in `directory`."""
    credentials = "benchmark", secrets.token_hex()
    environment = {name: value for name, value in make_environment(checkout).items() if "PREFECT_" not in name} | {
        "TAILGRAPH_HOME": str(directory / "workspace"),
        "TAILGRAPH_TEXT_ENCODER": "",
        "PREFECT_HOME": str(directory / "prefect"),
        "PREFECT_API_AUTH_STRING": ":".join(credentials),
    }

    def time_job(command, **variables):
        return CommandTimer(directory, environment | variables).time_command(*TAILGRAPH, command, *JOB_ARGUMENTS)[1]

    time_job("train")  # builds the snapshot
    for scenario in ("first run", "later run"):
        yield "train", time_job("train")
        yield scenario, time_job("run")
    check_recorded_runs(directory / "prefect", 2)
    schedule_command = *TAILGRAPH, "schedule", "sample", "--port=0", "--json"
    with CommandTimer(directory, environment).start_server(*schedule_command) as (scheduler, report, _):
        measure = partial(measure_with_server, scheduler.pid)
        time.sleep(IDLE_SECONDS)  # the server's services start
        idle_load = measure(lambda: time.sleep(IDLE_SECONDS))["CPU seconds"] / IDLE_SECONDS
        time.sleep(random.uniform(0, IDLE_SECONDS))  # a run is created at any time between two polls of the runner
        with httpx.Client(base_url=report["api_url"], auth=credentials, timeout=60, trust_env=False) as client:
            yield "deployment run", measure(lambda: run_deployment(client, scheduler.pid), idle_load)
        yield (
            "run on a running server",
            measure(lambda: time_job("run", PREFECT_API_URL=report["api_url"])["CPU seconds"], idle_load),
        )
    check_recorded_runs(directory / "prefect", 4)


def compute_overheads(measurements_by_scenario):
    """Return the median of `train`, and the median of each other scenario minus that of `train`, in each unit."""
    medians = {
        scenario: {unit: statistics.median(measurement[unit] for measurement in measurements) for unit in UNITS}
        for scenario, measurements in measurements_by_scenario.items()
    }
    train = medians.pop("train")
    return {"train": train} | {
        f"added to a {scenario}": {unit: round(median[unit] - train[unit], 1) for unit in UNITS}
        for scenario, median in medians.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_baseline_argument(parser)
    parser.add_argument("--repeats", dest="repeat_count", type=int, default=3, metavar="N")
    arguments = parser.parse_args()
    checkouts = {"current": CURRENT_CHECKOUT} | ({"baseline": arguments.baseline} if arguments.baseline else {})
    measurements = {label: defaultdict(list) for label in checkouts}
    for _ in range(arguments.repeat_count):
        for label, checkout in checkouts.items():
            with TemporaryDirectory(prefix="tailgraph-") as directory:
                for scenario, measurement in measure_scenarios(checkout, Path(directory)):
                    print(label, scenario, measurement, file=sys.stderr)
                    measurements[label][scenario].append(measurement)
    results = {label: compute_overheads(by_scenario) for label, by_scenario in measurements.items()}
    if arguments.baseline:
        results["share of the baseline"] = {
            scenario: {unit: round(figures[unit] / results["baseline"][scenario][unit], 2) for unit in UNITS}
            for scenario, figures in results["current"].items()
        }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
