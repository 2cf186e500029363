"""Read-only access to the embedded store for user-written statements, which may be slow or crash the engine."""

import multiprocessing
import signal
from collections.abc import Mapping
from contextlib import closing
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from graphstore.engines.ladybug import LadybugStore, convert_query_result
from graphstore.engines.store import QueryError, QueryLimits, QueryResult, Store
from graphstore.errors import InputError


class LadybugReader(LadybugStore):
    """A read-only store that enforces `limits` by running each statement in a child process.

    Ladybug's built-in timeout cannot interrupt a function such as `range`.
    """

    _read_page_columns = Store._read_page_columns  # the base implementation uses `execute_query`

    def __init__(self, path: Path, limits: QueryLimits) -> None:
        self._limits = limits
        super().__init__(path, read_only=True)

    def _open_database(self, *, read_only: bool = False) -> None:
        """Do nothing. Only child processes open the file, because a database's threads do not survive a fork."""

    def _read_dataset_nodes(self) -> QueryResult:
        with closing(LadybugStore(self._path, read_only=True)) as store:
            return store._read_dataset_nodes()

    def execute_query(self, cypher: str, parameters: Mapping[str, Any]) -> QueryResult:
        self.upgrade_file(self._path)
        receiver, sender = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.get_context("fork").Process(
            target=self._run_in_child, args=(sender, cypher, parameters)
        )
        with receiver:
            with sender:
                child.start()
            try:
                response: QueryResult | InputError = receiver.recv()
            except EOFError, OSError:
                child.join()
                if child.exitcode == -signal.SIGALRM:
                    raise self._limits.make_timeout_error() from None
                raise QueryError(
                    "The embedded store crashed on the query, possibly for lack of memory. Narrow it."
                ) from None
            finally:
                child.kill()
                child.join()
        if isinstance(response, InputError):
            raise response
        return response

    def _run_in_child(self, sender: Connection, cypher: str, parameters: Mapping[str, Any]) -> None:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)  # the alarm terminates the child even if the parent has exited
        signal.setitimer(signal.ITIMER_REAL, self._limits.timeout_seconds)
        try:
            super()._open_database(read_only=True)
            with self._execute_raw(cypher, parameters) as result:
                self._limits.check_row_count(result.get_num_tuples())
                sender.send(convert_query_result(result))
        except InputError as error:
            sender.send(error)

    def close(self) -> None:
        pass
