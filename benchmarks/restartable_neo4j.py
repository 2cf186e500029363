"""A local Neo4j server that a fault scenario can stop or kill, and start again."""

import subprocess
from contextlib import ExitStack
from unittest import mock

from tailgraph import local_neo4j


class RestartableNeo4j:
    """A local Neo4j server that keeps its ports and data across restarts."""

    def __init__(self, jar_directory, home, release=local_neo4j.LATEST_RELEASE):
        self._server_arguments = jar_directory, home, *local_neo4j.find_free_ports(2), release
        self._exit_stack = ExitStack()

    def start(self):
        """Start the server and return its NEO4J_* variables."""
        return self._exit_stack.enter_context(local_neo4j.run_server(*self._server_arguments))

    def stop(self, *, graceful):
        """Stop the server with SIGTERM if `graceful` is set, otherwise with SIGKILL."""
        terminate = subprocess.Popen.terminate if graceful else subprocess.Popen.kill
        with mock.patch.object(subprocess.Popen, "terminate", terminate):
            self._exit_stack.close()
