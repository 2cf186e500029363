"""Runs the docs' commands in forks of one process, so that torch and Prefect are imported only once.

`tailgraph`, `prefect` and `python` run as typed, except that:

- every training is reduced by `SMALL_OVERRIDES`;
- `serve` and `schedule` return once healthy, and keep running until the test ends; `serve` binds to 127.0.0.1;
- `prefect deployment run` creates the flow run on the server, but schedules it one day later.

Built-in studies, benchmarks and `PARSE_ONLY_PROGRAMS` are only parsed. Studies are also validated against the sample.
"""

import json
import logging
import os
import re
import runpy
import signal
import socket
import socketserver
import sys
import threading
import time
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import httpx

from tests.docs.command_validation import parse_tailgraph_arguments, validate_command

SMALL_OVERRIDES = {"epochs": 1, "members": 1, "pretrain_epochs": 0, "reply_epochs": 1, "least_steps": 4, "refit": False}
PARSE_ONLY_PROGRAMS = ("make", "pip", "uv", "docker", "dask")
PROGRAMS = ("tailgraph", "prefect", "python", *PARSE_ONLY_PROGRAMS)
_PRELOADED_MODULES = "scipy.stats rdflib prefect.flow_engine prefect.cli tailgraph.cli tests.fork_preload"


def stop_server(pid_path):
    """Send SIGINT to the process whose id is in the file `pid_path`, if it exists, and wait until it exits."""
    with suppress(FileNotFoundError, ProcessLookupError):
        pid = int(pid_path.read_text())
        pid_path.unlink()
        os.kill(pid, signal.SIGINT)
        for _ in range(1200):
            os.kill(pid, 0)
            time.sleep(0.1)
        raise AssertionError(f"{pid_path.stem} did not stop")


class ForkingServer(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    """A Unix socket server that forks for each request."""


class CommandHandler(socketserver.StreamRequestHandler):
    """A handler that runs one command of `relay.py` with that client's streams, environment and directory."""

    def handle(self):
        for target_descriptor, descriptor in enumerate(socket.recv_fds(self.request, 1, 3)[1]):
            os.dup2(descriptor, target_descriptor)
            os.close(descriptor)
        sys.argv, environment, working_directory = json.loads(self.rfile.readline())
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(working_directory)
        sys.path[:0] = [str(Path(path).resolve()) for path in environment.get("PYTHONPATH", "").split(":") if path]
        program = Path(sys.argv[0]).name
        self.run_and_send_exit_code(
            lambda: (
                validate_command(sys.argv)
                if program in PARSE_ONLY_PROGRAMS
                else getattr(self, f"run_{program}")(sys.argv[1:])
            )
        )

    def run_and_send_exit_code(self, action):
        """Call `action` and send its exit code to the client."""
        exit_code = 0
        try:
            action()
        except SystemExit as exit_request:
            exit_code = exit_request.code or 0
        except Exception:
            traceback.print_exc()
            exit_code = 1
        sys.stdout.flush()
        with suppress(BrokenPipeError):  # for a server, the client exited after the health check
            self.wfile.write(f"{exit_code}\n".encode())

    def run_tailgraph(self, arguments):
        from tailgraph.cli import main

        _patch_training_size()
        name, parameters = arguments[0], parse_tailgraph_arguments(arguments)
        if name == "experiment" and parameters.get("name") and not parameters["name"].endswith(".toml"):
            return _validate_study(parameters)
        if name == "serve" and parameters:
            sys.argv += ["--host=127.0.0.1", f"--port={os.environ['DOCS_PORT']}"]
        if name in ("serve", "schedule") and parameters:
            self._return_when_ready(name)
        return main()

    def _return_when_ready(self, name):
        """Stop the previous server `name`, and let the client exit once the URL that this one prints is healthy."""
        pid_path = Path(os.environ["DOCS_SOCKET"]).with_name(f"{name}.pid")
        stop_server(pid_path)
        pid_path.write_text(str(os.getpid()))
        read_descriptor, write_descriptor = os.pipe()
        os.dup2(write_descriptor, 1)

        def check_health():
            url = re.search(r"http://[\d.]+:\d+(/api)?", os.read(read_descriptor, 10_000).decode())[0]
            httpx.get(f"{url}/health", timeout=60).raise_for_status()

        threading.Thread(target=self.run_and_send_exit_code, args=[check_health], daemon=True).start()

    def run_prefect(self, arguments):
        if arguments[:2] == ["deployment", "run"]:
            validate_command(sys.argv)
            sys.argv = [word for word in sys.argv if word != "--watch"] + ["--start-in", "1 day"]
        import_module("prefect.cli").app()

    def run_python(self, arguments):
        if arguments[0] == "-m" and arguments[1].startswith(("benchmarks", "pip", "venv")):
            return validate_command(sys.argv)
        _patch_training_size()
        if arguments[0] == "-m":
            sys.argv = arguments[1:]
            return runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        if arguments[0] in ("-c", "-"):
            sys.argv = [arguments[0], *arguments[1 + (arguments[0] == "-c") :]]
            return exec(arguments[1] if arguments[0] == "-c" else sys.stdin.read(), {"__name__": "__main__"})
        sys.argv = arguments
        return runpy.run_path(arguments[0], run_name="__main__")


def _patch_training_size():
    """Make every model config apply `SMALL_OVERRIDES` after it has validated the command's options."""
    from models.config import ModelConfig

    validate_values = ModelConfig.validate_values.__func__

    def validate_and_override(cls, *arguments):
        return validate_values(cls, *arguments).model_copy(
            update={key: SMALL_OVERRIDES[key] for key in SMALL_OVERRIDES.keys() & cls.model_fields}
        )

    ModelConfig.validate_values = classmethod(validate_and_override)


def _validate_study(parameters):
    from flows.jobs.studies import load_validated_study
    from graphstore.filesystem.settings import parse_assignments

    load_validated_study(parameters["name"], "sample", None, parse_assignments(parameters["assignments"] or ()))


if __name__ == "__main__":
    for module in _PRELOADED_MODULES.split():
        import_module(module)
    logging.getLogger().handlers.clear()  # Prefect adds a handler on import, unless a command has added one first
    with ForkingServer(os.environ["DOCS_SOCKET"], CommandHandler) as fork_server:
        print("ready", flush=True)
        fork_server.serve_forever(0.1)
