"""The output of `--help` and `--version`."""

import re
from importlib.metadata import version

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from tailgraph.cli import app
from tailgraph.cli.help_format import HELP_SECTIONS

COMMANDS = get_command(app).commands


def get_output(*arguments):
    result = CliRunner().invoke(app, arguments, prog_name="tailgraph", terminal_width=110)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_help_lists_commands_in_section_order():
    listed_commands = re.findall(r"^  (\w[\w-]*)  +\S.*\.$", get_output("--help"), re.MULTILINE)
    assert listed_commands == [name for names in HELP_SECTIONS.values() for name in names if name in COMMANDS]
    assert listed_commands[0] == "demo"
    assert sorted(listed_commands) == sorted(COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_command_documents_every_parameter_and_accepts_json(name):
    assert all(parameter.help for parameter in COMMANDS[name].params)
    assert "--json" in get_output(name, "--help")


def test_usage_line_uses_documented_argument_syntax():
    assert get_output("show", "-h").startswith("Usage: tailgraph show DATASET NAME [OPTIONS]\n")
    assert get_output("schedule", "-h").startswith("Usage: tailgraph schedule [DATASET]... [OPTIONS]\n")


def test_version_option_prints_installed_version():
    assert get_output("--version") == f"tailgraph {version('tailgraph')}\n"
