"""Compare the cost of small changes with that of a full build: `python -m benchmarks.incremental_etl`.

The data is a generated shop. The CPU seconds include all child processes, such as the Neo4j and Prefect servers.
"""

import argparse
import importlib
import json
import os
import shutil
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pandas as pd
import psutil

from benchmarks.etl_unchanged import time_commands, time_flow
from benchmarks.generated_shop import ShopGenerator
from graphstore import steps
from graphstore.events.log import EventLog, get_logs_directory
from graphstore.manifest import load_manifest
from graphstore.workspace import Workspace

APPENDED_SHARE = 0.001
BUILD_BY_INTERFACE = {
    "steps": lambda dataset: steps.build_dataset(Workspace.at(), load_manifest(dataset)),
    "commands": time_commands,
    "flow": time_flow,
}


def read_cpu_seconds():
    """Return the CPU time of this process and all its descendants, running or finished."""
    process = psutil.Process()
    return sum(sum(member.cpu_times()[:4]) for member in (process, *process.children(recursive=True)))


def iter_changes(generator, directory, order_count):
    """Yield the label of each change to the dataset in `directory`, after making it."""
    generator.write_dataset(directory)
    yield "full build"
    generator.generate_later_orders(order_count).to_csv(directory / "orders.csv", mode="a", header=False, index=False)
    yield "orders appended to the file"
    records = generator.generate_later_orders(order_count).to_dict("records")
    EventLog(Workspace.at(), "shop").add_feedback(records)
    yield "orders posted to the log"
    products = pd.read_csv(directory / "products.csv", dtype=str)
    products.loc[:19, ["price", "in_stock"]] = "9.99", "false"
    products.to_csv(directory / "products.csv", index=False)
    yield "20 prices and stock levels"
    products.tail(1).assign(item_id="new").to_csv(directory / "products.csv", mode="a", header=False, index=False)
    yield "a new product"


def check_snapshot(directory, fresh_workspace):
    """Assert that the workspace's snapshot equals that of a first build on an embedded store, and return its name."""
    workspace, manifest = Workspace.at(), load_manifest(directory)
    shutil.copytree(get_logs_directory(workspace), get_logs_directory(fresh_workspace))
    with mock.patch.dict(os.environ, NEO4J_URI=""):
        fresh_name = steps.build_dataset(fresh_workspace, manifest).name
    name = steps.find_snapshot(workspace, manifest).name
    assert name == fresh_name, (name, fresh_name)
    return name


def start_servers(stack, temporary_directory, arguments):
    """Start the servers that `arguments` need. Prefect reads its settings on import, so the imports are local."""
    if arguments.interface == "flow":
        os.environ.update(PREFECT_HOME=str(temporary_directory / "prefect"), PREFECT_API_URL="")
        from flows.runtime.password import get_local_password
        from flows.runtime.server import ensure_prefect_server

        api_url = stack.enter_context(ensure_prefect_server())
        os.environ.update(PREFECT_API_URL=api_url, PREFECT_API_AUTH_STRING=get_local_password())
    if arguments.neo4j:
        from benchmarks.etl_faults import start_dedicated_neo4j
        from tailgraph.local_neo4j import download_jars

        stack.enter_context(start_dedicated_neo4j(download_jars(Path(".neo4j")), temporary_directory / "neo4j"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--orders", type=int, default=1_000_000)
    parser.add_argument("--interface", choices=BUILD_BY_INTERFACE, default="steps")
    parser.add_argument("--neo4j", action="store_true")
    arguments = parser.parse_args()
    importlib.import_module("graphstore.export.snapshot")  # or only the full build would include the import of torch
    with ExitStack() as stack:
        temporary_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ.update(NEO4J_URI="", TAILGRAPH_HOME=str(temporary_directory / "workspace"))
        start_servers(stack, temporary_directory, arguments)
        directory, full_costs = temporary_directory / "shop", None
        for label in iter_changes(ShopGenerator(arguments.orders), directory, round(APPENDED_SHARE * arguments.orders)):
            start_time, start_cpu_seconds = time.perf_counter(), read_cpu_seconds()
            BUILD_BY_INTERFACE[arguments.interface](str(directory))
            costs = {"seconds": time.perf_counter() - start_time, "CPU seconds": read_cpu_seconds() - start_cpu_seconds}
            full_costs = full_costs or costs
            shares = {f"share of {unit}": cost / full_costs[unit] for unit, cost in costs.items()}
            print(json.dumps({label: {key: round(value, 3) for key, value in (costs | shares).items()}}), flush=True)
        name = check_snapshot(directory, Workspace.at(temporary_directory / "fresh"))
        print(json.dumps({"snapshot, equal to that of a fresh build": name}))


if __name__ == "__main__":
    main()
