"""The local Neo4j server's requirements, configuration and upgrade. The `neo4j` fixture covers start and stop."""

import os
import socket
from unittest import mock

import httpx
import pytest
from neo4j import GraphDatabase

from graphstore import steps
from graphstore.errors import InputError
from graphstore.manifest import load_manifest
from graphstore.workspace import Workspace
from tailgraph import local_neo4j
from tailgraph.local_neo4j import LATEST_RELEASE, LTS_RELEASE

VERSION_QUERY = "CALL dbms.components() YIELD name, versions WHERE name = 'Neo4j Kernel' RETURN name, versions[0]"


def query_pairs(variables, query):
    """Run a two-column `query` on the server that `variables` describe, and return its rows as a dict."""
    auth = variables["NEO4J_USERNAME"], variables["NEO4J_PASSWORD"]
    with GraphDatabase.driver(variables["NEO4J_URI"], auth=auth) as driver:
        return dict(record.values() for record in driver.execute_query(query).records)


def test_missing_java_is_reported(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match="`java` is not on the PATH"):
        local_neo4j.download_jars(tmp_path)


@pytest.mark.parametrize(
    ("java_version", "expected_error"),
    [
        ("1.8.0_402", 'needs Java 25 or later, but `java` on the PATH has version "1.8.0_402"'),
        ("21.0.5", 'needs Java 25 or later, but `java` on the PATH has version "21.0.5"'),
        ("25", "`mvn` is not on the PATH"),
    ],
)
def test_old_java_or_missing_maven_is_reported(tmp_path, monkeypatch, java_version, expected_error):
    java = tmp_path / "java"
    java.write_text(f"#!/bin/sh\necho 'openjdk version \"{java_version}\"' >&2\n")
    java.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(InputError, match=expected_error):
        local_neo4j.download_jars(tmp_path)
    assert not list(tmp_path.glob("jars/*"))


def test_port_in_use_is_reported(tmp_path, free_ports):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        used_port = listener.getsockname()[1]
        server = local_neo4j.run_server(tmp_path, tmp_path, used_port, *free_ports(1))
        with pytest.raises(InputError, match=f"Port {used_port} is in use"), server:
            pass


def test_password_files_are_readable_only_by_owner(neo4j, tmp_path_factory):
    home_directory = tmp_path_factory.getbasetemp() / "neo4j0"
    files = [file for file in home_directory.iterdir() if file.is_file()]
    password_files = [file for file in files if neo4j["NEO4J_PASSWORD"].encode() in file.read_bytes()]
    assert {file.name: file.stat().st_mode & 0o777 for file in password_files} == {"env": 0o600, "password": 0o600}


def test_server_and_browser_contact_no_other_host(neo4j):
    settings = query_pairs(neo4j, "SHOW SETTINGS YIELD name, value")
    for feature in ("server.fleet_discovery", "dbms.fleet_manager", "dbms.usage_report"):
        assert settings[f"{feature}.enabled"] == "false"
    assert settings["client.allow_telemetry"] == "false"
    assert settings["server.default_listen_address"] == "127.0.0.1"
    response = httpx.get(f"http://{settings['server.http.listen_address']}/browser/", timeout=60)
    assert "Neo4j Browser" in response.text
    sources = {source for rule in response.headers["Content-Security-Policy"].split(";") for source in rule.split()[1:]}
    assert sources == {"'self'", "'none'", "'unsafe-inline'", "data:", "ws://127.0.0.1:*", "ws://localhost:*"}


@pytest.mark.slow
def test_directory_created_by_5_26_opens_in_latest_release(tmp_path, free_ports, download_neo4j, films_directory):
    home_directory, manifest = tmp_path / ".neo4j", load_manifest(films_directory)
    lts_jar_directory = download_neo4j(LTS_RELEASE)
    home_directory.mkdir()
    (home_directory / "lib").symlink_to(lts_jar_directory)  # where tailgraph kept the jars of 5.26
    with (
        local_neo4j.run_server(home_directory / "lib", home_directory, *free_ports(2), LTS_RELEASE) as lts_variables,
        mock.patch.dict(os.environ, lts_variables),
    ):
        assert query_pairs(lts_variables, VERSION_QUERY) == {"Neo4j Kernel": LTS_RELEASE.version}
        expected_snapshot = steps.build_dataset(Workspace.at(tmp_path / "before"), manifest)
    with (
        local_neo4j.run_server(download_neo4j(), home_directory, *free_ports(2)) as variables,
        mock.patch.dict(os.environ, variables),
    ):
        assert query_pairs(variables, VERSION_QUERY) == {"Neo4j Kernel": LATEST_RELEASE.version}
        assert variables["NEO4J_PASSWORD"] == lts_variables["NEO4J_PASSWORD"]
        # The workspace is new and nothing is ingested, so the snapshot can only come from the upgraded store.
        assert steps.export(Workspace.at(tmp_path / "after"), manifest, as_stored=True).name == expected_snapshot.name
