"""Fixtures that run the examples of the docs."""

import secrets
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import pytest

from flows import TELEMETRY_OPT_OUT_VARIABLES
from tests.docs.fork_server import PROGRAMS, stop_server
from tests.docs.pages import REPOSITORY_ROOT
from tests.tailgraph.shell import Shell


@pytest.fixture(scope="module")
def fork_server_shell(tmp_path_factory, free_ports, copy_prefect_database):
    """Yield a shell with a Prefect server. `fork_server.py` runs its programs, and its curl fails on HTTP errors."""
    shell, tools_directory = Shell(tmp_path_factory.mktemp("docs")), tmp_path_factory.mktemp("tools")
    copy_prefect_database(shell.prefect_home)
    prefect_port, serve_port = free_ports(2)
    for program in PROGRAMS:
        (tools_directory / program).write_text(
            f"#!{sys.executable} -IS\n{Path(__file__).with_name('relay.py').read_text()}"
        )
        (tools_directory / program).chmod(0o700)
    (tools_directory / ".curlrc").write_text("fail-with-body\nsilent\nshow-error\n")
    api_url = f"http://127.0.0.1:{prefect_port}/api"
    # The paths of `tmp_path_factory` can exceed the length limit of a Unix socket path.
    with TemporaryDirectory() as socket_directory, (tools_directory / "servers.log").open("w") as log_file:
        shell.environment |= TELEMETRY_OPT_OUT_VARIABLES | {
            "PREFECT_API_URL": api_url,
            "PREFECT_API_AUTH_STRING": (password := f"docs:{secrets.token_hex()}"),
            "PREFECT_SERVER_API_AUTH_STRING": password,
            "DOCS_SOCKET": f"{socket_directory}/socket",
            "DOCS_PORT": str(serve_port),
            "HOME": str(shell.working_directory),
            "CURL_HOME": str(tools_directory),
        }
        prefect_command = (
            "prefect",
            "server",
            "start",
            "--host=127.0.0.1",
            f"--port={prefect_port}",
            "--no-ui",
            "--no-services",
        )
        with (
            shell.start_process(*prefect_command, cwd=tools_directory, stderr=log_file) as prefect_process,
            shell.start_process(
                sys.executable,
                "-Pm",
                "tests.docs.fork_server",
                cwd=tools_directory,
                stderr=log_file,
                PYTHONPATH=str(REPOSITORY_ROOT),
            ) as fork_server_process,
        ):
            assert fork_server_process.stdout.readline(), Path(log_file.name).read_text()
            while not is_healthy(api_url):
                assert prefect_process.poll() is None, Path(log_file.name).read_text()
                time.sleep(0.2)
            shell.environment["PATH"] = f"{tools_directory}:{shell.environment['PATH']}"
            yield shell


def is_healthy(api_url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{api_url}/health").is_success


@pytest.fixture(scope="module")
def template_directory(fork_server_shell):
    """Return each page's initial directory: the README's `.venv`, and the sample's graph, snapshot and one run."""
    shutil.rmtree(fork_server_shell.working_directory)
    (fork_server_shell.working_directory / ".venv/bin").mkdir(parents=True)
    (fork_server_shell.working_directory / ".venv/bin/activate").touch()
    fork_server_shell.run_json_command("train", "sample")
    return shutil.copytree(
        fork_server_shell.working_directory, fork_server_shell.working_directory.with_name("template")
    )


@pytest.fixture
def docs_shell(fork_server_shell, template_directory):
    """Yield the shell with its working directory reset. The path is reused, as runs store their snapshot's path."""
    shutil.rmtree(fork_server_shell.working_directory)
    shutil.copytree(template_directory, fork_server_shell.working_directory)
    yield fork_server_shell
    for pid_path in Path(fork_server_shell.environment["DOCS_SOCKET"]).parent.glob("*.pid"):
        stop_server(pid_path)
