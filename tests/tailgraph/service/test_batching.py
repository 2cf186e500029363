"""Tests of micro-batching, with a batch function that the test controls."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tailgraph.service import batching


@pytest.fixture
def batches():
    return []


@pytest.fixture
def release_event():
    return threading.Event()


@pytest.fixture
def batcher(batches, release_event):
    """A batcher that inverts numbers. A batch with a negative one blocks until `release_event` is set."""

    def invert_numbers(numbers):
        batches.append(list(numbers))
        assert min(numbers) >= 0 or release_event.wait(60)
        return [1 / number for number in numbers]

    with ThreadPoolExecutor(2) as executor:
        yield batching.MicroBatcher(invert_numbers, executor)
        release_event.set()


def test_queued_items_form_batches_of_limited_size(batcher, batches):
    async def submit_all():
        return await asyncio.gather(*map(batcher.submit_item, range(1, 41)))

    assert asyncio.run(submit_all()) == [1 / number for number in range(1, 41)]
    assert list(map(len, batches)) == [32, 8]


def test_failing_and_cancelled_items_do_not_affect_others(batcher):
    async def submit_all():
        futures = list(map(batcher.submit_item, [1, 2, 0, 4, 5]))
        futures.pop(1).cancel()
        return await asyncio.gather(*futures, return_exceptions=True)

    first, error, *others = asyncio.run(submit_all())
    assert (first, type(error), others) == (1, ZeroDivisionError, [0.25, 0.2])


def test_single_client_never_waits(batcher, batches, monkeypatch):
    async def submit_in_turn():
        return [await batcher.submit_item(number) for number in (1, 2, 4)]

    monkeypatch.delattr(asyncio, "timeout_at")
    assert asyncio.run(asyncio.wait_for(submit_in_turn(), 60)) == [1, 0.5, 0.25]
    assert batches == [[1], [2], [4]]


def test_slow_batch_does_not_block_later_items(batcher, release_event, monkeypatch):
    async def submit_after_slow_item():
        slow_future = batcher.submit_item(-1)
        await asyncio.sleep(0)
        assert (await batcher.submit_item(2), slow_future.done()) == (0.5, False)
        release_event.set()
        assert await slow_future == -1

    monkeypatch.setattr(batching, "_STALL_SECONDS", 0.01)
    asyncio.run(submit_after_slow_item())
