"""Measure the requests that `POST /recommend` answers per CPU second of the server, then swap its run under load.

    python -m benchmarks.serving RUN [--baseline CHECKOUT --baseline-run DIRECTORY] [--seconds 4] [--rounds 3]

The baseline serves a run that it trained on the same dataset, and always gives reasons. All loads take turns in each
round, so that other work on the machine affects them equally. Each server uses a copy of its run in a temporary
workspace. Its memory is the proportional set size of its processes.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.baseline import CURRENT_CHECKOUT, add_baseline_argument, make_environment
from benchmarks.http_load import send_requests
from benchmarks.request_mix import generate_bodies
from graphstore.filesystem.run_records import format_current_time
from graphstore.workspace import Workspace
from models.advisor import Advisor
from models.metadata.results import write_json

CLIENT_COUNT = 16


class Server(NamedTuple):
    """A running service."""

    url: str
    process: psutil.Process
    home_directory: Path

    def read_cpu_seconds(self):
        """Return the CPU time of the process and its workers."""
        return sum(sum(member.cpu_times()[:2]) for member in (self.process, *self.process.children()))

    def read_megabytes(self):
        """Return the memory of the process and its workers. Each counts its share of a shared page."""
        return sum(member.memory_full_info().pss for member in (self.process, *self.process.children())) // 2**20


@dataclass
class Load:
    """One kind of load on one server, with the totals of its rounds."""

    server: Server
    label: str
    client_count: int
    extra_fields: dict
    replies: list = field(default_factory=list)
    cpu_seconds: float = 0
    wall_seconds: float = 0

    def run_round(self, bodies, duration_seconds):
        """Send `bodies` for `duration_seconds`, and add to the totals."""
        requests = (("/recommend", body | self.extra_fields) for body in bodies)
        start_cpu_seconds, start_time = self.server.read_cpu_seconds(), time.perf_counter()
        self.replies += send_requests(self.server.url, requests, self.client_count, duration_seconds)
        self.wall_seconds += time.perf_counter() - start_time
        self.cpu_seconds += self.server.read_cpu_seconds() - start_cpu_seconds

    @property
    def requests_per_cpu_second(self):
        """The throughput of all rounds."""
        return len(self.replies) / self.cpu_seconds

    def format_result(self):
        """Return one line with the throughput, the latency and the error count."""
        median, high = 1e3 * np.quantile([reply.seconds for reply in self.replies], [0.5, 0.95])
        return (
            f"{self.label}, {self.client_count} clients: {self.requests_per_cpu_second:.1f} requests a CPU second, "
            f"{len(self.replies) / self.wall_seconds:.1f} a second; median {median:.1f} ms, 95% {high:.1f} ms; "
            f"{sum(reply.run_name is None for reply in self.replies)} errors in {len(self.replies)}"
        )


def publish_run_copy(run_directory, home_directory, run_name):
    """Copy a run into the workspace at `home_directory` atomically, so that it becomes the latest run."""
    staging_directory = shutil.copytree(run_directory, home_directory / run_name)
    record_path = staging_directory / "run.json"
    write_json(record_path, json.loads(record_path.read_bytes()) | {"finished_at": format_current_time()})
    staging_directory.rename(home_directory / "runs" / run_name)


@contextmanager
def start_server(label, checkout, run_directory, *options):
    """Serve a copy of `run_directory` with the code of `checkout`, and print the time until it is ready."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        home_directory = Path(temporary_directory)
        (home_directory / "runs").mkdir()
        publish_run_copy(run_directory, home_directory, "first")
        command = [Path(sys.executable).with_name("tailgraph"), "serve", "latest", "--port", "0", "--json", *options]
        environment = make_environment(checkout, TAILGRAPH_HOME=temporary_directory, TAILGRAPH_TOKEN="")
        start_time = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
            try:
                server = Server(
                    json.loads(process.stdout.readline())["url"], psutil.Process(process.pid), home_directory
                )
                seconds = time.perf_counter() - start_time
                print(f"{label}: ready after {seconds:.1f} s and {server.read_cpu_seconds():.1f} CPU seconds")
                yield server
            finally:
                process.terminate()


def measure_loads(advisor, server, baseline_server, duration_seconds, round_count):
    """Print the results of each load. Those with one client run for half as long, after a warm-up of each server."""
    kinds = [(server, "with reasons", {}), (server, "reasons: false", {"reasons": False})]
    kinds += [(baseline_server, "baseline", {})] if baseline_server else []
    loads = [Load(target, label, count, fields) for count in (CLIENT_COUNT, 1) for target, label, fields in kinds]
    bodies_by_server = {target: generate_bodies(advisor, seed=0) for target, _, _ in kinds}
    for target, bodies in bodies_by_server.items():
        Load(target, "warm-up", CLIENT_COUNT, {}).run_round(bodies, duration_seconds)
    for _ in range(round_count):
        for load in loads:
            load.run_round(bodies_by_server[load.server], duration_seconds / (2 if load.client_count == 1 else 1))
    baseline_rates = {load.client_count: load.requests_per_cpu_second for load in loads if load.label == "baseline"}
    for load in loads:
        has_ratio = baseline_rates and load.server is server
        ratio = load.requests_per_cpu_second / baseline_rates[load.client_count] if has_ratio else None
        print(load.format_result() + (f"; {ratio:.1f} times the baseline" if ratio else ""))
    print(f"memory: {server.read_megabytes()} MB")


def run_swap_test(advisor, server, run_directory, swap_count):
    """Publish `swap_count` runs under requests to both routes, and print the errors and the memory after each swap."""
    paths, error_count, megabytes = ("/recommend", "/chat"), 0, []
    requests = ((paths[index % 2], body) for index, body in enumerate(generate_bodies(advisor, seed=1)))
    for swap_index in range(swap_count):
        new_run_name, run_names = f"swap-{swap_index}", []
        publish_run_copy(run_directory, server.home_directory, new_run_name)
        while not run_names or set(run_names) - {new_run_name, None}:  # until no worker serves the previous run
            run_names = [reply.run_name for reply in send_requests(server.url, requests, CLIENT_COUNT, 1)]
            error_count += run_names.count(None)
        time.sleep(2)
        megabytes.append(server.read_megabytes())
    print(f"{swap_count} swaps under requests: {error_count} errors; memory in MB after each: {megabytes}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    add_baseline_argument(parser)
    parser.add_argument("--baseline-run", type=Path, metavar="DIRECTORY", help="the baseline's run; by default RUN")
    parser.add_argument("--seconds", type=float, default=4, help="the duration of one load in one round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--swaps", type=int, default=3)
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    run_directory = Workspace.at().find_run(arguments.run)
    advisor = Advisor(run_directory)
    with ExitStack() as stack:
        workers_option = f"--workers={arguments.workers}"
        server = stack.enter_context(start_server("serve", CURRENT_CHECKOUT, run_directory, workers_option))
        baseline_server = arguments.baseline and stack.enter_context(
            start_server("baseline", arguments.baseline, arguments.baseline_run or run_directory)
        )
        measure_loads(advisor, server, baseline_server, arguments.seconds, arguments.rounds)
        if arguments.swaps:
            run_swap_test(advisor, server, run_directory, arguments.swaps)


if __name__ == "__main__":
    main()
