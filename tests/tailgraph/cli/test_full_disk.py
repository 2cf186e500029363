"""Each command exits with code 2 on a full disk, loses nothing, and succeeds once there is space.

A file size limit stands in for the disk. benchmarks/full_disk.py fills a real file system at many more moments.
"""

import shutil
import sys

import pandas as pd
import pytest

import models.train
from benchmarks.full_disk import limit_file_size, read_dataset_digests, run_command
from graphstore import steps
from graphstore.errors import DiskFullError
from graphstore.export.heterograph import Heterograph, load_graph
from graphstore.schema import Edge
from graphstore.workspace import Workspace
from models.metadata.plan import make_plan
from models.runs.evaluate import evaluate_run
from tests.tiny_dataset import write_tiny_dataset


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    """Return a workspace with the dataset `shop` and a run, and the directories of its snapshot and that run."""
    workspace = Workspace.at(tmp_path_factory.mktemp("home"))
    snapshot_directory = steps.build_dataset(workspace, write_tiny_dataset(tmp_path_factory.mktemp("data") / "shop"))
    run_directory = models.train.train_run(snapshot_directory, workspace.runs_directory, make_plan("popularity"), "cpu")
    return workspace, snapshot_directory, run_directory


@pytest.fixture
def workspace(template, tmp_path, monkeypatch):
    monkeypatch.setenv("TAILGRAPH_HOME", str(shutil.copytree(template[0].home, tmp_path / "workspace")))
    return Workspace.at()


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def assert_reports_full_disk(arguments, byte_count, directory):
    exit_code, stderr = run_command(arguments, limit_file_size(byte_count))
    assert (exit_code, stderr.count("Error")) == (2, 1), stderr
    assert stderr.splitlines()[-1].startswith(f"Error: Not enough space on the disk of {directory}")


def test_etl_commands_keep_other_dataset_and_recover(workspace, tmp_path):
    manifest, digests = write_tiny_dataset(directory := tmp_path / "other"), read_dataset_digests(workspace, "shop")
    expected_name = steps.build_dataset(Workspace.at(tmp_path / "undisturbed"), manifest).name
    assert_reports_full_disk(["ingest", str(directory)], workspace.store_path.stat().st_size, workspace.home)
    steps.ingest(workspace, manifest)
    assert_reports_full_disk(["materialize", str(directory)], 1000, workspace.home)
    steps.materialize_dataset(workspace, manifest)
    with limit_file_size(500), pytest.raises(DiskFullError, match=str(workspace.snapshots_directory)):
        steps.export(workspace, manifest)
    assert not list(workspace.home.rglob("*.partial*"))
    assert steps.export(workspace, manifest).name == expected_name
    assert read_dataset_digests(workspace, "shop") == digests


def test_dgl_file_is_complete_or_reported(tmp_path):
    """DGL itself ignores the failure of its last write."""
    edges = pd.DataFrame({"source": range(5000), "target": range(5000)})
    heterograph = Heterograph({"Item": 0, "Entity": 5000}, {Edge("Entity", "RELATED", "Entity"): edges})
    heterograph.save(path := tmp_path / "graph.dgl")
    assert load_graph(path).num_edges() == 5000
    for byte_count in (path.stat().st_size - 1, 100):
        with limit_file_size(byte_count), pytest.raises(DiskFullError, match=str(tmp_path)):
            heterograph.save(path)


@pytest.mark.parametrize(
    ("model", "byte_count"),
    [("popularity", 10), ("popularity", 1000), ("bprmf", 3000)],
    ids=["plan", "data", "checkpoint"],
)
def test_training_exits_with_2_and_leaves_no_run(template, tmp_path, monkeypatch, capsys, model, byte_count):
    arguments = [str(template[1]), f"--runs={tmp_path}", f"--model={model}", "--device=cpu"]
    monkeypatch.setattr(sys, "argv", ["train", *arguments])
    with limit_file_size(byte_count), pytest.raises(SystemExit, match="2"):
        models.train.main()
    assert f"Not enough space on the disk of {tmp_path}" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_failed_evaluation_keeps_all_files_of_run(template, workspace):
    run_directory = workspace.runs_directory / template[2].name
    files = read_files(run_directory)
    rankings_size, metrics_size = (len(files[run_directory / name]) for name in ("rankings.jsonl", "metrics.json"))
    assert rankings_size < metrics_size  # so that the second write fails
    with limit_file_size((rankings_size + metrics_size) // 2), pytest.raises(DiskFullError, match=str(run_directory)):
        evaluate_run(run_directory, 3.0, "cpu")
    assert read_files(run_directory) == files


def test_failed_init_keeps_manifest(tmp_path):
    (tmp_path / "items.csv").write_text("item_id,title\n1,Alien\n")
    (tmp_path / "interactions.csv").write_text("user_id,item_id\nann,1\n")
    (tmp_path / "dataset.toml").write_text('name = "edited"\n')
    files = read_files(tmp_path)
    assert_reports_full_disk(["init", str(tmp_path), "--force"], 10, tmp_path)
    assert read_files(tmp_path) == files
