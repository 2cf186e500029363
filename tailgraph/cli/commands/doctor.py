"""`tailgraph doctor`: run the health checks and print their results."""

from graphstore.errors import InputError
from tailgraph.cli.options import DataOption, DeviceOption, JsonOption
from tailgraph.cli.output import print_json, print_table
lazy from graphstore.workspace import Workspace
lazy from tailgraph.cli.health_checks import run_health_checks


def doctor(device: DeviceOption = "auto", data: DataOption = None, as_json: JsonOption = False) -> None:
    """Check the setup, and suggest a fix for each problem."""
    results = list(run_health_checks(Workspace.at(), device, data))
    failed_checks = [result.check for result in results if result.result == "failed"]
    if as_json:
        print_json({"ok": not failed_checks, "checks": [result._asdict() for result in results]})
    else:
        print_table(["check", "result", "detail"], results)
    if failed_checks:
        raise InputError(f"These checks failed: {', '.join(failed_checks)}. The detail of each one suggests a fix.")
