"""Measure the time and peak memory of every command, flow and endpoint: `make bench`, or `make bench ARGS=sample`.

Each command runs as a subprocess in a new workspace. Parts other than `store` run on the first engine only.
Networks train for one epoch, unless --defaults is given. The real datasets are read from TAILGRAPH_DATA, or downloaded.
Each measurement is merged into --output at once, and at the end that file's contents are printed as Markdown.
"""

import argparse
import json
import os
import re
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from urllib.parse import quote

from benchmarks.timing import (
    REQUEST_COUNT,
    CommandTimer,
    list_child_pids,
    make_measurement,
    measure_median_latency,
    read_peak_megabytes,
)
from tailgraph import local_neo4j

PROJECT_DIRECTORY, BIN_DIRECTORY = Path(__file__).parents[1], Path(sys.executable).parent
TAILGRAPH_EXECUTABLE = BIN_DIRECTORY / "tailgraph"
GENERATED_SCALES = {"generated-1": 1, "generated-10": 10}  # multiples of ReDial's size
DATASETS = ["sample", "lastfm", "dbbook", "tgredial", "redial", *GENERATED_SCALES]
PARTS = ["start", "store", "models", "flows"]  # `DatasetBenchmark` has a method measure_PART for each
ONE_EPOCH_OVERRIDES = {"epochs": 1, "members": 1, "refit": False}
WATCH_FLAGS = "--watch", "--watch-interval=1"
POPULAR_ITEMS_QUERY = (
    "MATCH (i:Item) WHERE i.dataset = $name RETURN i.id AS id, i.name AS title "
    f"ORDER BY i.popularity DESC, i.hash LIMIT {REQUEST_COUNT + 1}"
)
STUDY_TOML = """title = "Counting"
seeds = [0]
[[comparison]]
title = "One system"
metrics = ["recall@10", "coverage@10"]
systems = [{ name = "popularity", model = "popularity" }]
"""


