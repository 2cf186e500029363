"""Runs `tailgraph serve` in a fork of a process that has imported it, which saves five seconds per start."""

import json
import multiprocessing
import os
import signal
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from graphstore.filesystem.polling import wait_until
from tailgraph.cli import main
from tests.tailgraph.service.http_client import TIMEOUT_SECONDS
from tests.tailgraph.service.special_characters import TOKEN


def _run_serve_command(arguments, environment, output_directory):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background pytest ignores it
    for descriptor, name in [(1, "stdout"), (2, "stderr")]:
        os.dup2(os.open(output_directory / name, os.O_WRONLY | os.O_APPEND), descriptor)
    sys.argv = ["tailgraph", "serve", *arguments, "--port=0", "--json"]
    main()


class ServiceProcess:
    """A `tailgraph serve` that leads its own process group and requires `TOKEN`."""

    def __init__(self, workspace, arguments, output_directory):
        self._stdout_path, self._stderr_path = output_directory / "stdout", output_directory / "stderr"
        self._stdout_path.touch()
        self._stderr_path.touch()
        environment = os.environ | {"TAILGRAPH_HOME": str(workspace.home), "TAILGRAPH_TOKEN": TOKEN}
        context = multiprocessing.get_context("forkserver")
        self.process = context.Process(target=_run_serve_command, args=[arguments, environment, output_directory])
        self.process.start()

    def read_stdout(self):
        return self._stdout_path.read_text()

    def read_stderr(self):
        return self._stderr_path.read_text()

    def wait_for_url(self):
        def has_printed_or_exited():
            return self.read_stdout().endswith("\n") or not self.process.is_alive()

        wait_until(has_printed_or_exited, TIMEOUT_SECONDS, interval_seconds=0.02)
        assert self.read_stdout(), self.read_stderr()
        return json.loads(self.read_stdout())["url"]

    def wait_for_exit_code(self):
        self.process.join(TIMEOUT_SECONDS)
        return self.process.exitcode

    def kill_process_group(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()  # it may not have created its group yet
        self.process.join()


@contextmanager
def start_service(workspace, *arguments):
    """Start `tailgraph serve` with `arguments`, and yield its `ServiceProcess`. Send SIGKILL to its group on exit."""
    with tempfile.TemporaryDirectory() as output_directory:
        service = ServiceProcess(workspace, arguments, Path(output_directory))
        try:
            yield service
        finally:
            service.kill_process_group()
