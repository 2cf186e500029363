"""Advisors of the sample dataset, shared by the advisor tests."""

import csv

import pytest

from graphstore.manifest import list_built_in_manifests
from models.advisor import Advisor
from models.metadata.plan import make_plan
from models.train import train_run


@pytest.fixture(scope="session")
def hycorec_advisor(trained_run):
    return Advisor(trained_run)


@pytest.fixture(scope="session")
def awing_advisor(sample_directory, tmp_path_factory):
    plan = make_plan("awing", overrides={"epochs": 3, "dim": 16, "members": 1, "refit": False})
    return Advisor(train_run(sample_directory, tmp_path_factory.mktemp("awing"), plan, "cpu"))


@pytest.fixture(params=["hycorec", "awing"])
def advisor(request):
    """Return the advisor of a dialogue model, then that of an interaction model."""
    return request.getfixturevalue(f"{request.param}_advisor")


@pytest.fixture(scope="session")
def genres_by_item():
    with list_built_in_manifests()["sample"].with_name("items.csv").open() as file:
        return {row["item_id"]: row["genres"].split("|") for row in csv.DictReader(file)}
