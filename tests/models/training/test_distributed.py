"""Two CPU processes train one run under torchrun."""

import json
import os
import subprocess
import sys

import torch
from safetensors.torch import load_file

from models.config import TrainingSchedule
from models.metadata.results import read_metrics
from models.training.trainer import TrainingTask, fit_model

# Each process fits a regression from its own initial weights, and then runs `models.train`.
SCRIPT = """
import sys
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import save_file

import models.train
from models.training.distributed import get_rank, join_processes
from tests.models.training.test_distributed import fit_regression

@contextmanager
def join_and_fit_regression(device):
    with join_processes(device) as device:
        directory = Path(sys.argv[-1]).parent / str(get_rank())
        save_file(fit_regression(get_rank(), directory), directory / "weights.safetensors")
        yield device

models.train.join_processes = join_and_fit_regression
models.train.main()
"""


def fit_regression(seed, directory):
    """Fit a linear model with batches of all samples, and return its weights."""
    torch.manual_seed(0)
    inputs, outputs = torch.randn(64, 3), torch.randn(64, 1)
    torch.manual_seed(seed)
    model = torch.nn.Linear(3, 1)
    task = TrainingTask("regression", 64, lambda rows: (model(inputs[rows]) - outputs[rows]).square().mean())
    schedule = TrainingSchedule(epochs=8, least_steps=1, learning_rate=0.1)
    fit_model(model, task, schedule, 0, directory / "checkpoint")
    return model.state_dict()


def test_two_processes_train_one_run_with_the_gradients_of_one(sample_directory, tmp_path, pytestconfig):
    (script := tmp_path / "train.py").write_text(SCRIPT)
    options = [f"--set={option}" for option in ("epochs=2", "members=2", "dim=16", "blend=false", "serve_all=false")]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command += ["--standalone", script, sample_directory, *options, "--device=cpu", "--runs", tmp_path / "runs"]
    environment = os.environ | {"PYTHONPATH": str(pytestconfig.rootpath), "GLOO_SOCKET_IFNAME": "lo"}
    process = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)

    expected_weights = fit_regression(0, tmp_path)
    for rank in "01":
        torch.testing.assert_close(load_file(tmp_path / rank / "weights.safetensors"), expected_weights)
    (run_directory,) = (tmp_path / "runs").iterdir()
    metrics = read_metrics(run_directory)
    assert json.loads(process.stdout) == {"run": str(run_directory), "metrics": metrics}
    assert metrics["new"]["recall@10"] > 1.2 * metrics["beside"]["popularity"]["new"]["recall@10"]
