"""The event log of one dataset. Serving reads its latest changes, and ETL reads all of it."""

import hashlib
import json
import re
import sqlite3
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from graphstore.errors import InputError
from graphstore.events.database import LogDatabase
from graphstore.events.feedback import FEEDBACK_COLUMNS, FeedbackRow, insert_feedback, reduce_feedback
from graphstore.events.fields import Id
from graphstore.events.item_fields import ITEM_FIELD_COLUMNS, ItemField, group_item_changes, upsert_items
from graphstore.events.rating_rule import RatingRule
from graphstore.events.records import FeedbackRecord, ItemRecord, describe_error, validate_records
from graphstore.filesystem.dataset_references import NAME_PATTERN
from graphstore.snapshot.changes import ItemChange, UserChanges
from graphstore.workspace import Workspace

_USER_ID = TypeAdapter(Id)
_LAST_SEQUENCE_QUERY = """
SELECT max(
    coalesce((SELECT max(sequence) FROM feedback), 0),
    coalesce((SELECT max(sequence) FROM item_fields), 0),
    coalesce((SELECT max(sequence) FROM deleted_users), 0)
)"""


class LogContents(NamedTuple):
    """What ETL takes from a log."""

    item_fields: list[ItemField]  # oldest first, without those that the catalogue files have superseded
    feedback: list[FeedbackRow]  # in the order of posting
    deleted_users: frozenset[bytes]  # results of `hash_user_id`


class LogCounts(NamedTuple):
    """The numbers of posted items, feedback events and deleted users."""

    items: int = 0
    feedback: int = 0
    deleted_users: int = 0


def hash_user_id(user_id: str) -> bytes:
    """Return the digest that the log keeps of a deleted user."""
    return hashlib.sha256(user_id.encode(errors="surrogatepass")).digest()


def select_deleted_users(user_ids: Iterable[str], digests: Collection[bytes]) -> set[str]:
    """Return those among `user_ids` whose digest is in `digests`."""
    return {user_id for user_id in set(user_ids) if hash_user_id(user_id) in digests} if digests else set()


def validate_user_id(user_id: str | int) -> str:
    """Return `user_id` as the log and the store spell it, or raise InputError."""
    try:
        return _USER_ID.validate_python(user_id)
    except ValidationError as error:
        raise InputError(f"The user id is invalid: {describe_error(error)}.") from None


