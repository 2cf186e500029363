"""Show the progress of a long step: as a Rich bar if standard error is a terminal, and otherwise as periodic logs."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import copy_context
from threading import Event, Lock, Thread

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn

log = logging.getLogger(__name__)

LOG_INTERVAL_SECONDS = 15.0

# Nested and concurrent steps share one display, which runs while it has a task.
_display = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    TaskProgressColumn(),
    TimeElapsedColumn(),
    TimeRemainingColumn(),
    console=Console(stderr=True),
    refresh_per_second=4,
    transient=True,
    redirect_stdout=False,
)
_display_lock = Lock()


@contextmanager
def show_progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Show the block's progress, and yield a function that adds to the completed count, which ends at `total`.

    Without `total`, it shows the elapsed time. A block shorter than `LOG_INTERVAL_SECONDS` logs nothing.
    """
    with (_show_bar if _display.console.is_terminal else _log_periodically)(description, total) as add_completed:
        yield add_completed


def track_progress[T](values: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield `values` and show their progress. `total` defaults to their length."""
    with show_progress(description, len(values) if total is None and isinstance(values, Sized) else total) as add_count:
        for value in values:
            yield value
            add_count(1)


@contextmanager
def _show_bar(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    with _display_lock:
        task_id = _display.add_task(description, total=total)
        _display.start()
    try:
        yield lambda count: _display.advance(task_id, count)
    finally:
        with _display_lock:
            if len(_display.task_ids) == 1:
                _display.stop()
            _display.remove_task(task_id)


@contextmanager
def _log_periodically(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    completed_count, start_time, is_finished = 0, time.monotonic(), Event()

    def add_completed(count: int) -> None:
        nonlocal completed_count
        completed_count += count

    def write_logs() -> None:
        while not is_finished.wait(LOG_INTERVAL_SECONDS):
            counts = f"{completed_count:,} of {total:,}" if total else "running"
            log.info("%s: %s after %.0f s", description, counts, time.monotonic() - start_time)

    # A thread also reports during one long library call. Prefect finds a record's flow run in the context.
    thread = Thread(target=copy_context().run, args=(write_logs,), daemon=True)
    thread.start()
    try:
        yield add_completed
    finally:
        is_finished.set()
        thread.join()
