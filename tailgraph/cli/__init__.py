"""The `tailgraph` command line.

Every command module is imported at startup, so each one declares its slow imports as `lazy`.
"""

import os
import signal
import sys
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Annotated, TextIO
lazy from importlib.metadata import version

import typer

from flows.runtime.garbage_collection import reduce_garbage_collection
from graphstore.errors import InputError
from tailgraph.cli.help_format import PlainUsageCommand, SectionedHelpGroup
from tailgraph.cli.logs import log_to_stderr
from tailgraph.reports.escaping import escape_control_characters
lazy from graphstore.filesystem.disk_space import translate_disk_errors
lazy from graphstore.workspace import Workspace

app = typer.Typer(
    cls=SectionedHelpGroup,
    epilog="`tailgraph COMMAND --help` lists a command's options. Every command accepts --json.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
_commands_package = import_module(f"{__name__}.commands")
for module_info in iter_modules(_commands_package.__path__):
    command_module = import_module(f"{_commands_package.__name__}.{module_info.name}")
    app.command(cls=PlainUsageCommand)(getattr(command_module, module_info.name))


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"tailgraph {version('tailgraph')}")
        raise typer.Exit


# Typer prints this callback's docstring as the program's description.
@app.callback()
def _declare_global_options(
    show_version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Graph recommenders that give the long tail its share."""


def _write_or_discard(stream: TextIO, text: str) -> None:
    """Write `text` and flush `stream`. Discard what cannot be written, or the flush at exit would set the exit code."""
    try:
        print(text, end="", file=stream, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _run_command() -> None:
    """Run the command. A lack of space that no writer has reported is in the output file, or else in the workspace."""
    try:
        app(prog_name="tailgraph")
    except Exception:
        output_path = Path("/dev/stdout").resolve()
        _write_or_discard(sys.stdout, "")
        with translate_disk_errors(output_path if output_path.is_file() else Workspace.at().home):
            raise


def main() -> None:
    """Run the command in `sys.argv`. Report an `InputError` on standard error and exit with code 2."""
    log_to_stderr()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwinds the stack, which stops any local server
    reduce_garbage_collection()
    try:
        _run_command()
    except InputError as error:
        _write_or_discard(sys.stderr, f"Error: {escape_control_characters(str(error))}\n")
        sys.exit(2)
