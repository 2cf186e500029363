"""Micro-batching: the requests that arrive while one batch is being processed form the next one."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial

_MAX_BATCH_SIZE = 32
_MAX_DELAY_SECONDS = 0.1  # after the end of the previous batch
_STALL_SECONDS = 1  # after which a second batch may start beside a slow one

type BatchFunction[T, R] = Callable[[Sequence[T]], Sequence[R]]


class MicroBatcher[T, R]:
    """A queue whose items `process_batch` handles in `executor`, one batch at a time. Only one event loop may use it.

    The clients of a batch often send their next requests at once. The next batch waits for as many requests as that one
    answered, but no longer than it took. An idle service, or one with a single client, therefore never waits.
    """

    def __init__(self, process_batch: BatchFunction[T, R], executor: Executor) -> None:
        self._process_batch, self._executor = process_batch, executor
        self._queue: list[tuple[T, asyncio.Future[R]]] = []
        self._dispatcher: asyncio.Task[None] | None = None
        self._slow_batches: set[asyncio.Future[Sequence[R | Exception]]] = set()
        self._is_complete, self._expected_count, self._deadline = asyncio.Event(), 1, 0.0

    def submit_item(self, item: T) -> asyncio.Future[R]:
        """Queue `item`, and return a future of its result, or of the exception that it raises when processed alone."""
        future: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._queue.append((item, future))
        if len(self._queue) >= self._expected_count:
            self._is_complete.set()
        if self._dispatcher is None:
            self._dispatcher = asyncio.create_task(self._dispatch_batches())
        return future

    async def _dispatch_batches(self) -> None:
        loop = asyncio.get_running_loop()
        while self._queue:
            if len(self._queue) < self._expected_count and loop.time() < self._deadline:
                self._is_complete.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(self._deadline):
                        await self._is_complete.wait()
            items, futures = zip(*self._queue[:_MAX_BATCH_SIZE], strict=True)
            del self._queue[:_MAX_BATCH_SIZE]
            outcomes = loop.run_in_executor(self._executor, _isolate_failures, self._process_batch, items)
            outcomes.add_done_callback(partial(self._finish_batch, futures, loop.time()))
            await asyncio.wait([outcomes], timeout=_STALL_SECONDS)
            self._slow_batches = {batch for batch in (*self._slow_batches, outcomes) if not batch.done()}
            if len(self._slow_batches) > 1:
                await asyncio.wait(self._slow_batches, return_when=asyncio.FIRST_COMPLETED)
        self._dispatcher = None

    def _finish_batch(
        self, futures: Sequence[asyncio.Future[R]], start_time: float, outcomes: asyncio.Future[Sequence[R | Exception]]
    ) -> None:
        end_time = asyncio.get_running_loop().time()
        self._expected_count = min(len(futures) + len(self._queue), _MAX_BATCH_SIZE)
        self._deadline = end_time + min(end_time - start_time, _MAX_DELAY_SECONDS)
        for future, outcome in zip(futures, outcomes.result(), strict=True):
            if future.cancelled():
                continue
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)


def _isolate_failures[T, R](process_batch: BatchFunction[T, R], items: Sequence[T]) -> Sequence[R | Exception]:
    """Return the result or the exception of each of `items`. A batch that fails is processed again in halves."""
    try:
        return process_batch(items)
    except Exception as error:
        if len(items) == 1:
            return [error]
    middle = len(items) // 2
    return [*_isolate_failures(process_batch, items[:middle]), *_isolate_failures(process_batch, items[middle:])]
