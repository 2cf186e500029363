"""Validation of a shell command with its program's argument parser, without running it."""

import re
import shlex
from importlib.metadata import entry_points
from importlib.util import find_spec
from itertools import dropwhile, groupby

from typer.main import get_command

from tests.docs.pages import REPOSITORY_ROOT


def split_commands(text):
    """Yield the words of each command in `text`. If any line starts with `$ `, the others are ignored as output."""
    text = text.replace("\\\n", "")
    for line in re.findall(r"^\$ (.*)", text, re.MULTILINE) or text.splitlines():
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        for is_operator, command in groupby(words, lambda word: not word.strip("();<>|&")):
            if not is_operator:
                yield list(dropwhile(re.compile(r"\w+=").match, command))


def validate_command(words):
    """Raise an exception if the command `words` is invalid. Programs that are not in `_VALIDATORS` are not checked."""
    program, *arguments = words or [""]
    if validator := _VALIDATORS.get(program.rpartition("/")[2]):
        validator(arguments)


def parse_tailgraph_arguments(arguments):
    """Return the parsed parameters of a `tailgraph` command, or an empty dict for --help and --version."""
    from tailgraph.cli import app

    command = get_command(app)
    if not arguments[0].startswith("-"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    remaining_arguments = [word for word in arguments if word not in ("-h", "--help", "--version")]
    return command.make_context("tailgraph", remaining_arguments).params if remaining_arguments == arguments else {}


def _validate_prefect_arguments(arguments):
    from prefect.cli._app import _app

    _app.parse_args([word for word in arguments if word != "--no-prompt"], exit_on_error=False)


def _validate_dask_arguments(arguments):
    entry_points(group="dask_cli")[arguments[0]].load().make_context("dask", arguments[1:])


def _validate_make_arguments(arguments):
    targets = re.findall(r"^(\w+):", (REPOSITORY_ROOT / "Makefile").read_text(), re.MULTILINE)
    assert {word for word in arguments if "=" not in word} <= set(targets), f"the Makefile has only {targets}"


def _validate_python_arguments(arguments):
    assert arguments[0] != "-m" or find_spec(arguments[1]), f"there is no module {arguments[1]}"


def _validate_docker_arguments(arguments):
    """Validate only the container's command, which follows the service or image name."""
    if {"exec", "run"} & set(arguments[:2]):
        program_indices = [index for index, word in enumerate(arguments) if word in ("tailgraph", "prefect")]
        validate_command(
            arguments[program_indices[-1] :] if program_indices and program_indices[-1] < len(arguments) - 1 else []
        )


_VALIDATORS = {
    "tailgraph": parse_tailgraph_arguments,
    "prefect": _validate_prefect_arguments,
    "dask": _validate_dask_arguments,
    "make": _validate_make_arguments,
    "python": _validate_python_arguments,
    "docker": _validate_docker_arguments,
}
