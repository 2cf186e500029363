"""The decorator that gives `train` and `run` their shared options, validation and output."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Option

from tailgraph.cli.options import (
    DataOption,
    DeviceOption,
    ForceOption,
    JsonOption,
    ModelOption,
    OptionalDatasetArgument,
    PresetOption,
    ResumeOption,
    SeedOption,
    SetOption,
    TailOption,
)
from tailgraph.cli.results import print_results
lazy from flows.jobs.training import TrainingJob
lazy from graphstore.filesystem.settings import parse_assignments

StartFromOption = Annotated[
    str | None,
    Option(
        "--from",
        metavar="RUN",
        help="Start from a finished run's weights, settings and options: its id or directory, or `latest`.",
    ),
]


def make_training_command(run_job: Callable[[TrainingJob], Path]) -> Callable[..., None]:
    """Return a command that passes a validated `TrainingJob` to `run_job` and prints the run's metrics.

    `run_job` returns the run directory. Its name and docstring become the command's name and help.
    """

    def run_command(
        dataset: OptionalDatasetArgument = None,
        model: ModelOption = None,
        preset: PresetOption = None,
        assignments: SetOption = None,
        seed: SeedOption = None,
        device: DeviceOption = "auto",
        tail: TailOption = None,
        resume: ResumeOption = None,
        start_from: StartFromOption = None,
        data: DataOption = None,
        force: ForceOption = False,
        as_json: JsonOption = False,
    ) -> None:
        overrides = parse_assignments(assignments or ())
        job = TrainingJob(dataset, None, data, model, device, preset, seed, overrides, tail, resume, force, start_from)
        job.validate_options()
        print_results(run_job(job), as_json)

    run_command.__name__, run_command.__doc__ = run_job.__name__, run_job.__doc__
    return run_command