class DatasetBenchmark:
    """The measurements of one dataset on one engine. Each is passed to `record_measurement` with its step's name."""

    def __init__(self, dataset_name, working_directory, environment, record_measurement, model_overrides):
        self.dataset_name, self.working_directory, self.environment = dataset_name, working_directory, environment
        self.record_measurement, self.model_overrides = record_measurement, model_overrides
        self.timer = CommandTimer(working_directory, environment)
        self.dataset_argument = dataset_name
        if dataset_name in GENERATED_SCALES:
            self.dataset_argument = str(working_directory / dataset_name)
            arguments = "-m", "benchmarks.large", self.dataset_argument, f"--scale={GENERATED_SCALES[dataset_name]}"
            CommandTimer(PROJECT_DIRECTORY, environment).time_command(sys.executable, *arguments)

    def run_command(self, step, *arguments, stdin_text=""):
        """Run `tailgraph` with `arguments` and return its JSON output. Record the measurement unless `step` is None."""
        output, measurement = self.timer.time_command(TAILGRAPH_EXECUTABLE, *arguments, "--json", stdin_text=stdin_text)
        if step:
            self.record_measurement(step, measurement)
        return json.loads(output)

    def query_popular_items(self, step=None):
        """Return the id and title of the most popular items."""
        return self.run_command(step, "query", POPULAR_ITEMS_QUERY, "-p", f"name={self.dataset_name}")

    def measure_start(self):
        """Measure `check`, and `init` on generated data. On the sample, also measure imports, `--help` and `demo`.

        A library's import time is a lower bound for every command that needs that library.
        """
        if self.dataset_name == "sample":
            for module in ("typer", "ladybug", "neo4j", "torch", "prefect.flow_engine"):
                _, measurement = self.timer.time_command(sys.executable, "-c", f"import {module}")
                self.record_measurement(f"`import {module}`", measurement)
            self.record_measurement("`--help`", self.timer.time_command(TAILGRAPH_EXECUTABLE, "--help")[1])
            demo_variables = {"TAILGRAPH_HOME": str(self.working_directory / "demo"), "NEO4J_URI": ""}
            demo_timer = CommandTimer(self.working_directory, self.environment | demo_variables)
            self.record_measurement("`demo`", demo_timer.time_command(TAILGRAPH_EXECUTABLE, "demo")[1])
        if self.dataset_name in GENERATED_SCALES:
            manifest_path = Path(self.dataset_argument, "dataset.toml")
            original_manifest = manifest_path.read_bytes()
            self.run_command("`init`", "init", self.dataset_argument, "--force")
            manifest_path.write_bytes(original_manifest)
        self.run_command("`check`", "check", self.dataset_argument)

    def measure_store(self):
        """Measure the ETL commands and the commands that read the store."""
        for command in ("ingest", "materialize", "export"):
            self.run_command(f"`{command}`", command, self.dataset_argument)
        self.run_command("`ingest`, nothing changed", "ingest", self.dataset_argument)
        item = self.query_popular_items("`query`")[0]
        query_parameters = f"-pdataset={self.dataset_name}", f"-pitem={json.dumps(item['id'])}"
        self.run_command("`query --saved`", "query", "--saved=item_hyperedges", *query_parameters)
        self.run_command("`show`", "show", self.dataset_argument, item["title"])
        self.run_command("`status`", "status")
        self.run_command("`doctor`", "doctor")

    def measure_models(self):
        """Measure training, evaluation, recommendation and the HTTP endpoints."""
        train_arguments = "train", self.dataset_argument
        override_flags = [f"--set={key}={json.dumps(value)}" for key, value in self.model_overrides.items()]
        baseline_run = self.run_command("`train`, popularity", *train_arguments, "--model=popularity")["run"]
        run = self.run_command("`train`", *train_arguments, *override_flags)["run"]
        self.run_command("`evaluate`", "evaluate", run)
        self.run_command("`compare`", "compare", baseline_run, run)
        items = self.query_popular_items()
        messages = [f"I liked {item['title']}. Anything like it?" for item in items]
        self.run_command("`recommend`", "recommend", run, "--say", messages[0])
        self.run_command("`chat`, five turns", "chat", run, stdin_text="\n".join(messages[:5]))
        bodies = [{"messages": [{"role": "user", "text": text}]} for text in messages]
        requests_by_endpoint = {
            "POST /recommend": [("/recommend", body) for body in bodies],
            "POST /chat": [("/chat", body | {"tail": 1}) for body in bodies],
            "GET /items": [(f"/items?q={quote(item['title'][:-1].lower())}", None) for item in items],
            "GET /items/ID/hyperedges": [(f"/items/{quote(item['id'])}/hyperedges", None) for item in items],
            **{f"GET {path}": [(path, None)] * REQUEST_COUNT for path in ("/about", "/health", "/")},
        }
        serve_command = TAILGRAPH_EXECUTABLE, "serve", run, "--port=0", "--json"
        with self.timer.start_server(*serve_command) as (server, server_info, seconds):
            latencies = {
                endpoint: measure_median_latency(server_info["url"], requests)
                for endpoint, requests in requests_by_endpoint.items()
            }
            self.record_measurement("`serve`, until ready", make_measurement(seconds, read_peak_megabytes(server.pid)))
        for endpoint, measurement in latencies.items():
            self.record_measurement(f"`{endpoint}`", measurement)

    def measure_flows(self):
        """Measure the flows and deployments. The snapshot exists already, so the results show Prefect's overhead."""
        self.run_command("`run`, popularity", "run", self.dataset_argument, "--model=popularity")
        (self.working_directory / "study.toml").write_text(STUDY_TOML)
        self.run_command("`experiment`, popularity", "experiment", "study.toml", "--dataset", self.dataset_argument)
        default_parameters = ["-p", f"overrides={json.dumps(self.model_overrides)}"]
        parameters_by_flow = {"etl": [], "pipeline": ["-p", "model=popularity"]}
        schedule_command = TAILGRAPH_EXECUTABLE, "schedule", self.dataset_argument, "--port=0", "--json"
        with self.timer.start_server(*schedule_command) as (server, server_info, seconds):
            startup_measurement = make_measurement(seconds, read_peak_megabytes(server.pid))
            self.record_measurement("`schedule`, until ready", startup_measurement)
            client_environment = self.environment | {"PREFECT_API_URL": server_info["api_url"]}
            client_timer = CommandTimer(self.working_directory, client_environment)
            for deployment in server_info["deployments"]:
                flow = deployment.partition("/")[0]
                parameters = parameters_by_flow.get(flow, default_parameters)
                _, measurement = client_timer.time_command(
                    BIN_DIRECTORY / "prefect", "deployment", "run", deployment, *parameters, *WATCH_FLAGS
                )
                self.record_measurement(f"deployment `{flow}`", make_measurement(measurement["seconds"]))

    def measure_removal(self):
        """Measure the removal of the dataset from the store."""
        self.run_command("`remove` of the dataset", "remove", "dataset", self.dataset_name, "--yes")


