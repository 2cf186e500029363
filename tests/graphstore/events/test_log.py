"""The event log: repeats, atomicity, concurrency, erasure, and the changes that serving reads."""

import os
import random
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from graphstore.errors import InputError, StoreUnavailableError
from graphstore.events import EventLog
from graphstore.events.rating_rule import RatingRule
from graphstore.filesystem.format_versions import NewerFormatError
from graphstore.workspace import Workspace

PAIR = {"user_id": "ann", "item_id": "a"}


def read_signs(log, user_id="ann"):
    return [entry.is_positive for entry in log.read_user_changes([user_id], 0)[user_id].feedback]


def test_a_missing_log_is_empty_and_is_created_only_by_a_write(log):
    assert (log.read_item_changes(0), log.read_user_changes(["ann"], 0), log.list_user_ids(0)) == ([], {}, [])
    assert log.add_feedback([]) == log.read_last_sequence() == 0
    assert not log.workspace.home.exists()
    log.add_feedback([PAIR])
    assert {path.stat().st_mode & 0o777 for path in log.database.file_paths} == {0o600}
    assert log.read_user_changes(["\ud800", "bob"], 0) == {}


@pytest.mark.parametrize(
    ("batches", "expected_counts"),
    [
        ([[{}], [{}]], [1, 0]),
        ([[{"kind": "like"}], [{"kind": "dislike"}], [{"kind": "like"}]], [1, 1, 1]),
        ([[{"kind": "view"}, {}]] * 2, [2, 0]),
        ([[{"order_id": 1}], [{"order_id": 2}], [{"order_id": 1}]], [1, 1, 0]),
        ([[{"timestamp": 5}], [{"timestamp": 6}], [{"timestamp": 5}]], [1, 1, 0]),
        ([[{"event_id": 1}, {"event_id": 2}], [{"event_id": 1, "item_id": "b"}]], [2, 0]),
    ],
)
def test_repeated_feedback_is_stored_once(log, batches, expected_counts):
    assert [log.add_feedback([PAIR | values for values in batch]) for batch in batches] == expected_counts
    assert log.count_changes().feedback == sum(expected_counts)


def test_an_item_change_has_only_the_fields_that_changed(log):
    records = [{"id": 7, "title": "Mug", "price": 5}, {"id": 7, "price": 6}]
    assert log.add_items(records) == 2
    sequence = log.read_last_sequence()
    assert (log.add_items(records), log.read_last_sequence()) == (0, sequence)
    assert log.add_items([{"id": 7, "title": "Mug", "facts": {"brand": "Acme"}}]) == 1
    [change] = log.read_item_changes(sequence)
    assert (change.item_id, change.title, change.facts, change.attributes) == ("7", None, {"brand": ("Acme",)}, {})
    assert [change.attributes for change in log.read_item_changes(0)] == [{}, {"price": "6"}, {}]


def test_a_repeated_attribute_follows_a_later_change_to_a_variant(log):
    item, variant = {"id": "mug", "in_stock": False}, {"id": "mug-small", "in_stock": True}
    assert [log.add_items([record]) for record in (item, variant, item)] == [1, 1, 0]
    assert [change.item_id for change in log.read_item_changes(0)] == ["mug-small", "mug"]


def test_a_batch_with_an_invalid_record_stores_nothing(log):
    log.add_items([{"id": "a"}])
    RatingRule((1, 10)).save(log.rating_rule_path)
    with pytest.raises(InputError, match=r"index 1 .* outside the dataset's scale, 1 to 10"):
        log.add_feedback([PAIR, PAIR | {"rating": 11}])
    with pytest.raises(ZeroDivisionError), log.database.begin_write() as connection:
        connection.execute("DELETE FROM item_fields")
        raise ZeroDivisionError
    assert log.count_changes() == (1, 0, 0)


def test_a_rating_has_the_sign_of_the_datasets_scale(log):
    log.add_feedback([PAIR | {"rating": 4}])
    assert read_signs(log) == [True]
    RatingRule((1, 10)).save(log.rating_rule_path)
    assert read_signs(log) == [False]


def test_concurrent_writers_store_each_event_once(log):
    def post_events(_):
        own_log = EventLog(log.workspace, "shop")
        return sum(random.choice([log, own_log]).add_feedback([PAIR | {"event_id": index}]) for index in range(20))

    with ThreadPoolExecutor(6) as executor:
        assert sum(executor.map(post_events, range(6))) == 20
    assert read_signs(log) == [True] * 20


def test_an_acknowledged_event_survives_a_kill_and_the_log_needs_no_pandas(log):
    script = (
        "import os, sys; from graphstore.events import EventLog; from graphstore.workspace import Workspace;"
        f"log = EventLog(Workspace.at(sys.argv[1]), 'shop'); log.add_feedback([{PAIR}]);"
        "assert not {'pandas', 'torch'} & sys.modules.keys(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, log.workspace.home], check=False).returncode == -9
    assert read_signs(log) == [True]


def test_a_recreated_log_is_reopened_and_reuses_no_sequence_number(log):
    log.add_feedback([PAIR])
    sequence = log.read_last_sequence()
    shutil.rmtree(log.database.path.parent)
    other_log = EventLog(log.workspace, "shop")
    other_log.add_feedback([PAIR | {"user_id": "bob"}])
    log.add_feedback([PAIR | {"user_id": "cyd"}])
    assert other_log.list_user_ids(sequence) == log.list_user_ids(0) == ["bob", "cyd"]


def test_a_log_in_a_read_only_directory_is_read_without_creating_files(log, monkeypatch):
    EventLog(log.workspace, "shop").add_feedback([PAIR])
    monkeypatch.setattr(os, "access", lambda *_: False)  # file modes do not restrict root
    assert read_signs(log) == [True]
    assert list(log.database.path.parent.iterdir()) == [log.database.path]


def test_erasure_leaves_no_byte_of_the_user_and_later_feedback_counts(log):
    generator = random.Random(0)
    user_ids = [f"customer-{index:02}" for index in range(40)]
    log.add_feedback({"user_id": generator.choice(user_ids), "item_id": index} for index in range(4000))
    for user_id in user_ids[:20]:
        assert log.erase_user(user_id) > 0
        assert not any(user_id.encode() in path.read_bytes() for path in log.database.file_paths[:2])
    sequence = log.read_last_sequence()
    assert (log.erase_user(user_id), log.read_last_sequence()) == (0, sequence)
    log.add_feedback([{"user_id": user_id, "item_id": "a"}])
    assert log.read_user_changes([user_id], 0) == {user_id: (True, [("a", True)])}
    assert log.read_user_changes([user_id], sequence) == {user_id: (False, [("a", True)])}


def test_an_unusable_log_is_reported_and_kept(log, tmp_path):
    EventLog(log.workspace, "shop").add_feedback([PAIR])
    with closing(sqlite3.connect(log.database.path)) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(NewerFormatError):
        log.add_feedback([PAIR])
    log.database.path.write_text("damaged" * 100)
    with pytest.raises(StoreUnavailableError, match="not a database"):
        log.read_item_changes(0)
    with pytest.raises(StoreUnavailableError, match="cannot be created"):
        EventLog(Workspace.at(log.database.path), "shop").add_feedback([PAIR])
    with pytest.raises(InputError, match="not the name of a dataset"):
        EventLog(Workspace.at(tmp_path), "../shop")
