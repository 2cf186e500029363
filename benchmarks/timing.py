"""Time subprocesses and HTTP requests.

This module imports only the standard library, because the peak memory of a child process starts at its parent's.
"""

import http.client
import json
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

REQUEST_COUNT = 30


def make_measurement(seconds, megabytes=None, cpu_seconds=None):
    """Return the JSON record of one measurement."""
    return {"seconds": round(seconds, 4), "MB": megabytes, "CPU seconds": cpu_seconds and round(cpu_seconds, 1)}


def read_peak_megabytes(pid):
    """Return the peak resident memory of the process `pid`, from Linux's /proc."""
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024


def list_child_pids():
    """Return the ids of the child processes that the main thread started, from Linux's /proc."""
    return Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()


class CommandTimer:
    """A runner that times commands in a fixed working directory and environment."""

    def __init__(self, working_directory, environment):
        self._popen_options = {"cwd": working_directory, "env": environment}

    def time_command(self, *command, stdin_text=""):
        """Run `command` and return its stdout and its measurement, with the peak memory of its largest process."""
        with tempfile.TemporaryFile() as stdout_file, tempfile.TemporaryFile() as stderr_file:
            start_time = time.perf_counter()
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=stdout_file, stderr=stderr_file, **self._popen_options
            )
            with process.stdin:
                process.stdin.write(stdin_text.encode())
            _, process.returncode, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start_time
            if process.returncode:
                stderr_file.seek(0)
                raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{stderr_file.read().decode()[-3000:]}")
            stdout_file.seek(0)
            measurement = make_measurement(seconds, usage.ru_maxrss // 1024, usage.ru_utime + usage.ru_stime)
            return stdout_file.read().decode(), measurement

    @contextmanager
    def start_server(self, *command):
        """Run a server that prints one line of JSON when it is ready, and interrupt it when the block ends.

        Yield its process, the parsed JSON and its start-up time in seconds.
        """
        start_time = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, **self._popen_options
        ) as process:
            try:
                yield process, json.loads(process.stdout.readline()), time.perf_counter() - start_time
            finally:
                process.send_signal(signal.SIGINT)


def measure_median_latency(url, requests):
    """Send the (path, body) pairs in `requests` on one connection, and measure the median latency after the first.

    A request with a body is a POST, and any other is a GET.
    """
    durations = []
    with closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:
        for path, body in requests:
            start_time = time.perf_counter()
            headers = {"Content-Type": "application/json"}
            connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
            response = connection.getresponse()
            response_body = response.read()
            assert response.status == 200, (path, response_body)
            durations.append(time.perf_counter() - start_time)
    return make_measurement(statistics.median(durations[1:]))
