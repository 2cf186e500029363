"""Create one Prefect deployment per flow and dataset, and serve the deployments without a work pool."""

import asyncio
import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.runner import Runner
from prefect.schedules import Cron, Schedule
from prefect.settings import temporary_settings
from prefect.types.entrypoint import EntrypointType

from flows.etl import etl
from flows.jobs.inputs import has_dialogues, load_validated_manifest
from flows.pipeline import pipeline
from flows.train import train_awing, train_hycorec
from graphstore.errors import InputError
from graphstore.filesystem.dataset_references import find_manifest_path
from graphstore.manifest import list_built_in_manifests, make_built_in_reference, resolve_data_directory
from graphstore.workspace import Workspace

log = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 2  # the longest wait of a new flow run; Prefect's default is 10


def paths(data: str | None = None) -> dict[str, str]:
    """Return the flow parameters `home` and `data` as absolute directories.

    prefect.yaml calls this function by name as a build step. Its templates cannot represent null, so an unset data
    directory is returned as "".
    """
    return {"home": str(Workspace.at().home), "data": str(resolve_data_directory(data) or "")}


def list_available_datasets(data_directory: str | None, *, allow_download: bool) -> list[str]:
    """Return the built-in datasets whose sources exist locally or, with `allow_download`, can be downloaded."""
    names = []
    for name in map(make_built_in_reference, list_built_in_manifests()):
        try:
            manifest = load_validated_manifest(name, data_directory)
        except InputError as error:
            log.info("Skipping %s. %s", name, error)
            continue
        if allow_download or all(
            manifest.resolve_source_path(source).is_file() for source in manifest.list_cached_sources()
        ):
            names.append(name)
        else:
            log.info("Skipping %s, which a scheduled run would have to download. Pass its name to include it", name)
    return names


def make_deployments(
    datasets: Sequence[str], data_directory: str | None, cron: str | None, keep_count: int | None = None
) -> list[RunnerDeployment]:
    """Return the `etl`, `pipeline` and training deployments of each dataset in `datasets`.

    `cron` overrides the manifests' schedules. It and `keep_count` apply only to the `etl` deployments.
    """
    override_schedule = None if cron is None else _parse_schedule(cron, "--cron")
    deployments: list[RunnerDeployment] = []
    for dataset in dict.fromkeys(_resolve_path(name) if find_manifest_path(name) else name for name in datasets):
        manifest = load_validated_manifest(dataset, data_directory)
        if any(deployment.name == manifest.name for deployment in deployments):
            raise InputError(f"Two datasets are named '{manifest.name}'. Change `name` in one of the manifests.")
        manifest_schedule = (
            None if manifest.schedule is None else _parse_schedule(manifest.schedule, f"{dataset}: schedule")
        )
        make_deployment = partial(
            RunnerDeployment.from_flow, name=manifest.name, entrypoint_type=EntrypointType.MODULE_PATH
        )
        parameters = {"dataset": dataset, **paths(data_directory)}
        schedules = [schedule] if (schedule := override_schedule or manifest_schedule) else []
        etl_parameters = parameters | ({"keep": keep_count} if keep_count else {})
        deployments.append(make_deployment(etl, parameters=etl_parameters, schedules=schedules))
        training_flows = [train_awing, pipeline, *([train_hycorec] if has_dialogues(manifest) else [])]
        deployments += [make_deployment(flow, parameters=parameters, schedules=[]) for flow in training_flows]
    return deployments


def get_cron_schedules(deployments: Sequence[RunnerDeployment]) -> dict[str, str]:
    """Return the cron expression of each scheduled deployment, by its name `flow/dataset`."""
    schedules = (
        (deployment.full_name, entry.schedule) for deployment in deployments for entry in deployment.schedules or ()
    )
    return {name: schedule.cron for name, schedule in schedules if isinstance(schedule, CronSchedule)}


def _parse_schedule(cron: str, error_prefix: str) -> Schedule:
    try:
        return Cron(cron)
    except ValueError:
        raise InputError(
            f"{error_prefix}: '{cron}' is not a cron schedule. For example, '0 3 * * *' is every day at 03:00 UTC."
        ) from None


def _resolve_path(path: str) -> str:
    return str(Path(path).expanduser().resolve())


def serve_deployments(
    deployments: Sequence[RunnerDeployment], max_concurrent_runs: int, on_ready: Callable[[], None]
) -> None:
    """Register `deployments`, call `on_ready`, and execute each flow run in a subprocess until interrupted."""
    with temporary_settings(set_defaults={"runner.poll_frequency": _POLL_INTERVAL_SECONDS}):
        runner = Runner(name="tailgraph", limit=max_concurrent_runs)
    for deployment in deployments:
        runner.add_deployment(deployment)
    on_ready()
    # A user's models.py or flows.py must not shadow the installed packages. PYTHONSAFEPATH alone does not ensure that,
    # because Prefect prepends the working directory to sys.path while it imports a flow.
    os.environ["PYTHONSAFEPATH"] = "1"
    with (
        TemporaryDirectory(prefix="tailgraph-") as empty_directory,
        chdir(empty_directory),
        redirect_stdout(sys.stderr),
    ):
        asyncio.run(runner.start())
