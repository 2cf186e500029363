"""Measure the ETL commands on Neo4j, on generated data at multiples of ReDial's size.

    python -m benchmarks.neo4j_steps --scales 1 10 --baseline CHECKOUT

Each commit and scale gets a new server, which that commit's `tailgraph.local_neo4j` starts, so the figures include the
warm-up of its JVM. The baseline runs at the first scale only. Each measurement is printed as one line of JSON, and the
last lines give the ratios of the CPU seconds of the client and the server together.
"""

import argparse
import json
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from benchmarks.baseline import CURRENT_CHECKOUT, add_baseline_argument, make_environment
from benchmarks.timing import CommandTimer, read_peak_megabytes
from tailgraph import local_neo4j

TAILGRAPH_EXECUTABLE = Path(sys.executable).parent / "tailgraph"


@contextmanager
def run_checkout_server(checkout, directory):
    """Run the local Neo4j of `checkout` in `directory`, and yield its NEO4J_* variables and its Java process."""
    download_directory = CURRENT_CHECKOUT / ".neo4j"
    directory.mkdir()
    (directory / "jars").symlink_to(local_neo4j.download_jars(download_directory).parent)
    # Commits that support only Neo4j 5.26 read their jars from `lib`.
    (directory / "lib").symlink_to(local_neo4j.download_jars(download_directory, local_neo4j.LTS_RELEASE))
    bolt_port, http_port = local_neo4j.find_free_ports(2)
    command = sys.executable, "-m", "tailgraph.local_neo4j", directory, f"--bolt={bolt_port}", f"--http={http_port}"
    with subprocess.Popen(command, env=make_environment(checkout), stdout=subprocess.PIPE) as launcher:
        try:
            assert launcher.stdout.readline(), "Neo4j did not start"
            lines = (directory / "env").read_text().splitlines()
            (server,) = psutil.Process(launcher.pid).children()
            yield dict(line.removeprefix("export ").split("=") for line in lines), server
        finally:
            launcher.terminate()


def measure_commands(checkout, dataset_directory, description):
    """Print the measurement of each command together with `description`, and return the CPU seconds by command."""
    arguments_by_command = {command: [dataset_directory] for command in ("ingest", "materialize", "export")}
    dataset_name = tomllib.loads(Path(dataset_directory, "dataset.toml").read_text())["name"]
    arguments_by_command["remove"] = ["dataset", dataset_name, "--yes"]
    cpu_seconds = {}
    with (
        TemporaryDirectory(prefix="tailgraph-") as directory,
        run_checkout_server(checkout, Path(directory, "neo4j")) as (variables, server),
    ):
        environment = make_environment(checkout, TAILGRAPH_HOME=str(Path(directory, "workspace")), **variables)
        for command, arguments in arguments_by_command.items():
            server_seconds = -sum(server.cpu_times()[:2])
            _, client = CommandTimer(directory, environment).time_command(TAILGRAPH_EXECUTABLE, command, *arguments)
            server_seconds += sum(server.cpu_times()[:2])
            cpu_seconds[command] = client["CPU seconds"] + server_seconds
            figures = {"CPU seconds of Neo4j": round(server_seconds, 1), "MB of Neo4j": read_peak_megabytes(server.pid)}
            print(json.dumps(description | {"command": command} | client | figures), flush=True)
    return cpu_seconds


def print_ratios(title, numerators, denominators):
    """Print the ratio of two results of `measure_commands` for each command."""
    print(
        json.dumps({title: {command: round(numerators[command] / denominators[command], 1) for command in numerators}})
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--scales", nargs="+", type=float, default=[1, 10], help="multiples of ReDial's size")
    add_baseline_argument(parser)
    arguments = parser.parse_args()
    first_scale, baseline_seconds, seconds_by_scale = arguments.scales[0], None, {}
    for scale in arguments.scales:
        with TemporaryDirectory(prefix="tailgraph-") as directory:
            generator = sys.executable, "-m", "benchmarks.large", directory, f"--scale={scale}"
            subprocess.run(generator, env=make_environment(), check=True)
            if arguments.baseline and scale == first_scale:
                baseline_seconds = measure_commands(arguments.baseline, directory, {"baseline": True, "scale": scale})
            seconds_by_scale[scale] = measure_commands(CURRENT_CHECKOUT, directory, {"scale": scale})
    if baseline_seconds:
        print_ratios(f"times as fast at scale {first_scale:g}", baseline_seconds, seconds_by_scale[first_scale])
    for scale in arguments.scales[1:]:
        title = f"cost of scale {scale:g} over scale {first_scale:g}"
        print_ratios(title, seconds_by_scale[scale], seconds_by_scale[first_scale])


if __name__ == "__main__":
    main()
