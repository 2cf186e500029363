"""Prepare the SQLite database in PREFECT_HOME, so that the local server seldom has to run its own migrations.

The server loads every migration script at each start, and runs each of their statements in a separate thread.
"""

import sqlite3
import warnings
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import NamedTuple

import prefect
import sqlalchemy
from prefect.server.database import provide_database_interface
from prefect.server.database.alembic_commands import alembic_config
from prefect.settings import get_current_settings
lazy from alembic.migration import MigrationContext
lazy from alembic.operations import Operations
lazy from alembic.script import ScriptDirectory

from graphstore.filesystem.atomic import write_atomically

_STATE_QUERY = "SELECT group_concat(version_num), (SELECT count(*) FROM automation) FROM alembic_version"


class DatabaseState(NamedTuple):
    """The facts about a database that determine the work of a server's start-up."""

    may_be_outdated: bool = True
    may_have_automations: bool = True


def prepare_database() -> DatabaseState:
    """Create the database if it is missing, and return its state. One that is configured is left to the server."""
    settings = get_current_settings()
    path, database = settings.home / "prefect.db", settings.server.database
    url = database.connection_url and database.connection_url.get_secret_value()
    if url != f"sqlite+aiosqlite:///{path}" or not database.migrate_on_start:
        return DatabaseState()
    if not path.exists():
        _create_database(path)
    try:
        with closing(sqlite3.connect(path)) as connection:
            revision, automation_count = connection.execute(_STATE_QUERY).fetchone()
    except sqlite3.OperationalError:  # an empty database has no tables
        return DatabaseState()
    return DatabaseState(revision != _get_latest_revision(settings.home), automation_count > 0)


@cache
def _load_migrations() -> ScriptDirectory:
    migrations = ScriptDirectory.from_config(alembic_config())
    migrations.version_locations = [str(provide_database_interface().orm.versions_dir)]
    return migrations


def _create_database(path: Path) -> None:
    """Run Prefect's migrations on a database in memory, and write it to `path`."""
    migrations = _load_migrations()
    with sqlalchemy.create_engine("sqlite://").connect() as connection:
        options = {"target_metadata": provide_database_interface().Base.metadata, "transactional_ddl": True}
        context = MigrationContext.configure(connection, opts=options)
        # The migrations reflect tables with expression indexes. Prefect ignores that warning too.
        with Operations.context(context), warnings.catch_warnings(action="ignore", category=sqlalchemy.exc.SAWarning):
            for script in reversed(list(migrations.walk_revisions())):
                with context.begin_transaction():
                    script.module.upgrade()
        context.stamp(migrations, "head")
        connection.commit()
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(connection.connection.serialize())


def _get_latest_revision(prefect_home: Path) -> str:
    """Return the last revision of the installed release of Prefect, which is cached in `prefect_home`."""
    cache_path = prefect_home / f"tailgraph-server-{prefect.__version__}.revision"
    if not cache_path.exists():
        with write_atomically(cache_path) as temporary_path:
            temporary_path.write_text(",".join(_load_migrations().get_heads()), encoding="utf-8")
    return cache_path.read_text(encoding="utf-8")
