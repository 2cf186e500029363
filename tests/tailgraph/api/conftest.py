"""Fixtures: a model that was fitted on the shop's frames, and a private copy of its workspace."""

import shutil

import pytest

import tailgraph
from tests.tailgraph.api.shop_frames import FAST_OPTIONS, make_orders, make_products


@pytest.fixture(scope="session")
def shop_model(tmp_path_factory):
    """A model whose workspace no test changes."""
    return tailgraph.fit(make_orders(), make_products(), home=tmp_path_factory.mktemp("frames"), **FAST_OPTIONS)


@pytest.fixture
def shop_home(shop_model, tmp_path, monkeypatch):
    """A copy of the workspace of `shop_model`, which TAILGRAPH_HOME selects."""
    home = shutil.copytree(shop_model.run_directory.parents[1], tmp_path / "workspace")
    monkeypatch.setenv("TAILGRAPH_HOME", str(home))
    return home
