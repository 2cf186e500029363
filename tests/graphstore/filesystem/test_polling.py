"""Polling ends on success, on a timeout or on an exception."""

import pytest

from graphstore.filesystem.polling import wait_until


def test_wait_until_stops_at_first_truthy_result():
    results = iter([None, 0, "ready", "unread"])
    assert wait_until(lambda: next(results), interval_seconds=0) is True
    assert list(results) == ["unread"]


@pytest.mark.parametrize("result", [True, False])
def test_wait_until_checks_once_with_zero_timeout(result):
    results = iter([result])
    assert wait_until(lambda: next(results), 0) is result


def test_wait_until_propagates_exception_without_retry():
    results = iter(["not a number", "1"])
    with pytest.raises(ValueError, match="not a number"):
        wait_until(lambda: int(next(results)), interval_seconds=0)
