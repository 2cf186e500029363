"""`tailgraph serve --workers`, as real processes."""

import os
import signal
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from graphstore.filesystem.polling import wait_until
from tests.tailgraph.service.http_client import TIMEOUT_SECONDS, fetch_samples, get_item_ids, make_client
from tests.tailgraph.service.run_copies import add_latest_run
from tests.tailgraph.service.service_process import start_service
from tests.tailgraph.service.special_characters import TOKEN


def list_workers(service):
    return psutil.Process(service.process.pid).children()


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE  # a container's init process may never reap an orphan
    except psutil.NoSuchProcess:
        return False


@contextmanager
def connect_to_worker(service, worker):
    """Yield a client whose requests `worker` answers, because the other workers are suspended."""
    other_workers = [other_worker for other_worker in list_workers(service) if other_worker != worker]
    for other_worker in other_workers:
        other_worker.suspend()
    with make_client(service.wait_for_url(), TOKEN) as client:
        yield client
    for other_worker in other_workers:
        other_worker.resume()


def test_each_worker_sees_posts_follows_latest_and_is_replaced(shop_workspace, shop_run):
    def request_with_posts(client):
        """Assert that the posted item and order count, and return the name of the run that answers."""
        response = client.post("/recommend", json={"user_id": "new", "include": ["p1", "3"]})
        assert get_item_ids(response) == ["p1"]
        return response.headers["Tailgraph-Run"]

    with start_service(shop_workspace, "latest", "--workers=2") as service:
        service.wait_for_url()
        first_worker, second_worker = list_workers(service)
        with connect_to_worker(service, first_worker) as client:
            client.post("/items", json={"item_id": "p1", "title": "Mallet"}).raise_for_status()
            client.post("/feedback", json={"user_id": "new", "item_id": 3}).raise_for_status()
        with connect_to_worker(service, second_worker) as client:
            assert request_with_posts(client) == "first"
        add_latest_run(shop_run, shop_workspace, "second")
        for worker in (first_worker, second_worker):
            with connect_to_worker(service, worker) as client:
                assert wait_until(lambda: client.get("/health").json()["run"] == "second", TIMEOUT_SECONDS)
                assert request_with_posts(client) == "second"

        first_worker.kill()
        assert wait_until(lambda: {*list_workers(service)} - {first_worker, second_worker}, TIMEOUT_SECONDS)
        (new_worker,) = {*list_workers(service)} - {second_worker}
        with connect_to_worker(service, new_worker) as client:
            assert request_with_posts(client) == "second"
            assert fetch_samples(client, "tailgraph_http_requests_total", "route")["/recommend",] == 4
            assert fetch_samples(client, "tailgraph_events_total", "kind", "outcome")["item", "accepted"] == 1
        assert f"The worker {first_worker.pid} exited with code -9" in service.read_stderr()
        service.process.terminate()
        assert service.wait_for_exit_code() == 0


@pytest.mark.parametrize(
    ("send_signal", "signal_number", "expected_exit_code"),
    [(os.kill, signal.SIGTERM, 0), (os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGKILL, -signal.SIGKILL)],
)
def test_workers_exit_with_parent(shop_workspace, send_signal, signal_number, expected_exit_code):
    with start_service(shop_workspace, "latest", "--workers=2") as service:
        service.wait_for_url()
        workers = list_workers(service)
        send_signal(service.process.pid, signal_number)
        assert service.wait_for_exit_code() == expected_exit_code
        assert len(workers) == 2
        assert wait_until(lambda: not any(map(is_running, workers)), TIMEOUT_SECONDS)
        assert service.read_stderr() == ""


def test_metric_files_are_removed_only_after_their_service_is_killed(shop_workspace):
    @contextmanager
    def start_service_with_metric_files():
        with start_service(shop_workspace, "latest", "--workers=2") as service:
            with make_client(service.wait_for_url()) as client:
                client.get("/health")
            open_paths = [Path(file.path) for worker in list_workers(service) for file in worker.open_files()]
            yield service, next(path.parent for path in open_paths if path.suffix == ".db")

    with start_service_with_metric_files() as (running_service, running_directory):
        with start_service_with_metric_files() as (killed_service, killed_directory):
            killed_workers = list_workers(killed_service)
        assert wait_until(lambda: not any(map(is_running, killed_workers)), TIMEOUT_SECONDS)
        with start_service_with_metric_files():
            assert (running_directory.exists(), killed_directory.exists()) == (True, False)
        running_service.process.terminate()
        assert (running_service.wait_for_exit_code(), running_directory.exists()) == (0, False)


def test_invalid_run_is_reported_once(shop_workspace):
    (shop_workspace.runs_directory / "first" / "graph.json").write_text("")
    with start_service(shop_workspace, "first", "--workers=3") as service:
        assert (service.wait_for_exit_code(), service.read_stdout()) == (2, "")
        (message,) = service.read_stderr().splitlines()
        assert message.startswith("Error: ")


def test_service_outlives_failed_replacement_until_no_worker_is_left(shop_workspace):
    with start_service(shop_workspace, "first", "--workers=2") as service:
        url = service.wait_for_url()
        first_worker, second_worker = list_workers(service)
        (shop_workspace.runs_directory / "first").rename(shop_workspace.home / "moved")
        first_worker.kill()
        assert wait_until(lambda: "Cannot replace a worker" in service.read_stderr(), TIMEOUT_SECONDS)
        with make_client(url, TOKEN) as client:
            assert get_item_ids(client.post("/recommend", json={}))
        second_worker.kill()
        assert service.wait_for_exit_code() == 2
        assert service.read_stderr().splitlines()[-1].startswith("Error: No run 'first'")
