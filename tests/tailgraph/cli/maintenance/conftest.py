"""Workspace, dataset and Neo4j fixtures for the maintenance commands."""

import pytest
from neo4j import GraphDatabase

from tests.tailgraph.cli.maintenance.cli_helpers import unpack_fixture


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A workspace with the stored snapshot, runs and embedded store."""
    directory = tmp_path / "workspace"
    monkeypatch.setenv("TAILGRAPH_HOME", str(directory))
    unpack_fixture("snapshot-and-runs-1", directory)
    unpack_fixture("store-2", directory)
    return directory


@pytest.fixture
def shop(tmp_path):
    """The directory of a dataset with three films."""
    unpack_fixture("store-2", tmp_path, "shop")
    return tmp_path / "shop"


@pytest.fixture
def run_cypher(empty_neo4j, tmp_path, monkeypatch):
    """Select an empty Neo4j as the store, and yield a function that queries it as another application would."""
    for name, value in (empty_neo4j | {"TAILGRAPH_HOME": str(tmp_path / "workspace")}).items():
        monkeypatch.setenv(name, value)
    auth = empty_neo4j["NEO4J_USERNAME"], empty_neo4j["NEO4J_PASSWORD"]
    with GraphDatabase.driver(empty_neo4j["NEO4J_URI"], auth=auth) as driver:
        yield lambda statement: [list(record) for record in driver.execute_query(statement).records]
