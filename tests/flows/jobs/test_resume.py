"""`--resume` never takes a run that another process is training."""

import subprocess
import sys

import pytest

from flows.jobs.training import TrainingJob
from graphstore import steps
from graphstore.errors import InputError
from graphstore.manifest import load_manifest
from graphstore.workspace import Workspace
from models.metadata.plan import make_plan
from models.train import resume_run, train_run
from tests.tiny_shop import write_shop

HOLD_LOCK_SCRIPT = """
import pathlib, sys
from graphstore.filesystem.usage_locks import hold_training_lock
with hold_training_lock(pathlib.Path(sys.argv[1])):
    print(flush=True)
    input()
"""


def test_resume_skips_live_run_until_its_process_is_killed(tmp_path, monkeypatch):
    def resume_job(run):
        return TrainingJob(home=str(tmp_path), resume=run, device="cpu").run_training(None)

    def interrupt_training(run_directory, *_):
        with pytest.raises(InputError, match=f"still training {run_directory.name}"):
            resume_run(run_directory, "cpu")
        run_directories.append(run_directory)
        raise KeyboardInterrupt

    workspace, run_directories = Workspace.at(tmp_path), []
    snapshot_directory = steps.build_dataset(workspace, load_manifest(write_shop(tmp_path / "shop", name="shop")))
    for _ in range(2):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr("models.train.run_stages", interrupt_training)
            train_run(snapshot_directory, workspace.runs_directory, make_plan("popularity"), "cpu")
    interrupted_run, live_run = run_directories
    command = sys.executable, "-c", HOLD_LOCK_SCRIPT, live_run
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        with pytest.raises(InputError, match="no interrupted run of the dataset 'books'"):
            resume_job("latest:books")
        assert resume_job("latest") == interrupted_run
        for run in ("latest", live_run.name):
            with pytest.raises(InputError, match=f"still training {live_run.name}"):
                resume_job(run)
        process.kill()
    assert resume_job("latest:shop") == live_run == workspace.find_run("latest")
