"""Polling with a timeout."""

import math
from collections.abc import Callable


def wait_until(
    condition: Callable[[], object], timeout_seconds: float = math.inf, *, interval_seconds: float = 0.25
) -> bool:
    """Call `condition` every `interval_seconds` until its result is truthy, and return whether that happened in time.

    `condition` is called at least once. An exception that it raises propagates at once.
    """
    import tenacity  # imported lazily to keep the start-up of commands that never poll fast

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_not_result(bool),
        stop=tenacity.stop_after_delay(timeout_seconds),
        wait=tenacity.wait_fixed(interval_seconds),
        retry_error_callback=lambda _: False,
    )
    return bool(retrying(condition))
