"""Session fixtures for the model tests: snapshots, a fast training plan and a trained run."""

import pytest

from benchmarks.planted import generate_planted_dataset
from graphstore import steps
from graphstore.manifest import load_manifest
from graphstore.snapshot import Snapshot
from graphstore.workspace import Workspace
from models.dialogues.corpus import Corpus
from models.metadata.plan import make_plan
from models.train import train_run

FAST_OPTIONS = {"epochs": 2, "members": 1, "pretrain_epochs": 1, "dim": 32, "least_steps": 16}


@pytest.fixture(scope="session")
def build_snapshot(tmp_path_factory):
    """Return a function that ingests a dataset into a new embedded store, and returns its snapshot's directory."""

    def run_etl(dataset, data=None, overrides=None):
        workspace, manifest = Workspace.at(tmp_path_factory.mktemp("home")), load_manifest(dataset, data, overrides)
        steps.ingest(workspace, manifest)
        return steps.export(workspace, manifest)

    return run_etl


@pytest.fixture(scope="session")
def make_fast_plan():
    """Return a function that makes a HyCoRec plan from `FAST_OPTIONS` and its keyword arguments."""
    return lambda seed=0, tail=None, **overrides: make_plan(overrides=FAST_OPTIONS | overrides, seed=seed, tail=tail)


@pytest.fixture(scope="session")
def sample_directory(build_snapshot):
    """Return the directory of the sample dataset's snapshot."""
    return build_snapshot("sample")


@pytest.fixture(scope="session")
def sample(sample_directory):
    """Return the sample dataset's snapshot."""
    return Snapshot.load(sample_directory)


@pytest.fixture(scope="session")
def corpus(sample):
    """Return the dialogue corpus of the sample dataset."""
    return Corpus(sample.graph, sample.dialogues)


@pytest.fixture(scope="session")
def planted_dataset(build_snapshot, tmp_path_factory):
    """Return the snapshot directory of a synthetic interaction dataset, and the ground truth that generated it."""
    dataset_directory = tmp_path_factory.mktemp("planted")
    ground_truth = generate_planted_dataset(dataset_directory, users=600, items=800, length=20)
    return build_snapshot(dataset_directory, overrides={"graph.hyperedges": []}), ground_truth


@pytest.fixture(scope="session")
def trained_run(sample_directory, make_fast_plan, tmp_path_factory):
    """Return the directory of a finished HyCoRec run with two members. A test must copy it before modifying it."""
    return train_run(sample_directory, tmp_path_factory.mktemp("runs"), make_fast_plan(epochs=4, members=2), "cpu")
