"""The deployments and flows, run through a real Prefect server."""

import json
from functools import partial
from pathlib import Path
from unittest import mock

import httpx
import pytest
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import temporary_settings

import models.train
from flows.deployments import get_cron_schedules, make_deployments
from flows.etl import build_snapshot, etl
from flows.train import train_hycorec
from graphstore import steps
from graphstore.filesystem.polling import wait_until
from graphstore.manifest import load_manifest
from graphstore.workspace import Workspace
from models.metadata.plan import make_plan
from models.metadata.results import build_result_table, read_metrics, read_plan
from tests.tailgraph.forking_shell import ForkingShell
from tests.tailgraph.shell import TINY_OVERRIDES, Shell, drop_dialogues, read_prefect_credentials, start_scheduler
from tests.tiny_shop import write_shop

ROOT = Path(__file__).parents[2]
FLOW_RUN_TIMEOUT_SECONDS = 600


def call_api(shell, method, path, body=None):
    url = f"{shell.environment['PREFECT_API_URL']}/{path}"
    response = httpx.request(method, url, json=body, auth=read_prefect_credentials(shell), timeout=60)
    return response.raise_for_status().json()


def list_resources(shell, resource, **filters):
    return call_api(shell, "POST", f"{resource}/filter", filters)


def run_deployment(shell, name, **parameters):
    """Create a flow run of the deployment `name`, wait until it ends, and return the flow run."""
    deployment_id = call_api(shell, "GET", f"deployments/name/{name}")["id"]
    flow_run = call_api(shell, "POST", f"deployments/{deployment_id}/create_flow_run", {"parameters": parameters})

    def read_flow_run():
        return call_api(shell, "GET", f"flow_runs/{flow_run['id']}")

    def has_ended():
        return read_flow_run()["state_type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED")

    assert wait_until(has_ended, FLOW_RUN_TIMEOUT_SECONDS, interval_seconds=0.5)
    return read_flow_run()


def read_log_messages(shell, flow_run):
    """Return the log messages of an ended `flow_run`, after waiting for Prefect to upload its final record."""

    def list_records():
        return list_resources(shell, "logs", logs={"flow_run_id": {"any_": [flow_run["id"]]}})

    def has_final_record():
        return any("Finished in state" in record["message"] for record in list_records() if not record["task_run_id"])

    assert wait_until(has_final_record, FLOW_RUN_TIMEOUT_SECONDS)
    return [record["message"] for record in list_records()]


@pytest.fixture(scope="module")
def shell(tmp_path_factory, copy_prefect_database, wheel_variables):
    """A shell connected to the installed wheel's `tailgraph schedule`, which serves the sample's deployments."""
    shell = Shell(tmp_path_factory.mktemp("scheduler"))
    shell.environment |= wheel_variables
    copy_prefect_database(shell.prefect_home)
    with start_scheduler(shell, "--data", "data") as deployment_names:
        assert deployment_names == ["etl/sample", "train-awing/sample", "pipeline/sample", "train-hycorec/sample"]
        yield shell


@pytest.fixture
def prefect_settings(shell):
    """Make the flows that this process calls use the server of `shell`. A deployment's run would import torch again."""
    auth_string = ":".join(read_prefect_credentials(shell))
    settings = {"api.url": shell.environment["PREFECT_API_URL"], "api.auth_string": auth_string}
    with temporary_settings(settings | {"home": shell.prefect_home}):
        yield
        APILogWorker.drain_all()
        EventsWorker.drain_all()