class EventLog:
    """The changes that were posted to `dataset`, as a `ChangeFeed`. A log with no file is empty.

    A write is atomic, and returns once it is on disk. Threads may share an instance, and processes may share the file.
    """

    def __init__(self, workspace: Workspace, dataset: str) -> None:
        if not re.fullmatch(NAME_PATTERN, dataset):
            raise InputError(f"{dataset!r} is not the name of a dataset.")
        self.workspace, self.dataset = workspace, dataset
        self.database = LogDatabase(workspace, get_logs_directory(workspace) / f"{dataset}.sqlite")
        # ETL records here the values of the dataset's files against which posts are interpreted.
        self.rating_rule_path = workspace.home / "baselines" / f"{dataset}.json"
        self.catalogue_baseline_path = self.rating_rule_path.with_suffix(".parquet")

    def add_items(self, records: Iterable[ItemRecord | Mapping[str, Any]]) -> int:
        """Add or change items, and return the count of `records` that were not repeats."""
        if not (valid_records := validate_records(ItemRecord, records)):
            return 0
        with self.database.begin_write() as connection:
            return upsert_items(connection, valid_records, _allocate_sequence(connection))

    def add_feedback(self, records: Iterable[FeedbackRecord | Mapping[str, Any]]) -> int:
        """Add interactions, and return the count of `records` that were not repeats."""
        if not (valid_records := validate_records(FeedbackRecord, records)):
            return 0
        if any(record.rating is not None for record in valid_records):
            RatingRule.load(self.rating_rule_path).validate_ratings(record.rating for record in valid_records)
        with self.database.begin_write() as connection:
            return insert_feedback(connection, valid_records, _allocate_sequence(connection))

    def erase_user(self, user_id: str | int) -> int:
        """Erase the feedback of `user_id`, record the deletion, and return the count of erased events.

        This leaves the store as it is. `graphstore.steps.user_deletion.delete_user` does both.
        """
        user_id = validate_user_id(user_id)
        with self.database.begin_write() as connection:
            sequence = _allocate_sequence(connection)
            erased_count = connection.execute("DELETE FROM feedback WHERE user_id = ?", (user_id,)).rowcount
            [(sequence, needs_vacuum)] = connection.execute(
                "INSERT INTO deleted_users VALUES (?1, ?2, ?3) ON CONFLICT (digest) DO UPDATE "
                "SET sequence = iif(?3, ?1, sequence), needs_vacuum = needs_vacuum OR ?3 "
                "RETURNING sequence, needs_vacuum",
                (sequence, hash_user_id(user_id), erased_count > 0),
            )
        if needs_vacuum:
            self.database.erase_deleted_content()
            with self.database.begin_write() as connection:
                connection.execute("UPDATE deleted_users SET needs_vacuum = 0 WHERE sequence = ?", (sequence,))
        return erased_count

    def read_item_changes(self, after_sequence: int) -> list[ItemChange]:
        """Return the changes to items with a sequence number above `after_sequence`, oldest first."""
        query = f"SELECT {ITEM_FIELD_COLUMNS} FROM item_fields WHERE sequence > ? ORDER BY sequence"
        return group_item_changes(list(map(ItemField._make, self._fetch_rows(query, after_sequence))))

    def read_user_changes(self, user_ids: Collection[str], after_sequence: int) -> dict[str, UserChanges]:
        """Return the changes above `after_sequence` of those among `user_ids` who have any."""
        changes: dict[str, UserChanges] = {}
        rule = None
        with self.database.connect() as connection:
            if connection is None:
                return changes
            connection.execute("BEGIN")
            for user_id in filter(_is_encodable, user_ids):
                deletions = connection.execute(
                    "SELECT 1 FROM deleted_users WHERE digest = ? AND sequence > ?",
                    (hash_user_id(user_id), after_sequence),
                ).fetchall()
                cursor = connection.execute(
                    f"SELECT {FEEDBACK_COLUMNS} FROM feedback WHERE user_id = ? AND sequence > ? "
                    "ORDER BY timestamp, sequence",
                    (user_id, after_sequence),
                )
                if (rows := list(map(FeedbackRow._make, cursor))) or deletions:
                    if rule is None and any(row.rating is not None for row in rows):
                        rule = RatingRule.load(self.rating_rule_path)
                    changes[user_id] = UserChanges(bool(deletions), reduce_feedback(rows, rule or RatingRule()))
            connection.execute("COMMIT")
        return changes

    def find_deleted_users(self, user_ids: Collection[str], after_sequence: int) -> set[str]:
        """Return those among `user_ids` who were deleted above `after_sequence`."""
        rows = self._fetch_rows("SELECT digest FROM deleted_users WHERE sequence > ?", after_sequence)
        return select_deleted_users(user_ids, {digest for (digest,) in rows})

    def list_user_ids(self, after_sequence: int) -> list[str]:
        """Return the sorted ids of the users who have feedback above `after_sequence`."""
        rows = self._fetch_rows("SELECT DISTINCT user_id FROM feedback NOT INDEXED WHERE sequence > ?", after_sequence)
        return sorted(user_id for (user_id,) in rows)

    def read_last_sequence(self) -> int:
        """Return the sequence number of the latest change, or 0 if there is none."""
        return max((sequence for (sequence,) in self._fetch_rows(_LAST_SEQUENCE_QUERY)), default=0)

    def count_changes(self, after_sequence: int = 0) -> LogCounts:
        """Count the changes with a sequence number above `after_sequence`."""
        rows = self._fetch_rows(
            "SELECT (SELECT count(DISTINCT item_id) FROM item_fields WHERE sequence > ?1), "
            "(SELECT count(*) FROM feedback WHERE sequence > ?1), "
            "(SELECT count(*) FROM deleted_users WHERE sequence > ?1)",
            after_sequence,
        )
        return LogCounts(*rows[0]) if rows else LogCounts()

    def read_contents(self, last_sequence: int) -> LogContents:
        """Return the feedback up to `last_sequence`, with the current items and deletions.

        A later change to an item or a later deletion has overwritten the earlier state, and applying it twice is safe.
        """
        feedback_query = f"SELECT {FEEDBACK_COLUMNS} FROM feedback WHERE sequence <= ? ORDER BY sequence"
        item_query = f"SELECT {ITEM_FIELD_COLUMNS} FROM item_fields WHERE superseded_by IS NULL ORDER BY sequence"
        return LogContents(
            list(map(ItemField._make, self._fetch_rows(item_query))),
            list(map(FeedbackRow._make, self._fetch_rows(feedback_query, last_sequence))),
            frozenset(digest for (digest,) in self._fetch_rows("SELECT digest FROM deleted_users")),
        )

    def supersede_fields(self, fields: Collection[ItemField], catalogue_hash: str) -> None:
        """Record that the catalogue files with `catalogue_hash` replace `fields`, unless they were posted again."""
        if fields:
            with self.database.begin_write() as connection:
                connection.executemany(
                    "UPDATE item_fields SET superseded_by = ? WHERE (item_id, section, name, posted_at) = (?, ?, ?, ?)",
                    ((catalogue_hash, field.item_id, field.section, field.name, field.posted_at) for field in fields),
                )

    def count_superseded_fields(self, except_catalogue_hash: str) -> int:
        """Count the fields that catalogue files with a hash other than `except_catalogue_hash` have superseded."""
        rows = self._fetch_rows("SELECT count(*) FROM item_fields WHERE superseded_by != ?", except_catalogue_hash)
        return sum(count for (count,) in rows)

    def _fetch_rows(self, query: str, *parameters: str | int) -> list[Any]:
        with self.database.connect() as connection:
            return connection.execute(query, parameters).fetchall() if connection else []


def _allocate_sequence(connection: sqlite3.Connection) -> int:
    """Return the next sequence number. It follows the clock, so that a recreated log reuses no number."""
    return max(time.time_ns() // 1000, int(connection.execute(_LAST_SEQUENCE_QUERY).fetchone()[0]) + 1)


def _is_encodable(text: str) -> bool:
    return text.isascii() or not re.search(r"[\ud800-\udfff]", text)


def get_logs_directory(workspace: Workspace) -> Path:
    """Return the directory that contains the log of each dataset, as DATASET.sqlite."""
    return workspace.home / "events"


def open_run_log(workspace: Workspace, run_directory: Path) -> EventLog:
    """Return the log of the dataset on which the run in `run_directory` was trained."""
    try:
        dataset = json.loads((run_directory / "plan.json").read_bytes())["dataset"]
    except OSError, ValueError, KeyError, TypeError:
        raise InputError(f"{run_directory} is not a run: it has no readable plan.json.") from None
    return EventLog(workspace, str(dataset))
