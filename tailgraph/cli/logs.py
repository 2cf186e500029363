"""Logging configuration of the command line. Logs and progress messages go to standard error."""

import logging
import sys

from tailgraph.reports.escaping import escape_control_characters


class StderrHandler(logging.Handler):
    """A handler that prints each record to the current `sys.stderr`, with control characters escaped."""

    def emit(self, record: logging.LogRecord) -> None:
        # The stream is looked up per record: a progress bar replaces sys.stderr to print messages above itself.
        print(escape_control_characters(self.format(record)), file=sys.stderr)


def log_to_stderr() -> None:
    """Send the project's logs, from level INFO, to standard error.

    The handler is on the root logger, which stops Prefect from adding a console handler of its own.
    """
    logging.basicConfig(format="%(message)s", handlers=[StderrHandler()])
    for package in ("graphstore", "models", "flows", "tailgraph"):
        logging.getLogger(package).setLevel(logging.INFO)


def hide_prefect_logs() -> None:
    """Filter Prefect's and Dask's records out of the console log.

    A failed flow still raises its exception, and the Prefect server still receives the full log.
    """
    for handler in logging.getLogger().handlers:
        handler.addFilter(lambda record: not record.name.startswith(("prefect", "distributed")))
