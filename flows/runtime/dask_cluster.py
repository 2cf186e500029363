"""Start local Dask workers for a study's trials, or connect to an existing cluster."""

import ctypes
import logging
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import dask
import torch
from dask.system import CPU_COUNT
from dask.utils import format_bytes
from distributed import KilledWorker, LocalCluster
from distributed.system import MEMORY_LIMIT
from prefect.settings import get_current_settings
from prefect_dask.task_runners import DaskTaskRunner

from graphstore.errors import InputError
from models.tensors.device import choose_device

log = logging.getLogger(__name__)

_TRIAL_MEMORY_BYTES = 3 * 2**30
_WORKER_MEMORY_FRACTION = 0.9  # the rest is for the flow's process and the Prefect server
_LOCAL_CLUSTER_CONFIG = {
    "distributed.admin.tick.limit": "1h",
    "distributed.scheduler.allowed-failures": 1,  # one retry, in a new process that earlier trials have not grown
    # A worker holds no data that it could spill, so one that paused near its memory limit would never resume.
    "distributed.worker.memory.target": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
}
_MALLOPT_PARAMETERS = {-1: 2**30, -2: 2**26, -3: 2**25}  # M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD, in bytes
_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


def get_default_worker_count(device: str, thread_count: int) -> int:
    """Return one worker per GPU that `device` selects, or else as many as the CPU cores and the memory allow."""
    torch_device = choose_device(device)
    if torch_device.type == "cuda":
        return torch.cuda.device_count() if torch_device.index is None else 1
    return int(max(min(CPU_COUNT // thread_count, MEMORY_LIMIT // _TRIAL_MEMORY_BYTES), 1))


def configure_malloc() -> None:
    """Raise glibc's malloc thresholds, so that this process reuses the memory of freed tensors.

    Dask sets MALLOC_TRIM_THRESHOLD_, which makes glibc mmap every tensor. The page faults halve a trial's speed.
    """
    if platform.libc_ver()[0] == "glibc":
        for parameter, size in _MALLOPT_PARAMETERS.items():
            ctypes.CDLL(None).mallopt(parameter, size)


def check_server_reachability(cluster_address: str) -> None:
    """Raise `InputError` if the cluster is remote but the Prefect server, which its workers report to, is local."""
    api_url = get_current_settings().api.url
    cluster_url = cluster_address if "://" in cluster_address else f"tcp://{cluster_address}"
    is_cluster_local = urlsplit(cluster_url).hostname in _LOOPBACK_HOSTS
    if not is_cluster_local and (not api_url or urlsplit(api_url).hostname in _LOOPBACK_HOSTS):
        raise InputError("The workers of --cluster need a Prefect server that they can reach. Set PREFECT_API_URL.")


def compute_worker_memory_limit(worker_count: int) -> int:
    """Return each local worker's share, in bytes, of the memory of the machine or of its container's cgroup."""
    return int(MEMORY_LIMIT * _WORKER_MEMORY_FRACTION / worker_count)


@contextmanager
def _start_local_cluster(worker_count: int) -> Iterator[LocalCluster]:
    memory_limit = compute_worker_memory_limit(worker_count)
    log.info("Starting %d local workers with %s of memory each", worker_count, format_bytes(memory_limit))
    with (
        dask.config.set(_LOCAL_CLUSTER_CONFIG),
        LocalCluster(
            n_workers=worker_count,
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,  # a temporary TLS certificate; without it, any local account could submit code
            dashboard_address=None,
            # Without an explicit address, the scheduler's HTTP server would listen on every interface.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            memory_limit=memory_limit,
            # A heartbeat that races the shutdown is logged as an error. A trial's errors arrive through its future.
            silence_logs=logging.CRITICAL,
            env={"PYTHONSAFEPATH": "1", "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL"},
        ) as cluster,
    ):
        yield cluster


@contextmanager
def open_task_runner(cluster_address: str | None, worker_count: int) -> Iterator[DaskTaskRunner]:
    """Yield a task runner for the scheduler at `cluster_address`, or else for `worker_count` new local workers.

    Raise `InputError` if the block fails because a task repeatedly killed its worker.
    """
    with ExitStack() as stack:
        if cluster_address:
            runner = DaskTaskRunner(address=cluster_address, client_kwargs={"timeout": 10})
        else:
            runner = DaskTaskRunner(cluster=stack.enter_context(_start_local_cluster(worker_count)))
        stack.enter_context(runner)
        try:
            thread_count_by_worker = runner.client.nthreads()
        except OSError, ValueError:
            raise InputError(
                f"No Dask scheduler responds at {cluster_address}. Start one, or leave out --cluster."
            ) from None
        if not thread_count_by_worker:
            log.info("Waiting for a worker to join %s", cluster_address)
        try:
            yield runner
        except KilledWorker as error:
            memory_events = runner.client.get_events("worker-restart-memory")
            cause = (
                f"exceeded its worker's memory limit of {format_bytes(error.last_worker.memory_limit)}"
                if any(event["worker"] == error.last_worker.address for _, event in memory_events)
                else "repeatedly crashed its worker, possibly for lack of memory"
            )
            raise InputError(
                f"A trial {cause}. Use fewer workers (--workers) or a machine with more memory. "
                "Finished trials are kept."
            ) from None
