"""The service's Prometheus metrics. Every label has a fixed set of values, so no request adds a series or an id."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from http import HTTPMethod
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics, generate_latest, values
from prometheus_client.core import InfoMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tailgraph.service.run_manager import RunManager

_DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
# The files are memory-mapped. On a full disk, a write to one would kill the process with SIGBUS.
_SHARED_MEMORY_DIRECTORY = Path("/dev/shm")
_DIRECTORY_PREFIX = "tailgraph-metrics-"
_LATENCY_BUCKET_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
_OTHER_LABEL = "other"


@contextmanager
def share_metrics_between_processes() -> Iterator[None]:
    """Make the `Metrics` of the processes that are forked in this context report their sum, including dead ones."""
    # A killed service leaves its directory unlocked. A running one locks it before it creates a file.
    for old_directory in {path.parent for path in _SHARED_MEMORY_DIRECTORY.glob(f"{_DIRECTORY_PREFIX}*/*.db")}:
        with suppress(OSError), _lock_directory(old_directory):
            shutil.rmtree(old_directory)
    with (
        tempfile.TemporaryDirectory(prefix=_DIRECTORY_PREFIX, dir=_SHARED_MEMORY_DIRECTORY) as directory,
        _lock_directory(Path(directory)),
    ):
        os.environ[_DIRECTORY_VARIABLE] = directory
        values.ValueClass = values.get_value_class()  # the library reads the variable only on import
        yield


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Hold a lock on `directory`, which forked processes inherit. Raise `BlockingIOError` if it is taken."""
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


class Metrics:
    """The counters of one application, and a collector of the run that it serves."""

    def __init__(self, run_manager: RunManager) -> None:
        disable_created_metrics()
        self._run_manager, self._registry = run_manager, CollectorRegistry()
        self._registry.register(self)
        is_shared = _DIRECTORY_VARIABLE in os.environ
        if is_shared:
            MultiProcessCollector(self._registry)
        registry = None if is_shared else self._registry
        self.requests = Counter(
            "tailgraph_http_requests", "Answered HTTP requests.", ["route", "method", "status"], registry=registry
        )
        self.request_seconds = Histogram(
            "tailgraph_http_request_duration_seconds",
            "Time from a request's headers to the start of its response.",
            ["route", "method"],
            buckets=_LATENCY_BUCKET_SECONDS,
            registry=registry,
        )
        self.events = Counter(
            "tailgraph_events", "Acknowledged records and deletions.", ["kind", "outcome"], registry=registry
        )

    def collect(self) -> Iterator[InfoMetricFamily]:
        """Yield the run that this process serves now."""
        description = self._run_manager.current_run.description
        labels = {"run": description.run, "dataset": description.dataset, "model": description.model}
        yield InfoMetricFamily("tailgraph_run", "The run that is being served.", labels)

    def format_text(self) -> bytes:
        """Return all metrics in Prometheus's text format."""
        return generate_latest(self._registry)


class MetricsMiddleware:
    """Middleware that counts and times each response. One that precedes routing, such as 401, has the route `other`."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics, self._get_series = app, metrics, cache(self._create_series)

    def _create_series(self, route: str, method: str, status: int) -> tuple[Counter, Histogram]:
        return self._metrics.requests.labels(route, method, status), self._metrics.request_seconds.labels(route, method)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass the request to the application, and record its response before the client can receive it."""
        start_time = time.perf_counter()

        async def record_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path_format", _OTHER_LABEL)
                method = scope["method"] if scope["method"] in HTTPMethod else _OTHER_LABEL
                counter, histogram = self._get_series(route, method, message["status"])
                counter.inc()
                histogram.observe(time.perf_counter() - start_time)
            await send(message)

        await self._app(scope, receive, record_and_send)
