"""Take a generated shop from CSV to a served model, at a tenth of a size and at that size.

`python -m benchmarks.scale DIRECTORY` uses 10 million distinct user-item pairs, 500,000 users and 200,000 items. It
exits with 1 if a step needs over 12 GB, or over 12 times the CPU time of the smaller shop.

This module imports only the standard library, because the peak memory of a child process starts at its parent's.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks.baseline import CURRENT_CHECKOUT, add_baseline_argument, make_environment

ETL_STEPS = ("ingest", "materialize", "export")
STEPS = (*ETL_STEPS, "train", "serve", "lists")
MAX_GIGABYTES, MAX_GROWTH = 12, 12
SAMPLED_USER_COUNT, LIST_LENGTH = 1000, 20
TAILGRAPH_EXECUTABLE = Path(sys.executable).with_name("tailgraph")


class Measurement(NamedTuple):
    """The cost of one command."""

    cpu_seconds: float
    wall_seconds: float
    gigabytes: float  # the peak resident memory of its largest process
    log_gap_seconds: float  # the longest time without a line of output

    def __str__(self):
        return f"{self.cpu_seconds:.1f} s, {self.wall_seconds:.1f} s, {self.gigabytes:.1f} GB"


def measure_command(arguments, environment):
    """Run `tailgraph` with `arguments`, and echo its output. A server is interrupted after its first answer."""
    line_times = [time.perf_counter()]
    command = [TAILGRAPH_EXECUTABLE, *arguments, "--json"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        for line in map(bytes.decode, process.stdout):
            line_times.append(time.perf_counter())
            print(f"{line_times[-1] - line_times[0]:7.1f} s  {line}", end="", file=sys.stderr, flush=True)
            if line.startswith('{"url":'):
                try:
                    request_recommendations(json.loads(line)["url"])
                finally:
                    os.kill(process.pid, signal.SIGINT)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in ((0, 130) if arguments[0] == "serve" else (0,)):
        raise subprocess.CalledProcessError(process.returncode, command)
    line_times.append(time.perf_counter())
    return Measurement(
        usage.ru_utime + usage.ru_stime,
        line_times[-1] - line_times[0],
        usage.ru_maxrss * 1024 / 1e9,
        max(end - start for start, end in pairwise(line_times)),
    )


def request_recommendations(url):
    """Request a known user's list with reasons, and check its length."""
    body = json.dumps({"user_id": "c0", "k": LIST_LENGTH}).encode()
    request = Request(f"{url}/recommend", body, {"Content-Type": "application/json"})
    with build_opener(ProxyHandler({})).open(request) as response:
        assert len(json.load(response)["items"]) == LIST_LENGTH


def generate_shop(parent_directory, pair_count):
    """Return the directory of a shop with `pair_count` pairs and a sample of its user ids, and write it if missing."""
    directory = parent_directory.resolve() / f"shop-{pair_count}"
    if not (users_path := directory / "users.txt").exists():
        command = [sys.executable, "-m", "benchmarks.generated_shop", directory, f"--orders={pair_count}", "--distinct"]
        counts = json.loads(subprocess.check_output(command, env=make_environment()))
        print(f"Generated {counts}", file=sys.stderr, flush=True)
        users_path.write_text("".join(f"c{user}\n" for user in range(min(SAMPLED_USER_COUNT, counts["users"]))))
    return directory


def measure_step(step, shop_directory, overrides, checkout=CURRENT_CHECKOUT):
    """Run `step` of `checkout` on the embedded store. `ingest` starts a new workspace, which the later steps use."""
    home = shop_directory / ("workspace" if checkout == CURRENT_CHECKOUT else "baseline-workspace")
    if step == "ingest":
        shutil.rmtree(home, ignore_errors=True)
    list_options = [f"--users={shop_directory}/users.txt", f"--output={home}/lists.parquet", "--no-reasons"]
    arguments = {
        "train": ["train", shop_directory, *(f"--set={override}" for override in overrides)],
        "serve": ["serve", "latest", "--port=0"],
        "lists": ["recommend", "latest", f"-k{LIST_LENGTH}", *list_options],
    }.get(step, [step, shop_directory])
    environment = make_environment(checkout, TAILGRAPH_HOME=str(home), NEO4J_URI="", TAILGRAPH_TOKEN="")
    measurement = measure_command(arguments, environment)
    print(f"{shop_directory.name}, {step}: {measurement}", file=sys.stderr, flush=True)
    return measurement


def main():
    """Print a Markdown table with a row for each step."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="keeps the shops and their workspaces for later runs")
    parser.add_argument("--pairs", type=int, default=10_000_000, help="the size of the larger shop")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="an option of `train`")
    add_baseline_argument(parser)
    arguments = parser.parse_args()
    shop_directories = [generate_shop(arguments.directory, arguments.pairs // divisor) for divisor in (10, 1)]
    lines = [
        "| step | a tenth: CPU, wall, memory | full size | baseline, a tenth | CPU growth | longest log gap |",
        "|---" * 6 + "|",
    ]
    has_failed = False
    for step in arguments.steps:
        small, large = (measure_step(step, directory, arguments.set) for directory in shop_directories)
        baseline = ""
        if arguments.baseline and step in ETL_STEPS:  # an earlier commit may be unable to train at either size
            baseline = measure_step(step, shop_directories[0], (), arguments.baseline)
        growth = large.cpu_seconds / small.cpu_seconds
        lines.append(f"| `{step}` | {small} | {large} | {baseline} | {growth:.1f}× | {large.log_gap_seconds:.0f} s |")
        has_failed |= large.gigabytes > MAX_GIGABYTES or growth > MAX_GROWTH
    print(*lines, sep="\n")
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
