"""Progress as log lines and as bars."""

import io
import logging
import queue
import sys
import threading
from logging.handlers import QueueHandler

import pytest
from rich.console import Console

from graphstore.filesystem import progress
from graphstore.filesystem.progress import show_progress, track_progress


@pytest.fixture
def log_records(monkeypatch, caplog):
    """Return a queue of the progress records, which are logged every millisecond."""
    records = queue.SimpleQueue()
    caplog.set_level(logging.INFO, progress.log.name)
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0.001)
    monkeypatch.setattr(progress.log, "handlers", [QueueHandler(records)])
    return records


def wait_for_message(records, prefix):
    assert any(records.get(timeout=30).getMessage().startswith(prefix) for _ in range(10_000))


def test_log_lines_give_completed_count(log_records):
    for completed_count in track_progress(range(3), "Ranking"):
        wait_for_message(log_records, f"Ranking: {completed_count} of 3 after ")


def test_blocked_step_logs_until_it_fails(log_records):
    threads = set(threading.enumerate())
    with pytest.raises(KeyError), show_progress("Loading"):
        wait_for_message(log_records, "Loading: running after ")
        raise KeyError
    assert set(threading.enumerate()) <= threads


def test_short_step_logs_nothing(caplog):
    caplog.set_level(logging.INFO)
    assert list(track_progress(iter("ab"), "Ranking")) == ["a", "b"]
    assert not caplog.records


def test_terminal_shows_nested_bars_and_leaves_stdout_alone(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    terminal, streams = io.StringIO(), (sys.stdout, sys.stderr)
    monkeypatch.setattr(progress._display.live, "console", Console(file=terminal, force_terminal=True, width=120))
    with show_progress("Training [red]"):
        with show_progress("Epoch 1", total=4) as add_completed:
            add_completed(3)
            progress._display.refresh()
        assert progress._display.live.is_started
        assert sys.stdout is streams[0]
    assert all(text in terminal.getvalue() for text in ("Training [red]", "Epoch 1", "75%"))
    assert (sys.stdout, sys.stderr) == streams
    assert not progress._display.tasks
