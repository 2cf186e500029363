"""Configure the logs of flow runs: forward tailgraph's records to Prefect, and omit expected tracebacks."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from prefect.logging.handlers import APILogHandler

from graphstore.errors import InputError


@contextmanager
def forward_logs_to_prefect() -> Iterator[None]:
    """Send the log records of tailgraph's packages to the Prefect server too, while the context is open."""
    handler = APILogHandler()
    loggers = [logging.getLogger(name) for name in ("graphstore", "models", "flows")]
    for logger in loggers:
        logger.setLevel(logger.level or logging.INFO)
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeHandler(handler)


def _drop_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(record.exc_info[1], InputError | KeyboardInterrupt):
        record.exc_info = None
    return True


def suppress_expected_tracebacks() -> None:
    """Make Prefect log `InputError` and `KeyboardInterrupt` without a traceback. Other exceptions keep theirs."""
    for name in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine"):
        logging.getLogger(name).addFilter(_drop_traceback)
