"""The checks of `tailgraph doctor`."""

import json
import shutil
import sys
from importlib import reload

import pytest

from flows.runtime.server import temporary_settings  # through `flows`, which disables Prefect's telemetry
from tailgraph.cli import health_checks
from tailgraph.local_neo4j import LATEST_RELEASE
from tests.tailgraph.cli.maintenance.cli_helpers import get_cli_error, get_cli_json, invoke_cli

PASSWORD = "not-the-password"


def get_problems(*options):
    """Run `doctor`, and map the name of each check that is not ok to its result and detail."""
    result = invoke_cli("doctor", "--device=cpu", *options, "--json")
    assert PASSWORD not in result.output + str(result.exception)
    report = json.loads(result.stdout)
    assert report["ok"] == (result.exception is None)
    problems = (row for row in report["checks"] if row["result"] != "ok")
    return {row["check"]: f"{row['result']}: {row['detail']}" for row in problems}


@pytest.fixture(autouse=True)
def isolate_checks(tmp_path, monkeypatch):
    """Make the results independent of this machine's free disk space and Prefect profile."""
    monkeypatch.setenv("TAILGRAPH_HOME", str(tmp_path / "workspace"))
    monkeypatch.setattr(health_checks, "_RECOMMENDED_FREE_BYTES", 0)
    with temporary_settings({"home": tmp_path}, restore_defaults={"api.url"}):
        yield


def test_failed_check_exits_with_2_and_creates_no_files(shell, tmp_path):
    paths_before = sorted(tmp_path.rglob("*"))
    result = shell.run_command("tailgraph", "doctor", "--device=abacus", "--json")
    failed_rows = [row for row in json.loads(result.stdout)["checks"] if row["result"] == "failed"]
    assert (result.returncode, [row["check"] for row in failed_rows]) == (2, ["device"])
    assert "Choose one of auto, cpu" in failed_rows[0]["detail"]
    assert sorted(tmp_path.rglob("*")) == paths_before


def test_all_failures_are_reported_in_one_run(tmp_path, monkeypatch, free_ports):
    assert get_problems() == {}
    (tmp_path / "workspace").touch()
    monkeypatch.setitem(sys.modules, "graphstore.export.heterograph", None)
    reload(health_checks)  # resets the lazy imports that the first run resolved, and also the disk space limit
    monkeypatch.setattr(health_checks, "_RECOMMENDED_FREE_BYTES", 0)
    monkeypatch.setenv("NEO4J_URI", f"bolt://127.0.0.1:{free_ports(1)[0]}")
    monkeypatch.setenv("NEO4J_PASSWORD", PASSWORD)
    with temporary_settings({"api.url": f"http://me:{PASSWORD}@127.0.0.1:{free_ports(1)[0]}/api"}):
        problems = get_problems("--data", tmp_path / "absent")
    expected_hints = {
        "DGL": "Reinstall tailgraph",
        "workspace": "Set TAILGRAPH_HOME",
        "data": "TAILGRAPH_DATA",
        "store": "Start it, or unset NEO4J_URI",
        "Prefect": "Start it, or unset PREFECT_API_URL",
    }
    assert list(problems) == list(expected_hints)
    assert all(
        problems[check].startswith("failed") and hint in problems[check] for check, hint in expected_hints.items()
    )


def test_low_disk_space_warns_then_fails(tmp_path, monkeypatch):
    free_bytes = shutil.disk_usage(tmp_path).free
    monkeypatch.setattr(health_checks, "_RECOMMENDED_FREE_BYTES", 2 * free_bytes)
    assert get_problems()["disk"].startswith("warning: Only")
    monkeypatch.setattr(health_checks, "_MIN_FREE_BYTES", 2 * free_bytes)
    assert get_problems()["disk"].startswith("failed: Only")


def test_damaged_store_is_reported(home):
    assert get_problems() == {}
    (home / "graph.lbug").write_text("not a database" * 1000)
    assert "delete it and ingest again" in get_problems()["store"]


def test_checks_leave_neo4j_unchanged(run_cypher):
    run_cypher("DROP CONSTRAINT tailgraph_dataset IF EXISTS")
    indexes_before = run_cypher("SHOW INDEXES YIELD name")
    details = {row["check"]: row["detail"] for row in get_cli_json("doctor", "--device=cpu")["checks"]}
    assert details["Neo4j version"] == f"{LATEST_RELEASE.version}, community"
    assert "has write access" in details["Neo4j rights"]
    assert (run_cypher("SHOW INDEXES YIELD name"), run_cypher("MATCH (n) RETURN n")) == (indexes_before, [])


def test_wrong_or_expired_password_is_reported(run_cypher, monkeypatch):
    monkeypatch.setenv("NEO4J_PASSWORD", PASSWORD)
    assert "Check NEO4J_USERNAME and NEO4J_PASSWORD" in get_problems()["store"]
    run_cypher(f"CREATE OR REPLACE USER expired_user SET PASSWORD '{PASSWORD}' CHANGE REQUIRED")
    monkeypatch.setenv("NEO4J_USERNAME", "expired_user")
    assert "requires a new password" in get_problems()["store"]


def test_foreign_constraint_is_reported_and_fails_ingest(run_cypher, shop):
    constraints = {"foreign_id": "(n:User) REQUIRE n.id", "foreign_mail": "(n:User) REQUIRE n.mail"}
    try:
        for name, rule in constraints.items():
            run_cypher(f"CREATE CONSTRAINT {name} FOR {rule} IS UNIQUE")
        run_cypher("CREATE (:User {id: 'ann'})")
        assert get_problems()["Neo4j constraints"].startswith("warning: foreign_id on User(id) would also apply")
        assert "A constraint in Neo4j rejects this dataset" in get_cli_error("ingest", shop)
        assert "'shop' is partially written" in get_problems()["store"]
        get_cli_json("remove", "dataset", "shop", "--yes")
        assert run_cypher("MATCH (n) RETURN n.id") == [["ann"]]
    finally:
        for name in constraints:
            run_cypher(f"DROP CONSTRAINT {name} IF EXISTS")
