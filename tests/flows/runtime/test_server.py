"""The life cycle of the local Prefect server."""

import sys
from urllib.parse import urlsplit

import httpx
import pytest

from graphstore.filesystem.polling import wait_until
from tailgraph.local_neo4j import is_listening
from tests.tailgraph.shell import TIMEOUT_SECONDS, Shell

SERVER_SCRIPT = """
import signal
from flows.runtime.server import ensure_prefect_server
with ensure_prefect_server() as url:
    print(url, flush=True)
    signal.pause()
"""


@pytest.mark.slow
def test_server_is_private_and_stops_after_its_parent_is_killed(tmp_path, copy_prefect_database):
    shell = Shell(tmp_path)
    copy_prefect_database(shell.prefect_home)
    with shell.start_process(sys.executable, "-Pc", SERVER_SCRIPT) as process:
        url = process.stdout.readline().strip()
        assert httpx.post(f"{url}/flows/filter", timeout=60).status_code == 401
        headers = {"Origin": "https://example.com", "Access-Control-Request-Method": "POST"}
        assert httpx.options(f"{url}/flows/filter", headers=headers, timeout=60).status_code == 400
        process.kill()
        assert wait_until(lambda: not is_listening(urlsplit(url).port), TIMEOUT_SECONDS)


@pytest.mark.slow
def test_damaged_database_is_reported_and_kept(tmp_path):
    shell = Shell(tmp_path)
    shell.prefect_home.mkdir()
    (shell.prefect_home / "prefect.db").write_text("not SQLite")
    assert "tailgraph-server.log" in shell.run_expecting_error("schedule", "sample", "--port=0")
    assert "file is not a database" in (shell.prefect_home / "tailgraph-server.log").read_text()
    assert (shell.prefect_home / "prefect.db").read_text() == "not SQLite"