@pytest.mark.usefixtures("prefect_settings")
def test_train_hycorec_runs_etl_once_and_ignores_shadowing_modules(shell):
    def count_etl_runs():
        state_filter = {"state": {"type": {"any_": ["COMPLETED"]}}}
        return len(list_resources(shell, "flow_runs", flows={"name": {"any_": ["etl"]}}, flow_runs=state_filter))

    initial_count = count_etl_runs()
    flow_run = run_deployment(shell, "train-hycorec/sample", overrides=TINY_OVERRIDES, device="cpu", seed=7, tail=0.5)
    assert flow_run["state_type"] == "COMPLETED", flow_run["state"]["message"]
    assert count_etl_runs() == initial_count + 1

    (run_directory,) = (shell.home / "runs").iterdir()
    plan = read_plan(run_directory)["plan"]
    assert (plan["seed"], plan["tail"], plan["config"]["epochs"]) == (7, 0.5, 1)
    (artifact,) = list_resources(shell, "artifacts", artifacts={"key": {"like_": "results-sample"}})
    assert (artifact["key"], artifact["type"]) == ("results-sample-hycorec", "table")
    assert json.loads(artifact["data"]) == build_result_table(read_metrics(run_directory))
    assert any("epoch 1" in message for message in read_log_messages(shell, flow_run))

    train_hycorec("sample", home=str(shell.home), overrides=TINY_OVERRIDES | {"dim": 16, "refit": False})
    assert count_etl_runs() == initial_count + 1, "etl ran although the snapshot existed"

    task_names = {task_run["name"].rpartition("-")[0] for task_run in list_resources(shell, "task_runs")}
    assert task_names >= {"build", "ingest", "materialize", "export", "train", "publish"}


def test_deployment_parameters_contain_absolute_paths(shell):
    expected = {"dataset": "sample", "home": str(shell.home), "data": str(shell.working_directory / "data")}
    assert [deployment["parameters"] for deployment in list_resources(shell, "deployments")] == [expected] * 4


