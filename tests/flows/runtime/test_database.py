"""The preparation of the local Prefect server's database."""

import sqlite3
import sys
from contextlib import closing

import pytest

from flows.runtime.database import DatabaseState, prepare_database
from flows.runtime.server import temporary_settings  # through `flows`, which disables Prefect's telemetry
from tests.tailgraph.shell import Shell


def execute_statement(prefect_home, statement):
    with closing(sqlite3.connect(prefect_home / "prefect.db", autocommit=True)) as connection:
        return connection.execute(statement).fetchall()


def prepare_database_in(prefect_home, url=None):
    url = url or f"sqlite+aiosqlite:///{prefect_home}/prefect.db"
    with temporary_settings({"home": prefect_home, "server.database.connection_url": url}):
        return prepare_database()


def test_state_follows_revision_and_automations(tmp_path, copy_prefect_database):
    home = copy_prefect_database(tmp_path / "prefect")
    assert prepare_database_in(home) == DatabaseState(may_be_outdated=False, may_have_automations=False)
    execute_statement(home, "INSERT INTO automation (name, description, trigger, actions) VALUES ('a', '', '{}', '[]')")
    assert prepare_database_in(home) == DatabaseState(may_be_outdated=False, may_have_automations=True)
    execute_statement(home, "UPDATE alembic_version SET version_num = 'older'")
    assert prepare_database_in(home).may_be_outdated


def test_configured_or_empty_database_is_left_to_server(tmp_path):
    assert prepare_database_in(tmp_path, f"sqlite+aiosqlite:///{tmp_path}/other.db") == DatabaseState()
    assert not list(tmp_path.glob("*.db"))
    (tmp_path / "prefect.db").touch()
    assert prepare_database_in(tmp_path) == DatabaseState()


@pytest.mark.slow
def test_new_database_equals_result_of_prefect_migrations(tmp_path, copy_prefect_database):
    def read_statements(prefect_home):
        """Return the sorted lines of each statement, because the order of a table's constraints is arbitrary."""
        with closing(sqlite3.connect(prefect_home / "prefect.db")) as connection:
            return sorted(sorted(line.strip(", \t") for line in text.splitlines()) for text in connection.iterdump())

    shell = Shell(tmp_path)
    shell.run_expecting_success(sys.executable, "-Pm", "prefect", "server", "database", "upgrade", "--yes")
    assert read_statements(copy_prefect_database(tmp_path / "created")) == read_statements(shell.prefect_home)
