"""The Uvicorn server for the application, in one process or in several that share a socket."""

import gc
import socket
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
import uvicorn
from threadpoolctl import threadpool_limits

from graphstore.filesystem.dataset_references import NAME_PREFIX
from graphstore.workspace import Workspace, is_latest_reference
from tailgraph.service.app import create_app
from tailgraph.service.binding import AccessPolicy
from tailgraph.service.http_protocol import BoundedHttpProtocol
from tailgraph.service.metrics import share_metrics_between_processes
from tailgraph.service.run_manager import RunManager
from tailgraph.service.worker_pool import WorkerPool

_MAX_CONNECTIONS = 1_000  # further connections get 503, which bounds the memory of queued requests
_SHUTDOWN_TIMEOUT_SECONDS = 10  # for the requests in progress


class ServedRun(NamedTuple):
    """The run that a service has started with."""

    directory: Path
    dataset: str


@dataclass(frozen=True)
class Service:
    """A service on a socket from `bind_socket`."""

    workspace: Workspace
    listener: socket.socket
    access: AccessPolicy
    hide_counts: bool = False

    def serve_run(self, run: str, worker_count: int, report_ready: Callable[[ServedRun], None]) -> None:
        """Serve `run` until a signal handler raises an exception. Call `report_ready` once all workers have loaded it.

        A single worker runs in this process.
        """
        if worker_count == 1:
            return self._run_worker(run, report_ready)
        gc.freeze()  # a collection in a worker would otherwise copy the memory pages of the imported modules
        pool = WorkerPool()
        with share_metrics_between_processes():
            try:
                # The first worker starts alone, so that only it reports an invalid run, and it selects the dataset.
                (served_run,) = pool.start_workers(partial(self._run_worker, run), 1)
                pinned_run = f"latest:{NAME_PREFIX}{served_run.dataset}" if is_latest_reference(run) else run
                target = partial(self._run_worker, pinned_run)
                pool.start_workers(target, worker_count - 1)
                report_ready(served_run)
                pool.replace_dead_workers(target)
            finally:
                self.listener.close()  # new connections are then refused, instead of waiting in the backlog
                pool.stop_workers(2 * _SHUTDOWN_TIMEOUT_SECONDS)

    def _run_worker(self, run: str, report_ready: Callable[[ServedRun], None]) -> None:
        # A batch's operations are too small for several threads, which spin between them and can triple the CPU time.
        torch.set_num_threads(1)
        threadpool_limits(1, "blas")
        run_manager = RunManager(self.workspace, run)
        server = make_server(run_manager, self.access, hide_counts=self.hide_counts)
        report_ready(ServedRun(run_manager.current_run.directory, run_manager.current_run.description.dataset))
        with run_manager.watch_latest_run():
            server.run([self.listener])


def make_server(run_manager: RunManager, access: AccessPolicy, *, hide_counts: bool = False) -> uvicorn.Server:
    """Return an unstarted server for the application. The caller runs it on a socket from `bind_socket`."""
    config = uvicorn.Config(
        create_app(run_manager, access, hide_counts=hide_counts),
        log_config=None,
        access_log=False,  # it would record users' search queries
        http=BoundedHttpProtocol,
        ws="none",
        lifespan="off",
        server_header=False,
        limit_concurrency=_MAX_CONNECTIONS,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)