def test_local_server_rejects_cross_origin_requests(shell):
    api_url = shell.environment["PREFECT_API_URL"]

    def is_origin_allowed(origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        return httpx.options(f"{api_url}/deployments/", headers=headers, timeout=60).is_success

    assert is_origin_allowed(api_url.removesuffix("/api"))
    assert not is_origin_allowed("https://example.com")


def test_local_server_requires_password_from_private_profile(shell):
    assert httpx.post(f"{shell.environment['PREFECT_API_URL']}/deployments/filter", timeout=60).status_code == 401
    assert "PREFECT_API_AUTH_STRING" in shell.run_expecting_error("run", "sample", PREFECT_API_AUTH_STRING="me:wrong")
    assert (shell.prefect_home / "profiles.toml").stat().st_mode & 0o777 == 0o600


def test_server_url_without_api_suffix_is_rejected(shell):
    url = shell.environment["PREFECT_API_URL"].removesuffix("/api")
    assert "PREFECT_API_URL" in shell.run_expecting_error("run", "sample", PREFECT_API_URL=url)


def test_input_error_fails_flow_run_without_retry_or_traceback(shell):
    flow_run = run_deployment(shell, "etl/sample", overrides={"graph.hop": 1})
    (failed_run,) = list_resources(shell, "flow_runs", flow_runs={"state": {"type": {"any_": ["FAILED"]}}})
    assert failed_run["id"] == flow_run["id"]
    assert "unknown option 'graph.hop'" in failed_run["state"]["message"]
    messages = read_log_messages(shell, failed_run)
    assert any("graph.hop" in message for message in messages)
    assert not any("Retry" in message or "Traceback" in message for message in messages)


@pytest.mark.usefixtures("prefect_settings")
def test_etl_retries_unavailable_store_rejects_shrunken_source_and_retrains(free_ports, tmp_path, monkeypatch):
    workspace, shop_directory = Workspace.at(tmp_path / "home"), write_shop(tmp_path / "shop", name="shop")
    with (shop_directory / "dataset.toml").open("a") as manifest_file:
        manifest_file.write('reviews = "reviews.jsonl"\n')
    review_lines = [json.dumps({"item_id": index, "text": "A sturdy tool"}) for index in range(12)]
    (shop_directory / "reviews.jsonl").write_text("\n".join(review_lines))
    initial_snapshot = steps.build_dataset(workspace, load_manifest(shop_directory))
    models.train.train_run(initial_snapshot, workspace.runs_directory, make_plan("ease"))
    run_etl = partial(etl, str(shop_directory), home=str(workspace.home))

    monkeypatch.setenv("NEO4J_URI", f"bolt://127.0.0.1:{free_ports(1)[0]}")
    monkeypatch.setattr(build_snapshot, "retry_delay_seconds", [0, 0, 0])
    with mock.patch("flows.etl.log.warning", side_effect=lambda *_: monkeypatch.delenv("NEO4J_URI")) as log_retry:
        retried_snapshot = run_etl(overrides={"graph.hops": 0})
        (shop_directory / "reviews.jsonl").write_text(review_lines[0])
        assert "`reviews` has shrunk" in run_etl(return_state=True).message
    assert log_retry.call_count == 1
    assert Path(retried_snapshot).parent == workspace.snapshots_directory

    forced_snapshot = run_etl(force=True, retrain=True, keep=1)
    assert read_plan(workspace.find_run("latest"))["snapshot"] == forced_snapshot
    # `retried_snapshot` is pruned, because no run uses it.
    assert {*workspace.snapshots_directory.iterdir()} == {initial_snapshot, Path(forced_snapshot)}


def test_manifest_schedule_is_validated_and_cron_overrides_it(tmp_path):
    shell = ForkingShell(tmp_path)
    manifest_path = shell.copy_sample("timed") / "dataset.toml"
    manifest_text = manifest_path.read_text()
    manifest_path.write_text('schedule = "nightly"\n' + manifest_text)
    assert "timed: schedule: 'nightly' is not a cron schedule" in shell.run_expecting_error("schedule", "timed")
    manifest_path.write_text('schedule = "0 3 * * *"\n' + manifest_text)
    deployments = make_deployments([str(manifest_path)], None, "0 4 * * *", keep_count=2)
    assert get_cron_schedules(deployments) == {"etl/timed": "0 4 * * *"}
    assert [deployment.parameters.get("keep") for deployment in deployments] == [2, None, None, None]


@pytest.mark.slow
def test_process_worker_runs_deployment_from_prefect_yaml(tmp_path, copy_prefect_database):
    shell = Shell(tmp_path)
    copy_prefect_database(shell.prefect_home)
    drop_dialogues(dataset_directory := shell.copy_sample())
    manifest_path = dataset_directory / "dataset.toml"
    manifest_path.write_text('schedule = "0 3 29 2 *"\n' + manifest_path.read_text())
    with start_scheduler(shell, "shop") as deployment_names:
        assert deployment_names == ["etl/shop", "train-awing/shop", "pipeline/shop"]
        (etl_deployment,) = list_resources(shell, "deployments", flows={"name": {"any_": ["etl"]}})
        assert etl_deployment["parameters"]["dataset"] == str(shell.working_directory / "shop")
        assert [entry["schedule"]["cron"] for entry in etl_deployment["schedules"]] == ["0 3 29 2 *"]

        home = tmp_path / "pool-workspace"
        shell.run_expecting_success("prefect", "work-pool", "create", "tailgraph", "--type", "process")
        shell.run_expecting_success("prefect", "--no-prompt", "deploy", "--all", cwd=ROOT, TAILGRAPH_HOME=str(home))
        assert len(list_resources(shell, "deployments", deployments={"name": {"any_": ["redial"]}})) == 4
        overrides = {"epochs": 1, "members": 1, "least_steps": 4, "graph.hyperedges": []}
        shell.run_expecting_success(
            "prefect", "deployment", "run", "train-awing/sample", "-p", f"overrides={json.dumps(overrides)}"
        )
        worker = shell.run_expecting_success("prefect", "worker", "start", "--pool", "tailgraph", "--run-once")

        (flow_run,) = list_resources(shell, "flow_runs", flows={"name": {"any_": ["train-awing"]}})
        assert flow_run["state_type"] == "COMPLETED", worker.stdout + worker.stderr
        assert [artifact["key"] for artifact in list_resources(shell, "artifacts")] == ["results-sample-awing"]
        assert len(list(home.glob("runs/*/metrics.json"))) == 1
