"""The memory limit of local Dask workers."""

import time

import psutil
import pytest

from flows.runtime import dask_cluster
from graphstore.errors import InputError

MEBIBYTE = 2**20


def test_task_near_memory_limit_finishes_and_task_above_it_fails(monkeypatch):
    def retain_memory_up_to(mebibytes):
        """Grow the worker to `mebibytes`, and keep the memory, as malloc does after a trial."""
        psutil.retained_memory = b"x" * (mebibytes * MEBIBYTE - psutil.Process().memory_info().rss)
        time.sleep(0.3 if mebibytes < 360 else 60)  # the worker's memory is sampled every 0.1 s

    monkeypatch.setattr(dask_cluster, "MEMORY_LIMIT", 400 * MEBIBYTE)
    with (
        pytest.raises(InputError, match=r"exceeded its worker's memory limit of 360\.00 MiB.*--workers"),
        dask_cluster.open_task_runner(None, 1) as runner,
    ):
        runner.client.submit(retain_memory_up_to, 320).result(120)
        assert runner.client.submit(abs, -1).result(120) == 1
        runner.client.submit(retain_memory_up_to, 800).result(120)


def test_workers_share_memory_of_machine(monkeypatch):
    monkeypatch.setattr(dask_cluster, "MEMORY_LIMIT", 8000 * MEBIBYTE)
    assert dask_cluster.compute_worker_memory_limit(4) == 1800 * MEBIBYTE
