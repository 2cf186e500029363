"""Shared fixtures: an isolated environment, the two engines and the real datasets."""

import gc
import logging
import multiprocessing
import os
import shutil
import socket
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from filelock import FileLock
from neo4j import GraphDatabase

from benchmarks.restartable_neo4j import RestartableNeo4j
from graphstore.errors import InputError
from graphstore.workspace import Workspace
from tailgraph import local_neo4j
from tests.tailgraph.shell import Shell

pytest_plugins = ["tests.wheel_fixtures"]

ROOT = Path(__file__).parent.parent
# For a server that runs for minutes, the optimizing JIT compiler costs more time than it saves. The two sizes avoid
# the full collections that loading Neo4j's classes would trigger.
JAVA_OPTIONS = (
    "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:ReservedCodeCacheSize=512m -XX:MetaspaceSize=512m "
    "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
)
# One xdist worker runs all tests of a group, so that their fixtures are built once. The tests that use Neo4j form the
# first group, as a server spends a minute on its start and its first query plans. Each entry of path prefixes forms a
# group, and so does each remaining file. The slowest groups run first, so that the workers finish at the same time.
GROUP_PREFIXES = (
    "graphstore/steps/test_fault_recovery",
    ("flows/test_deployments", "test_wheel"),
    "docs/",
    "models/studies/",
    "models/",
    "tailgraph/service/",
    "graphstore/steps/test_steps",
    "tailgraph/cli/test_training_commands",
    "tailgraph/cli/test_input_errors",
    "tailgraph/api/",
    "graphstore/steps/",
    "graphstore/derived/test_materialize",
    "graphstore/explore/",
    "flows/",
)


def find_group(item):
    """Return the sort key and the xdist group name of the test `item`."""
    path = item.path.relative_to(ROOT / "tests").as_posix()
    index = next((index for index, prefix in enumerate(GROUP_PREFIXES) if path.startswith(prefix)), len(GROUP_PREFIXES))
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    # In test_fault_recovery, both engines' tests share the reference snapshots that their process has built.
    if "neo4j" in item.fixturenames or parameters.get("workspace") == "neo4j" or "test_fault_recovery" in path:
        return (0, index), "neo4j"
    return (1, index), str(index) if index < len(GROUP_PREFIXES) else path


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: find_group(item)[0])
    for item in items:
        item.add_marker(pytest.mark.xdist_group(find_group(item)[1]))
        if item.get_closest_marker("slow") and os.environ.get("CI") == "true":
            item.add_marker(pytest.mark.skip("it does not fit into CI's time limit"))


def pytest_configure():
    multiprocessing.set_forkserver_preload(["tests.fork_preload"], on_error="fail")


@pytest.hookimpl(wrapper=True)
def pytest_collection(session):
    """Let one xdist worker collect at a time. In a new environment, they would otherwise each compile every module."""
    is_worker = "PYTEST_XDIST_WORKER" in os.environ
    with FileLock(Path(session.config.option.basetemp).with_name("collection.lock")) if is_worker else nullcontext():
        return (yield)


def pytest_collection_finish():
    """Exclude the imported modules from garbage collection, and collect as rarely as the `tailgraph` command does."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(10_000)


def pytest_unconfigure():
    gc.unfreeze()  # triton reports uncollected objects as leaks at exit


@pytest.fixture(scope="session", autouse=True)
def clean_environment():
    """Isolate all tests and fixtures from the developer's Neo4j, workspace and data."""
    with pytest.MonkeyPatch.context() as patch, socket.socket() as closed_socket:
        for name in [name for name in os.environ if name.startswith(("NEO4J_", "TAILGRAPH_"))]:
            patch.delenv(name)
        patch.setenv("TAILGRAPH_TEXT_ENCODER", "")  # only the tests in models/text load one
        closed_socket.bind(("127.0.0.1", 0))  # refuses connections, so that no built-in dataset is downloaded
        patch.setenv("TAILGRAPH_MIRROR", f"http://127.0.0.1:{closed_socket.getsockname()[1]}")
        patch.setenv("JAVA_TOOL_OPTIONS", JAVA_OPTIONS)
        yield


