"""Run Neo4j Community on 127.0.0.1 from Maven Central's jars: `python -m tailgraph.local_neo4j DIRECTORY`."""

import argparse
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from graphstore.errors import InputError
from graphstore.filesystem.polling import wait_until


class Neo4jRelease(NamedTuple):
    """A Neo4j version, with the Java class that starts its server."""

    version: str
    main_class: str
    extra_config: str = ""  # settings that exist only in this release: Neo4j rejects an unknown setting


LATEST_RELEASE = Neo4jRelease(
    "2026.10.2",
    "org.neo4j.server.Neo4jCommunity",
    # Fleet discovery broadcasts on the local network, and the fleet manager reports to Neo4j Aura.
    "server.fleet_discovery.enabled=false\n"
    "dbms.fleet_manager.enabled=false\n"
    "server.http.x_forward.enabled=false\n"
    # The default quiet period adds 10 s to each shutdown.
    "internal.dbms.bolt.netty_server_shutdown_quiet_period_duration=0s\n",
)
LTS_RELEASE = Neo4jRelease(
    "5.26.30", "org.neo4j.server.CommunityEntryPoint", "internal.dbms.bolt.netty_server_shutdown_quiet_period=0\n"
)

_MIN_JAVA_VERSION = 25
_START_TIMEOUT_SECONDS = 180
# Only Neo4j's Parquet importer uses parquet-floor, and the version that the latest release requires does not resolve.
_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>tailgraph</groupId><artifactId>local-neo4j</artifactId><version>1</version><dependencies>
<dependency><groupId>org.neo4j</groupId><artifactId>neo4j</artifactId><version>{version}</version><exclusions>
<exclusion><groupId>blue.strategic.parquet</groupId><artifactId>parquet-floor</artifactId></exclusion>
</exclusions></dependency>
<dependency><groupId>org.neo4j.client</groupId><artifactId>neo4j-browser</artifactId>
<version>5.24.0</version></dependency>
</dependencies></project>
"""
# The default policy lets Neo4j Browser load scripts, fonts and guides from other hosts.
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; base-uri 'none'; object-src 'none'; "
    "frame-ancestors 'none'; connect-src 'self' ws://127.0.0.1:* ws://localhost:*"
)
_SERVER_JVM_OPTIONS = (
    # A transaction's state is garbage at its commit. With a large young generation, little of it is ever copied.
    "-Xms2g",
    "-Xmn1g",
    "-XX:+UseSerialGC",
    "-XX:+UseCompactObjectHeaders",
    "-XX:+IgnoreUnrecognizedVMOptions",  # only Linux has the next option
    "-XX:+UseTransparentHugePages",
    # Neo4j's own launcher also passes these. Without `--add-opens`, the page cache runs in a slower mode.
    "-XX:+UnlockExperimentalVMOptions",
    "-XX:+TrustFinalNonStaticFields",
    *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in ("java.nio", "java.io", "sun.nio.ch")),
)
# The page cache has Neo4j's default limit, which depends on the machine's memory. It only grows with the store.
_CONFIG = """server.default_listen_address=127.0.0.1
server.bolt.listen_address=127.0.0.1:{bolt_port}
server.bolt.advertised_address=127.0.0.1:{bolt_port}
server.http.listen_address=127.0.0.1:{http_port}
server.http.advertised_address=127.0.0.1:{http_port}
dbms.security.http_static_content_security_policy_header={policy}
dbms.usage_report.enabled=false
client.allow_telemetry=false
dbms.security.allow_csv_import_from_file_urls=false
db.tx_log.preallocate=false
db.tx_log.rotation.retention_policy=keep_none
"""


def download_jars(directory: Path, release: Neo4jRelease = LATEST_RELEASE) -> Path:
    """Download the jars of `release` into `directory`/jars/VERSION unless it exists, and return that path."""
    _check_java_version()
    jar_directory = directory.resolve() / "jars" / release.version
    if not jar_directory.is_dir():
        jar_directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=jar_directory.parent) as temporary_directory:
            project_directory = Path(temporary_directory)
            (project_directory / "pom.xml").write_text(_POM.format(version=release.version), encoding="utf-8")
            arguments = ["dependency:copy-dependencies", "-DoutputDirectory=lib", "-DincludeScope=runtime"]
            _run_command(["mvn", "--batch-mode", "--quiet", *arguments], project_directory)
            (project_directory / "lib").rename(jar_directory)
    return jar_directory


def _check_java_version() -> None:
    output = _run_command(["java", "-version"], Path.cwd())
    match = re.search(r'version "(\d+)[^"]*"', output)
    if not match or int(match[1]) < _MIN_JAVA_VERSION:
        raise InputError(
            f"A local Neo4j needs Java {_MIN_JAVA_VERSION} or later, but `java` on the PATH has "
            f"{match[0] if match else 'an unknown version'}."
        )


def _run_command(command: list[str], home_directory: Path) -> str:
    """Run `command` in `home_directory`, which is also its NEO4J_HOME, and return its stdout and stderr."""
    if not shutil.which(command[0]):
        raise InputError(f"A local Neo4j needs Java {_MIN_JAVA_VERSION} and Maven; `{command[0]}` is not on the PATH.")
    environment = os.environ | {"NEO4J_HOME": str(home_directory), "NEO4J_CONF": str(home_directory / "conf")}
    result = subprocess.run(command, cwd=home_directory, env=environment, capture_output=True, text=True, check=False)
    output = result.stdout + result.stderr
    if result.returncode:
        raise InputError(f"`{command[0]}` failed with exit code {result.returncode}:\n{output[-2000:]}")
    return output


def _write_private_file(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text, encoding="utf-8")


def is_listening(port: int) -> bool:
    """Return whether `port` on 127.0.0.1 accepts connections."""
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def find_free_ports(count: int) -> list[int]:
    """Return `count` distinct unused ports on 127.0.0.1."""
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def run_server(
    jar_directory: Path, home_directory: Path, bolt_port: int, http_port: int, release: Neo4jRelease = LATEST_RELEASE
) -> Iterator[dict[str, str]]:
    """Run a server with its data in `home_directory`, and yield its NEO4J_* variables.

    The variables are also written to `home_directory`/env. `jar_directory` contains the jars of `release`.
    Neo4j upgrades the data of an older release in place.
    """
    if used_ports := [port for port in (bolt_port, http_port) if is_listening(port)]:
        raise InputError(f"Port {used_ports[0]} is in use. Stop the process that uses it, or pass --bolt and --http.")
    home_directory = home_directory.resolve()
    (home_directory / "conf").mkdir(parents=True, exist_ok=True)
    config = _CONFIG.format(bolt_port=bolt_port, http_port=http_port, policy=_CONTENT_SECURITY_POLICY)
    (home_directory / "conf" / "neo4j.conf").write_text(config + release.extra_config, encoding="utf-8")
    java_command = ["java", "-Xmx2g", "-cp", str(jar_directory / "*")]
    password_file = home_directory / "password"
    if not password_file.exists():
        pending_file = home_directory / "password.new"
        _write_private_file(pending_file, secrets.token_hex(16))
        # `@` makes the tool read the password from the file, which keeps it out of the process list.
        _run_command(
            [*java_command, "org.neo4j.cli.AdminTool", "dbms", "set-initial-password", f"@{pending_file}"],
            home_directory,
        )
        pending_file.rename(password_file)
    variables = {
        "NEO4J_URI": f"bolt://127.0.0.1:{bolt_port}",
        "NEO4J_USERNAME": "neo4j",
        "NEO4J_PASSWORD": password_file.read_text(encoding="utf-8"),
    }
    _write_private_file(
        home_directory / "env", "".join(f"export {name}={value}\n" for name, value in variables.items())
    )
    command = [
        *java_command,
        *_SERVER_JVM_OPTIONS,
        release.main_class,
        f"--home-dir={home_directory}",
        f"--config-dir={home_directory / 'conf'}",
        "--console-mode",
    ]
    log_file = home_directory / "console.log"

    def has_started() -> bool:
        return b"Started." in log_file.read_bytes()

    with log_file.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            wait_until(lambda: has_started() or server.poll() is not None, _START_TIMEOUT_SECONDS)
            if not has_started():
                raise InputError(f"Neo4j did not start. See {log_file} for the cause.")
            yield variables
        finally:
            server.terminate()


def main() -> None:
    """Run a server in the directory given on the command line, until Ctrl-C or until the server stops."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the directory for the jars, data and password")
    parser.add_argument("--bolt", type=int, default=7687, help="the Bolt port (default: %(default)s)")
    parser.add_argument("--http", type=int, default=7474, help="the HTTP port (default: %(default)s)")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        jar_directory = download_jars(arguments.directory)
        with (
            suppress(KeyboardInterrupt),
            run_server(jar_directory, arguments.directory, arguments.bolt, arguments.http),
        ):
            print(
                f"Neo4j is running, with its browser at http://127.0.0.1:{arguments.http}/browser/\n"
                f"To use it, run this in another shell:\n\n    . {arguments.directory / 'env'}\n\n"
                "That file contains the password. Ctrl-C stops the server.",
                flush=True,
            )
            wait_until(lambda: not is_listening(arguments.http), interval_seconds=1)
    except InputError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
