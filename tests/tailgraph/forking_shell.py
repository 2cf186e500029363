"""A `Shell` whose `tailgraph` commands are forks of a process that has imported `tests/fork_preload.py`."""

import multiprocessing
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.tailgraph.shell import TIMEOUT_SECONDS, Shell


class ForkingShell(Shell):
    """A shell in which `run_command` forks `tailgraph`, unless a PYTHON* variable requires a new interpreter.

    `start_process` always starts a new interpreter.
    """

    def run_command(self, *command, cwd=None, **variables):
        if command[0] != "tailgraph" or any(name.startswith("PYTHON") for name in variables):
            return super().run_command(*command, cwd=cwd, **variables)
        context = multiprocessing.get_context("forkserver")
        with TemporaryDirectory() as output_directory:
            output_paths = [Path(output_directory, name) for name in ("stdout", "stderr")]
            arguments = command, self.build_environment(variables), cwd or self.working_directory, output_paths
            process = context.Process(target=_run_main, args=arguments)
            process.start()
            try:
                process.join(TIMEOUT_SECONDS)
            finally:
                process.kill()
                process.join()
            return subprocess.CompletedProcess(command, process.exitcode, *map(Path.read_text, output_paths))


def _run_main(command, environment, working_directory, output_paths):
    for descriptor, path in enumerate(output_paths, start=1):
        with path.open("w") as file:
            os.dup2(file.fileno(), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(working_directory)
    sys.argv = [str(word) for word in command]
    import_module("tailgraph.cli").main()