@pytest.fixture(autouse=True)
def reset_log_levels():
    """Undo the levels that an earlier test's command or flow has set, which would add records to `caplog`."""
    for package in ("graphstore", "models", "flows", "tailgraph"):
        logging.getLogger(package).setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def free_ports():
    """Return a function that finds unused loopback ports."""
    return local_neo4j.find_free_ports


@pytest.fixture(scope="session")
def download_neo4j():
    """Return a function that downloads a Neo4j release's jars. Outside CI it skips if Java or Maven fails."""

    def download_release(release=local_neo4j.LATEST_RELEASE):
        try:
            with FileLock(ROOT / ".neo4j" / "download.lock"):
                return local_neo4j.download_jars(ROOT / ".neo4j", release)
        except InputError as error:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))

    return download_release


@pytest.fixture(scope="session")
def neo4j_server(tmp_path_factory, download_neo4j):
    """Yield the session's `RestartableNeo4j`, which `neo4j` starts. A test that stops it must start it again."""
    # Neo4j plans a query again when the graph's statistics have changed, as they do in every test. That takes three
    # times as long as the build of a small dataset. A test of a large dataset calls `db.clearQueryCaches()`.
    config = local_neo4j.LATEST_RELEASE.extra_config + "dbms.cypher.min_replan_interval=24h\n"
    release = local_neo4j.LATEST_RELEASE._replace(extra_config=config)
    server = RestartableNeo4j(download_neo4j(), tmp_path_factory.mktemp("neo4j"), release)
    yield server
    server.stop(graceful=True)


@pytest.fixture(scope="session")
def neo4j(neo4j_server):
    """Return the NEO4J_* variables of a real server that runs until the session ends."""
    return neo4j_server.start()


@pytest.fixture
def empty_neo4j(neo4j):
    """Delete all nodes and return the NEO4J_* variables, without setting them in the environment."""
    auth = neo4j["NEO4J_USERNAME"], neo4j["NEO4J_PASSWORD"]
    with GraphDatabase.driver(neo4j["NEO4J_URI"], auth=auth) as driver, driver.session() as session:
        session.run("MATCH (n) CALL (n) { DETACH DELETE n } IN TRANSACTIONS OF 5000 ROWS").consume()
    return neo4j


@pytest.fixture(params=["ladybug", "neo4j"])
def workspace(request, tmp_path, monkeypatch):
    """Return an empty workspace for each engine, and select it and its store in the environment."""
    variables = request.getfixturevalue("empty_neo4j") if request.param == "neo4j" else {}
    for name, value in (variables | {"TAILGRAPH_HOME": str(tmp_path / "workspace")}).items():
        monkeypatch.setenv(name, value)
    return Workspace.at()


@pytest.fixture(scope="session")
def copy_prefect_database(tmp_path_factory):
    """Return a function that creates and returns a PREFECT_HOME whose database a server has already migrated."""
    base_directory = tmp_path_factory.getbasetemp()
    directory = (base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory) / "prefect-template"
    with FileLock(directory.with_suffix(".lock")):  # the workers share the template
        if not directory.exists():
            shell = Shell(tmp_path_factory.mktemp("migration"))
            script = "from flows.runtime.server import ensure_prefect_server\nwith ensure_prefect_server(): pass"
            shell.run_expecting_success(sys.executable, "-Pc", script)
            shell.prefect_home.rename(directory)
    return lambda prefect_home: shutil.copytree(directory, prefect_home)


@pytest.fixture(scope="session")
def real_data():
    """Return the directory of the real datasets, or skip the test if it is absent."""
    data_directory = ROOT.parent / "shared" / "data"
    if not data_directory.is_dir():
        pytest.skip(f"the real datasets are not in {data_directory}")
    return data_directory
