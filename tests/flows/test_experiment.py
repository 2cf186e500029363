"""The `experiment` flow, on one local Dask worker and on an external cluster of two workers."""

import json
import os
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

from flows.runtime.dask_cluster import check_server_reachability
from graphstore.errors import InputError
from tests.tailgraph.shell import Shell

STUDY = """
title = "Widths"
learns_from = "interactions"
seeds = [0, 1]
set = { members = 1, epochs = 3, refit = false, graph.hyperedges = [] }

[[comparison]]
title = "Dimension"
metrics = ["recall@20", "coverage@10"]
systems = [{ name = "AWING", model = "awing" }]
option = "dim"
values = [8, 16, 32]
"""
TRIAL_COUNT = 6  # two seeds for each of three values


@pytest.mark.slow
def test_cluster_with_killed_worker_matches_single_local_worker(tmp_path, free_ports):
    shell, (port,) = Shell(tmp_path), free_ports(1)
    (shell.working_directory / "widths.toml").write_text(STUDY)
    local_report = Path(shell.run_json_command("experiment", "widths.toml", "--workers=1")["report"])

    address, storage_directory = f"tcp://127.0.0.1:{port}", tmp_path / "storage"
    bind_options = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"
    scheduler_command = "dask", "scheduler", f"--port={port}", *bind_options
    worker_command = "dask", "worker", address, "--no-nanny", "--nthreads=1", *bind_options
    cluster_options = f"--cluster={address}", f"--storage=file://{storage_directory}"
    with ExitStack() as stack, (tmp_path / "dask.log").open("w") as log_file:
        stack.enter_context(shell.start_process(*scheduler_command, stderr=log_file))
        workers = [stack.enter_context(shell.start_process(*worker_command, stderr=log_file)) for _ in range(2)]
        experiment = stack.enter_context(
            shell.start_process("tailgraph", "experiment", "widths.toml", *cluster_options, "--json")
        )
        assert any(line.startswith("Finished trial 1 ") for line in experiment.stderr)
        os.killpg(workers[0].pid, signal.SIGKILL)
        finished_count = len(list(storage_directory.glob("studies/trials/*-score-*.json")))
        assert finished_count < TRIAL_COUNT, "all trials finished before the worker was killed"
        stdout, stderr = experiment.communicate()
    assert experiment.returncode == 0, stderr
    cluster_report = Path(json.loads(stdout)["report"])
    assert cluster_report != local_report and cluster_report.read_text() == local_report.read_text()
    assert cluster_report.with_name("outcome.json").read_text() == local_report.with_name("outcome.json").read_text()
    assert not list(shell.home.glob("runs/*")), "a study's run is in runs/, where it could become `latest`"


def test_remote_cluster_requires_reachable_prefect_server():
    check_server_reachability("127.0.0.1:8786")
    with pytest.raises(InputError, match="PREFECT_API_URL"):
        check_server_reachability("tcp://dask.invalid:8786")
