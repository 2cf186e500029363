"""The files and directories of a store, snapshot, run and study follow the umask."""

import os
import stat

import pytest
from torch import nn

from graphstore import steps
from graphstore.workspace import Workspace
from models.config import TrainingSchedule
from models.metadata.plan import make_plan
from models.runs.evaluate import evaluate_run
from models.studies.storage import StudyStorage
from models.train import train_run
from models.training.checkpoint import TrainingState
from tests.tiny_dataset import write_tiny_dataset


@pytest.fixture
def umask():
    """A umask that gives the group more than the usual modes do, and others less."""
    previous_umask = os.umask(0o007)
    yield 0o007
    os.umask(previous_umask)


def test_all_modes_follow_umask(umask, tmp_path):
    workspace = Workspace.at(tmp_path / "workspace")
    snapshot_directory = steps.build_dataset(workspace, write_tiny_dataset(tmp_path / "shop"))
    run_directory = train_run(snapshot_directory, workspace.runs_directory, make_plan("popularity"), "cpu")
    checkpoint_path = run_directory / "checkpoints" / "selection.safetensors"
    TrainingState(nn.Linear(1, 1), TrainingSchedule()).save_checkpoint(checkpoint_path, [])
    evaluate_run(run_directory, device="cpu")
    storage = StudyStorage(str(workspace.home))
    storage.upload_directory("studies/runs", "run", run_directory)
    storage.write_result("key", {})
    paths = [workspace.home, *workspace.home.rglob("*")]
    assert {"graph.lbug", "graph.dgl", "weights.safetensors", "selection.safetensors"} <= {path.name for path in paths}
    actual_modes = {path: oct(stat.S_IMODE(path.stat().st_mode)) for path in paths}
    assert actual_modes == {path: oct((0o777 if path.is_dir() else 0o666) & ~umask) for path in paths}
