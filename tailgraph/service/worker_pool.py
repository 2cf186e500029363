"""A pool of forked worker processes that replaces dead ones.

Uvicorn's supervisor is not used: each of its workers imports torch again, and they outlive a killed parent.
"""

import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Never

from graphstore.errors import InputError
from graphstore.filesystem.polling import wait_until

log = logging.getLogger(__name__)

_RETRY_DELAY_SECONDS = 5  # after a replacement has failed to start

# A worker's main function. It calls its argument once it is ready, and runs until SIGTERM.
type WorkerTarget[T] = Callable[[Callable[[T], None]], None]


class WorkerPool:
    """The workers of this process, which must not have run a torch operation: OpenMP's threads do not survive forks."""

    def __init__(self) -> None:
        self._workers: list[BaseProcess] = []

    def start_workers[T](self, target: WorkerTarget[T], worker_count: int) -> list[T]:
        """Start `worker_count` workers, and return what they report once ready. Raise `InputError` if one fails."""
        pending_workers = [self._fork_worker(target) for _ in range(worker_count)]
        return [self._receive_report(*pending_worker) for pending_worker in pending_workers]

    def replace_dead_workers[T](self, target: WorkerTarget[T]) -> Never:
        """Start a worker for each one that exits. Raise `InputError` if that fails and no other worker is left."""
        worker_count = len(self._workers)
        while True:
            if len(self._workers) == worker_count:
                wait([worker.sentinel for worker in self._workers])
            try:
                self._remove_dead_workers()
                if len(self._workers) < worker_count:
                    self.start_workers(target, 1)
            except InputError as error:
                if not any(worker.is_alive() for worker in self._workers):
                    raise
                log.warning("Cannot replace a worker, retrying in %d s: %s", _RETRY_DELAY_SECONDS, error)
                time.sleep(_RETRY_DELAY_SECONDS)

    def stop_workers(self, timeout_seconds: float) -> None:
        """Send SIGTERM to all workers, and kill those that are still running after `timeout_seconds`."""
        deadline = time.monotonic() + timeout_seconds
        for worker in self._workers:
            worker.terminate()
        for worker in self._workers:
            worker.join(max(0, deadline - time.monotonic()))
            worker.kill()
            worker.join()

    def _fork_worker[T](self, target: WorkerTarget[T]) -> tuple[BaseProcess, Connection[Never, T | InputError]]:
        receiver, sender = multiprocessing.Pipe(duplex=False)
        with sender:
            worker = multiprocessing.get_context("fork").Process(target=_run_worker, args=[target, sender, os.getpid()])
            worker.start()
            self._workers.append(worker)
        return worker, receiver

    def _receive_report[T](self, worker: BaseProcess, receiver: Connection[Never, T | InputError]) -> T:
        with receiver:
            try:
                report = receiver.recv()
            except EOFError:
                worker.join()
                report = InputError(f"A worker exited with code {worker.exitcode} before it was ready.")
        if isinstance(report, InputError):
            worker.join()
            self._workers.remove(worker)
            raise report
        return report

    def _remove_dead_workers(self) -> None:
        for worker in [worker for worker in self._workers if not worker.is_alive()]:
            log.warning("The worker %d exited with code %d. Starting another one.", worker.pid, worker.exitcode)
            self._workers.remove(worker)


def _run_worker[T](target: WorkerTarget[T], sender: Connection[T | InputError, Never], parent_pid: int) -> None:
    def terminate_after_parent() -> None:
        wait_until(lambda: os.getppid() != parent_pid)
        os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C also reaches the parent, which then sends SIGTERM
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=terminate_after_parent, name="parent", daemon=True).start()
    try:
        target(sender.send)
    except InputError as error:
        sender.send(InputError(str(error)))  # a subclass may not be picklable
