"""Helpers that extract the stored fixtures and run commands in this process."""

import gc
import json
import os
import shutil
import tarfile
from datetime import UTC, datetime
from pathlib import Path

from typer.testing import CliRunner

from graphstore.errors import InputError
from models.advisor import Advisor
from tailgraph.cli import app

FIXTURE_DIRECTORY = Path(__file__).parents[3] / "fixtures"
SNAPSHOT_NAME = "sample-ce750bdf2cd3dab2"
HYCOREC_RUN_NAME, AWING_RUN_NAME = "20270104-170316-sample-hycorec-c1d1", "20270104-170329-sample-awing-d028"


def unpack_fixture(name, directory, prefix=""):
    """Extract the members of the archive `name` whose paths start with `prefix` into `directory`."""
    with tarfile.open(FIXTURE_DIRECTORY / f"{name}.tar.xz") as archive:
        archive.extractall(directory, [member for member in archive if member.name.startswith(prefix)], filter="data")


def invoke_cli(*arguments):
    """Run a command in this process, and return Typer's result."""
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def get_cli_output(*arguments):
    """Return the standard output of a command, or raise its exception."""
    result = invoke_cli(*arguments)
    if result.exception:
        raise result.exception
    return result.stdout


def get_cli_json(*arguments):
    """Return the parsed `--json` output of a command."""
    return json.loads(get_cli_output(*arguments, "--json"))


def get_cli_error(*arguments):
    """Assert that a command raises `InputError`, and return the message."""
    error = invoke_cli(*arguments).exception
    assert isinstance(error, InputError), error
    return str(error)


def get_entry_states(kind):
    """Map the name of each entry under the key `kind` of `status --json` to its state."""
    return {entry["name"]: entry["state"] for entry in get_cli_json("status")[kind]}


def update_json_file(path, **changes):
    """Set the keys `changes` in a JSON file."""
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def copy_directory(directory, name, hours_later):
    """Copy `directory` to its sibling `name`, as if it were written `hours_later`, and return the copy."""
    new_directory = Path(shutil.copytree(directory, directory.with_name(name)))
    for file in new_directory.iterdir():
        timestamp = file.stat().st_mtime + 3600 * hours_later
        os.utime(file, (timestamp, timestamp))
    if (run_path := new_directory / "run.json").exists():
        update_json_file(run_path, finished_at=datetime.fromtimestamp(run_path.stat().st_mtime, UTC).isoformat())
    return new_directory


def list_paths(directory):
    """Return every path under `directory`, sorted."""
    gc.collect()  # releases the runs and snapshots that an earlier command loaded
    return sorted(directory.rglob("*"))


def read_released_results(run_id):
    """Return the recommendations, replies and metrics that the first release gives for a fixture's run at tail 0."""
    return json.loads((FIXTURE_DIRECTORY / "results-at-tail-0.json").read_bytes())[run_id]


def load_released_advisor(run_directory):
    """Return an advisor that, like the first release, does not exclude the items of a user's stored dialogues.

    Some released lists consist only of such items, so their scores could not be compared otherwise.
    """
    advisor = Advisor(run_directory)
    advisor._adapter.get_dialogue_items = lambda user_index: ([], [])
    return advisor
