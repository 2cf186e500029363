"""The order of runs, which depends only on their names and JSON files."""

import json
import os

import pytest

from graphstore.errors import InputError
from graphstore.workspace import Workspace


@pytest.fixture
def workspace(tmp_path):
    return Workspace.at(tmp_path)


def write_run(workspace, name, dataset="shop", **result):
    (directory := workspace.runs_directory / name).mkdir(parents=True)
    (directory / "plan.json").write_text(json.dumps({"format": 1, "dataset": dataset}))
    (directory / "run.json").write_text(json.dumps({"format": 1} | result))
    return directory


def test_order_follows_recorded_times_and_ignores_file_times(workspace):
    expected_runs = [
        write_run(workspace, "20260101-010000-shop-ease-0000", finished_at="2026-01-01T09:00:00.000002+00:00"),
        write_run(workspace, "20260101-010000-shop-ease-ffff", finished_at="2026-01-01T09:00:00.000001+00:00"),
        write_run(workspace, "20260101-010000-shop-ease-ffff-copy", finished_at="2026-01-01T09:00:00.000001+00:00"),
        # Runs in format 1, named in a time zone that is ahead. The one that started first finished last.
        write_run(workspace, "20260102-230000-shop-awing-0000", seconds=600),
        write_run(workspace, "20260102-230100-shop-ease-0000", seconds=0.6),
        write_run(workspace, "20260102-230100-shop-ease-ffff", seconds=0.5),
        write_run(workspace, "renamed", seconds=1),
    ]
    for timestamp, directory in enumerate(expected_runs):
        os.utime(directory / "run.json", (timestamp, timestamp))
    assert [run.directory for run in workspace.list_runs()] == expected_runs
    assert workspace.find_run("latest") == expected_runs[0]


def test_latest_of_dataset_includes_accepted_candidate(workspace, tmp_path):
    write_run(workspace, "manual", finished_at="2026-01-02T00:00+00:00")
    other_run = write_run(workspace, "other", "books", finished_at="2026-01-03T00:00+00:00")
    candidate = write_run(workspace, "retrained", finished_at="2026-01-01T00:00+00:00")
    (candidate / "candidate").touch()
    assert workspace.find_run("latest:shop").name == "manual"
    (candidate / "promotion.json").write_text('{"accepted": true, "decided_at": "2026-01-04T00:00+00:00"}')
    (tmp_path / "dataset.toml").write_text('name = "shop"')
    assert workspace.find_run("latest:shop") == workspace.find_run(f"latest:{tmp_path}") == candidate
    assert workspace.find_run("latest") == other_run
    with pytest.raises(InputError, match=r"of the dataset 'films'.*books, shop"):
        workspace.find_run("latest:films")
