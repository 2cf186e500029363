"""Runs the installed commands in subprocesses, with an isolated working directory and Prefect home."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tomllib
from contextlib import contextmanager, suppress
from pathlib import Path

from graphstore.manifest import list_built_in_manifests

TINY_OVERRIDES = {"epochs": 1, "members": 1, "pretrain_epochs": 0, "least_steps": 4}
TINY_OPTIONS = [f"--set={key}={value}" for key, value in TINY_OVERRIDES.items()]
TIMEOUT_SECONDS = 600  # only ends a command that hangs


class Shell:
    """A user's project directory and environment variables, both under `base_directory`.

    The project has modules named like tailgraph's packages, which exit the process if a command imports them.
    The keyword arguments `variables` of each method are additional environment variables.
    """

    def __init__(self, base_directory):
        self.working_directory = base_directory / "project"
        (self.working_directory / "flows").mkdir(parents=True)
        for module in ("models.py", "queries.py", "flows/__init__.py"):
            (self.working_directory / module).write_text(f"raise SystemExit('imported the user\\'s {module}')\n")
        self.prefect_home = base_directory / "prefect"
        self.home = self.working_directory / ".tailgraph"
        self.environment = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PREFECT_HOME": str(self.prefect_home),
            "PREFECT_RUNNER_POLL_FREQUENCY": "1",
            "DO_NOT_TRACK": "1",
            "OMP_NUM_THREADS": "1",  # more threads slow a tiny model down on a busy machine
            "PYTHONDONTWRITEBYTECODE": "",  # otherwise every command would compile its modules again
            "COLUMNS": "200",
        }

    def build_environment(self, variables):
        """Return all environment variables of a command."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        return inherited | self.environment | variables

    def _build_subprocess_options(self, variables):
        return {"env": self.build_environment(variables), "text": True, "stdin": subprocess.DEVNULL}

    def run_command(self, *command, cwd=None, **variables):
        """Run `command` and return its `CompletedProcess`."""
        options = self._build_subprocess_options(variables)
        return subprocess.run(
            command, cwd=cwd or self.working_directory, capture_output=True, timeout=TIMEOUT_SECONDS, **options
        )

    def run_expecting_success(self, *command, **options):
        """Run `command`, assert that it exits with code 0, and return its `CompletedProcess`."""
        result = self.run_command(*command, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    def run_json_command(self, *arguments, **variables):
        """Run `tailgraph` with `arguments` and --json, and return the parsed output."""
        return json.loads(self.run_expecting_success("tailgraph", *arguments, "--json", **variables).stdout)

    def run_expecting_error(self, *arguments, **variables):
        """Run `tailgraph` with `arguments`, assert that it exits with code 2 and one error message, and return that."""
        result = self.run_command("tailgraph", *arguments, "--json", **variables)
        assert (result.returncode, result.stdout) == (2, ""), result.stderr
        assert "Traceback" not in result.stderr
        assert result.stderr.count("Error") == 1, result.stderr
        message = result.stderr.splitlines()[-1]
        assert message.startswith("Error: ")
        return message

    @contextmanager
    def start_process(self, *command, cwd=None, stderr=subprocess.PIPE, **variables):
        """Start `command` in a new process group, like a terminal's foreground job. Kill the group on exit."""
        with subprocess.Popen(
            command,
            cwd=cwd or self.working_directory,
            stdout=subprocess.PIPE,
            stderr=stderr,
            start_new_session=True,
            # If pytest runs in the background, SIGINT is ignored, and the child would inherit that.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **self._build_subprocess_options(variables),
        ) as process:
            try:
                yield process
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def copy_sample(self, name="shop"):
        """Copy the sample into the working directory as the dataset `name`, and return the copy's directory."""
        directory = Path(shutil.copytree(list_built_in_manifests()["sample"].parent, self.working_directory / name))
        manifest_path = directory / "dataset.toml"
        manifest_path.write_text(manifest_path.read_text().replace('name = "sample"', f'name = "{name}"'))
        return directory


def interrupt_process_group(process):
    """Send SIGINT to the group of `process`, assert that the whole group exits, and return the unread output."""
    os.killpg(process.pid, signal.SIGINT)
    stdout, stderr = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 130, stderr
    with suppress(ProcessLookupError):
        os.killpg(process.pid, 0)
        raise AssertionError(f"a child of process {process.pid} is still running")
    return stdout, stderr


@contextmanager
def start_scheduler(shell, *arguments):
    """Start `tailgraph schedule`, set PREFECT_API_URL in `shell` to its server, and yield the deployments' names."""
    log_path = shell.working_directory.parent / "schedule.log"
    command = "tailgraph", "schedule", *arguments, "--port=0", "--json"
    with log_path.open("w") as stderr, shell.start_process(*command, stderr=stderr) as process:
        ready_line = process.stdout.readline()
        assert ready_line, log_path.read_text()
        shell.environment["PREFECT_API_URL"] = json.loads(ready_line)["api_url"]
        yield json.loads(ready_line)["deployments"]
        _, password = read_prefect_credentials(shell)
        assert interrupt_process_group(process)[0] == ""
    assert "Traceback" not in log_path.read_text()
    assert password not in log_path.read_text() + ready_line + (shell.prefect_home / "profiles.toml").read_text()


def read_prefect_credentials(shell):
    """Return the user name and password in the active Prefect profile of `shell`."""
    profiles = tomllib.loads((shell.prefect_home / "profiles.toml").read_text())
    return tuple(profiles["profiles"][profiles["active"]]["PREFECT_API_AUTH_STRING"].split(":"))


def drop_dialogues(dataset_directory):
    """Remove the `dialogues` source from the manifest of a copy of the sample."""
    manifest_path = dataset_directory / "dataset.toml"
    manifest_path.write_text(manifest_path.read_text().replace('dialogues = "dialogues.jsonl"', ""))
