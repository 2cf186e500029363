"""Which run `serve latest` starts with and switches to."""

import shutil

import pytest

from graphstore.errors import InputError
from graphstore.filesystem.run_records import format_current_time
from graphstore.workspace import Workspace
from tailgraph.cli.lists import open_model
from tailgraph.service.run_manager import RunManager
from tailgraph.service.served_datasets import pin_latest_run, record_served_dataset
from tests.tailgraph.cli.maintenance.cli_helpers import update_json_file


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("TAILGRAPH_HOME", str(tmp_path))
    return Workspace.at()


@pytest.fixture
def add_run(shop_run, workspace):
    """Return a function that adds a copy of `shop_run` to the workspace as the newest run of a dataset."""

    def copy_run(dataset):
        name = f"20990101-000000-{dataset}-item-knn-{len(workspace.list_runs()):04x}"
        directory = shutil.copytree(shop_run, workspace.runs_directory / name)
        update_json_file(directory / "plan.json", dataset=dataset, started_at=format_current_time())
        update_json_file(directory / "run.json", finished_at=format_current_time())
        return directory

    return copy_run


def test_service_stays_with_its_dataset(workspace, add_run):
    north_run = add_run("north")
    run_manager = RunManager(workspace, "latest")
    add_run("south")
    assert not run_manager.reload_latest_run()
    assert run_manager.current_run.directory == RunManager(workspace, "latest:north").current_run.directory == north_run
    newer_north_run = add_run("north")
    (add_run("north") / "graph.json").write_text("")
    add_run("south")
    run_manager.reload_latest_run()
    assert run_manager.current_run.directory == newer_north_run


@pytest.mark.parametrize(
    ("first_dataset", "port", "expected_dataset"),
    [("north", 8000, "north"), ("north", 8001, "south"), ("sample", 8000, "south")],
)
def test_restarted_port_keeps_its_dataset_except_for_demo(workspace, add_run, first_dataset, port, expected_dataset):
    run_by_dataset = {dataset: add_run(dataset) for dataset in (first_dataset, "south")}
    record_served_dataset(workspace, 8000, first_dataset)
    assert workspace.find_run(pin_latest_run(workspace, "latest", port)) == run_by_dataset[expected_dataset]
    assert workspace.find_run(pin_latest_run(workspace, "latest:south", port)) == run_by_dataset["south"]


def test_damage_in_any_file_falls_back_to_same_dataset(workspace, add_run, caplog):
    intact_run, _, damaged_run = add_run("north"), add_run("south"), add_run("north")
    for path in list(damaged_run.iterdir()):
        content = path.read_bytes()
        path.write_bytes(content[:-2] + bytes([content[-2] ^ 1]) + content[-1:])  # a safetensors file still loads
        caplog.clear()
        assert RunManager(workspace, "latest").current_run.directory == intact_run, path.name
        assert f"Skipping the run {damaged_run.name}" in caplog.text
        path.write_bytes(content)
    (damaged_run / "weights.safetensors").unlink()
    assert open_model("latest").advisor.about().dataset == "north"
    shutil.rmtree(intact_run)
    with pytest.raises(InputError, match="nor an older run of its dataset works"):
        RunManager(workspace, "latest")
