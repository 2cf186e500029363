"""The lease on a Dataset node, which allows one writer at a time per dataset in a Neo4j that several hosts share."""

import logging
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import queries
from graphstore.errors import InputError, StoreUnavailableError
from graphstore.filesystem.polling import wait_until

log = logging.getLogger(__name__)

LEASE_TTL_SECONDS = 20.0  # a lease expires this long after its last renewal
_RENEWALS_PER_TTL = 5

StatementRunner = Callable[[str, Mapping[str, Any]], list[list[Any]]]


class Lease:
    """An expiring write lock on one dataset, identified by a random token.

    `run_statement` must use auto-commit, so that a suspended process cannot keep the Dataset node locked.
    """

    def __init__(self, run_statement: StatementRunner, dataset: str) -> None:
        self._run_statement = run_statement
        self.dataset, self.token = dataset, secrets.token_hex(16)

    def _run_lease_query(
        self, operation: str, run_statement: StatementRunner | None = None, **extra_parameters: Any
    ) -> list[list[Any]]:
        parameters = {"dataset": self.dataset, "token": self.token, "milliseconds": int(LEASE_TTL_SECONDS * 1000)}
        cypher = queries.load_query(f"neo4j/lease_{operation}")
        return (run_statement or self._run_statement)(cypher, parameters | extra_parameters)

    def is_held(self) -> bool:
        """Return whether any run holds an unexpired lease on the dataset."""
        return any(is_unexpired for _, is_unexpired in self._run_lease_query("holder"))

    def renew(self, run_statement: StatementRunner | None = None, *, has_written: bool = False) -> None:
        """Extend the lease, or raise StoreUnavailableError if it was lost.

        Run through `run_statement` at the end of a transaction, this fences off the commit of a former holder.
        `has_written` changes the dataset's `revision`, by which readers detect concurrent writes.
        """
        if not self._run_lease_query("renew", run_statement, has_written=has_written):
            raise StoreUnavailableError(
                f"This run lost its lease on '{self.dataset}': it was not renewed for {LEASE_TTL_SECONDS:g} s and "
                "another run took over, or the store was emptied. Run the command again."
            )

    @contextmanager
    def hold(self, journal_path: Path) -> Iterator[None]:
        """Acquire the lease, renew it in a background thread, and release it when the block ends.

        The caller must have exclusive access to `journal_path`. The tokens in that file then belong to runs that have
        ended, whose leases are taken over before they expire.
        """
        stale_tokens = journal_path.read_text(encoding="ascii").split() if journal_path.exists() else []
        with journal_path.open("a", encoding="ascii") as file:
            print(self.token, file=file)
        self._acquire(stale_tokens)
        stop_event = threading.Event()
        renewal_thread = threading.Thread(target=self._renew_periodically, args=(stop_event,), daemon=True)
        renewal_thread.start()
        try:
            yield
        finally:
            stop_event.set()
            renewal_thread.join()
            with suppress(StoreUnavailableError):
                self._run_lease_query("release")
                journal_path.unlink()

    def _acquire(self, stale_tokens: list[str]) -> None:
        has_logged = False

        def try_acquire() -> bool:
            nonlocal has_logged
            holder_token, is_unexpired = next(iter(self._run_lease_query("holder")), (None, False))
            if holder_token in stale_tokens or not is_unexpired:
                if holder_token:
                    self._run_lease_query("evict", token=holder_token)
                return bool(self._run_lease_query("take", stale_tokens=stale_tokens))
            if not has_logged:
                log.info("Waiting for another run to release its lease on %s", self.dataset)
                has_logged = True
            return False

        wait_until(try_acquire)

    def _renew_periodically(self, stop_event: threading.Event) -> None:
        while not stop_event.wait(LEASE_TTL_SECONDS / _RENEWALS_PER_TTL):
            with suppress(InputError):  # the run's next write fails with the same error and reports it
                self.renew()