def measure_dataset(dataset_name, engine, parts, record_measurement, model_overrides):
    """Measure `parts` in a temporary workspace, with a dedicated server if `engine` is "neo4j"."""
    with ExitStack() as stack:
        working_directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tailgraph-")))
        environment = {
            key: value for key, value in os.environ.items() if not re.match("NEO4J_|PREFECT_|TAILGRAPH_T", key)
        }
        environment["TAILGRAPH_HOME"] = str(working_directory / "workspace")
        environment["PREFECT_HOME"] = str(working_directory / "prefect")
        if data_directory := environment.get("TAILGRAPH_DATA"):
            environment["TAILGRAPH_DATA"] = str(Path(data_directory).resolve())
        if engine == "neo4j":
            jar_directory = local_neo4j.download_jars(PROJECT_DIRECTORY / ".neo4j")
            environment |= stack.enter_context(
                local_neo4j.run_server(jar_directory, working_directory / "neo4j", *local_neo4j.find_free_ports(2))
            )
        benchmark = DatasetBenchmark(dataset_name, working_directory, environment, record_measurement, model_overrides)
        for part in parts:
            getattr(benchmark, f"measure_{part}")()
        if "store" in parts:
            benchmark.measure_removal()
        if engine == "neo4j":
            (server_pid,) = list_child_pids()
            record_measurement("the server's memory", make_measurement(0, read_peak_megabytes(server_pid)))


def format_measurement(measurement):
    """Return the time and memory of `measurement` as text, such as "3.4 s, 0.8 GB", omitting a missing value."""
    seconds, megabytes = measurement["seconds"], measurement["MB"]
    duration = f"{seconds * 1000:.1f} ms" if seconds < 0.1 else f"{seconds:.{1 if seconds < 20 else 0}f} s"
    memory = f"{megabytes / 1024:.{2 if megabytes < 100 else 1}f} GB" if megabytes else ""
    return ", ".join(filter(None, [duration if seconds else "", memory]))


def iter_markdown_lines(results):
    """Yield one table per engine, with a row for each step and a column for each dataset."""
    for engine, results_by_dataset in results.items():
        columns = {name: results_by_dataset[name] for name in DATASETS if name in results_by_dataset}
        yield f"\n| {engine} | {' | '.join(columns)} |"
        yield "|---" * (len(columns) + 1) + "|"
        for step in dict.fromkeys(step for column in columns.values() for step in column):
            cells = (format_measurement(column[step]) if step in column else "" for column in columns.values())
            yield f"| {step} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("datasets", nargs="*", default=DATASETS, help=", ".join(DATASETS))
    parser.add_argument("--engines", nargs="+", choices=["embedded", "neo4j"], default=["embedded", "neo4j"])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--defaults", action="store_true", help="train with the default settings")
    parser.add_argument("--output", type=Path, default=Path("bench.json"))
    arguments, results = parser.parse_args(), defaultdict(dict)
    if unknown_datasets := set(arguments.datasets) - set(DATASETS):
        parser.error(f"unknown dataset '{min(unknown_datasets)}'; choose from {', '.join(DATASETS)}")
    results |= json.loads(arguments.output.read_bytes()) if arguments.output.exists() else {}

    def record_measurement(dataset_name, engine, step, measurement):
        print(f"{dataset_name}, {engine}: {step}: {format_measurement(measurement)}", file=sys.stderr, flush=True)
        results[engine].setdefault(dataset_name, {})[step] = measurement
        arguments.output.write_text(json.dumps(results, indent=1))

    model_overrides = {} if arguments.defaults else ONE_EPOCH_OVERRIDES
    for dataset_name in arguments.datasets:
        for engine in arguments.engines:
            parts = [part for part in arguments.parts if part == "store" or engine == arguments.engines[0]]
            measure_dataset(
                dataset_name, engine, parts, partial(record_measurement, dataset_name, engine), model_overrides
            )
    print("\n".join(iter_markdown_lines(results)))


if __name__ == "__main__":
    main()
