"""The Bolt connection to Neo4j, and the translation of driver errors into InputError."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import neo4j
from neo4j import exceptions

from graphstore.engines.store import QueryError
from graphstore.errors import InputError, StoreUnavailableError

_UNAVAILABLE_ERRORS = (
    exceptions.ServiceUnavailable,
    exceptions.SessionExpired,
    exceptions.TransientError,
    exceptions.ConnectionAcquisitionTimeoutError,
)
_TERMINATED_CODES = ("Terminated", "LockClientStopped", "TransactionCommitFailed", "TransactionStartFailed")
_READ_ONLY_CODES = ("ForbiddenOnReadOnlyDatabase", "WriteOnReadOnlyAccessDatabase", "NotALeader")
_CONSTRAINT_CODES = ("ConstraintValidationFailed", "ConstraintViolation")
DEDICATED_DATABASE_HINT = (
    "Use a dedicated database or server for tailgraph, or unset NEO4J_URI to use the embedded store."
)


class BoltConnection:
    """A Neo4j driver that is configured by the NEO4J_* variables of `environment`, with verified connectivity."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.uri = environment["NEO4J_URI"]
        self.user = environment.get("NEO4J_USERNAME") or "neo4j"
        self._database = environment.get("NEO4J_DATABASE") or None
        if "@" in self.uri:  # checked first, because the other messages include the URI
            raise InputError("NEO4J_URI must not hold credentials. Use NEO4J_USERNAME and NEO4J_PASSWORD.")
        if not self.uri.startswith(("bolt", "neo4j")):  # the driver would accept Neo4j Browser's http:// address
            raise InputError(f"NEO4J_URI={self.uri} is not usable: it is not a Bolt address. Try bolt://HOST:7687.")
        password = environment.get("NEO4J_PASSWORD")
        try:
            self._driver = neo4j.GraphDatabase.driver(
                self.uri,
                auth=(self.user, password) if password else None,
                connection_timeout=10,
                initial_retry_delay=0.1,
                telemetry_disabled=True,
                notifications_min_severity="OFF",
            )
            with self._translate_errors(), ExitStack() as cleanup_stack:
                cleanup_stack.callback(self.close)
                self._driver.verify_connectivity()  # a query would retry an unreachable server for 30 s
                cleanup_stack.pop_all()
        except (exceptions.ConfigurationError, ValueError) as error:
            if "Notification filtering" in str(error):  # added in Neo4j 5.7
                raise InputError(f"Neo4j at {self.uri} is older than 5.7. Upgrade it to 5.26 or later.") from None
            raise InputError(f"NEO4J_URI={self.uri} is not usable: {error}. Try bolt://HOST:7687.") from None

    @contextmanager
    def open_session(self, *, read_only: bool = False) -> Iterator[neo4j.Session]:
        """Open a session whose bookmarks make a cluster member wait for this connection's earlier writes."""
        with (
            self._translate_errors(),
            self._driver.session(
                database=self._database,
                default_access_mode=neo4j.READ_ACCESS if read_only else neo4j.WRITE_ACCESS,
                bookmark_manager=self._driver.execute_query_bookmark_manager,
            ) as session,
        ):
            yield session

    def close(self) -> None:
        """Close the driver and its connections."""
        self._driver.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except exceptions.AuthError:
            raise InputError(
                f"Neo4j at {self.uri} rejected the user '{self.user}'. Check NEO4J_USERNAME and NEO4J_PASSWORD."
            ) from None
        except (*_UNAVAILABLE_ERRORS, exceptions.Neo4jError) as error:
            raise self._convert_error(error) from None
        except OverflowError:
            raise QueryError("Neo4j rejected a query: an integer parameter exceeds 64 bits.") from None

    def _convert_error(self, error: Exception) -> InputError:
        code, message = getattr(error, "code", ""), getattr(error, "message", None) or str(error)
        first_line = message.partition("\n")[0].rstrip(":. ")
        if "Memory" in code:
            return QueryError("Neo4j ran out of memory on a query. Narrow the query, or increase the heap size.")
        if code.endswith(_TERMINATED_CODES):
            return StoreUnavailableError(
                "Neo4j terminated this run's transaction: the server is shutting down, or another run took over the "
                "lease. Run the command again."
            )
        if code.endswith(_READ_ONLY_CODES):
            return StoreUnavailableError(
                f"Neo4j at {self.uri} is read-only. Make the database writable, or use neo4j:// for a cluster."
            )
        if isinstance(error, _UNAVAILABLE_ERRORS):
            return StoreUnavailableError(
                f"Neo4j at {self.uri} is not available: {first_line}. "
                "Start it, or unset NEO4J_URI to use the embedded store."
            )
        if code.endswith("DatabaseNotFound"):
            return InputError(f"Neo4j at {self.uri} has no database '{self._database}'. Check NEO4J_DATABASE.")
        if code.endswith("CredentialsExpired"):
            return InputError(
                f"Neo4j requires a new password for the user '{self.user}'. "
                "Change it in Neo4j Browser, and update NEO4J_PASSWORD."
            )
        if code.endswith("Security.Forbidden"):
            return InputError(f"Neo4j forbids a query: {first_line}. Grant '{self.user}' the role `architect`.")
        if code.endswith(_CONSTRAINT_CODES) and "still has relationships" in message:
            return StoreUnavailableError(
                "Another client added a relationship to a node that this run was about to delete. The relationship "
                "was kept. Run the command again to see which it is."
            )
        if code.endswith(_CONSTRAINT_CODES):
            return InputError(
                f"A constraint in Neo4j rejects this dataset: {first_line}. `tailgraph doctor` names it, and "
                f"`tailgraph remove dataset` deletes the partial data. {DEDICATED_DATABASE_HINT}"
            )
        return QueryError(f"Neo4j rejected a query: {message}")
