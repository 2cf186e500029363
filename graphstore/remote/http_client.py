"""Send HTTP requests with retries.

The exceptions of `requests` contain the full URL, which may include credentials, so none of them is propagated.
"""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from email.utils import mktime_tz, parsedate_tz

import requests
import tenacity
import urllib3

from graphstore.manifest.source import Source
from graphstore.remote.errors import FetchError, NotFoundError, RetryableStatusError, TransientError, UnreachableError

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = (10, 120)  # connect timeout, read timeout
RETRY_DELAY_SECONDS = (0.5, 1, 2, 4)  # one delay before each retry
MAX_RETRY_AFTER_SECONDS = 300  # a server that asks for a longer delay is not retried
_RETRYABLE_STATUSES = (408, 429, 500, 502, 503, 504)
_HTML_PATTERN = re.compile(
    rb"\s*(\xef\xbb\xbf)?\s*<(!doctype html|!--|html|head|body|title|script|h1)[\s>]", re.IGNORECASE
)


@contextmanager
def send_request(
    source: Source, headers: dict[str, str], form: dict[str, str] | None = None
) -> Iterator[requests.Response]:
    """Send a GET request to the URL of `source`, or a POST if there is a `form`, and yield the unread response."""
    try:
        method, request_headers = "POST" if form else "GET", {"User-Agent": "tailgraph"} | headers
        response = requests.request(
            method, source.unredacted_url, data=form, headers=request_headers, stream=True, timeout=TIMEOUT_SECONDS
        )
    except requests.exceptions.SSLError:
        raise FetchError("a trusted TLS connection could not be established") from None
    except requests.ConnectionError, requests.Timeout:
        raise UnreachableError("the server did not respond") from None
    except (requests.RequestException, ValueError) as error:
        raise FetchError(f"the request failed ({type(error).__name__})") from None
    with response:
        if (status := response.status_code) >= 400:
            message = f"the server responded with HTTP {status}"
            if status not in _RETRYABLE_STATUSES:
                raise (NotFoundError if status in (404, 410) else FetchError)(message)
            if delay_seconds := _parse_retry_after(response):
                message += f" and a Retry-After of {delay_seconds:,.0f} s"
            if delay_seconds > MAX_RETRY_AFTER_SECONDS:
                message += f", which exceeds the limit of {MAX_RETRY_AFTER_SECONDS} s"
            raise RetryableStatusError(message, delay_seconds)
        try:
            yield response
        except requests.RequestException, urllib3.exceptions.HTTPError:
            raise TransientError("the connection was interrupted") from None


def _parse_retry_after(response: requests.Response) -> float:
    """Return the delay in seconds that the Retry-After header asks for, or 0 if it is absent or invalid."""
    value = response.headers.get("Retry-After", "").strip()
    with suppress(ValueError, TypeError, OverflowError):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
            return float(value)
        # A date refers to the server's clock, which may differ from this machine's.
        now = mktime_tz(server_date) if (server_date := parsedate_tz(response.headers.get("Date"))) else time.time()
        if retry_date := parsedate_tz(value):
            return max(mktime_tz(retry_date) - now, 0)
    return 0


def reject_html_response(body_prefix: bytes) -> None:
    """Raise `TransientError` if `body_prefix` is the start of an HTML page, such as a login or error page."""
    if _HTML_PATTERN.match(body_prefix):
        raise TransientError("the server sent an HTML page instead of the data")


def call_with_retries[T](
    source: Source, attempt: Callable[[], T], has_cached_copy: bool, get_progress: Callable[[], int] = int
) -> T:
    """Call `attempt`, and retry it after each `TransientError`, waiting at least as long as the server asks.

    An attempt that raises `get_progress()` to a new maximum resets the retry count. With `has_cached_copy`, a server
    that does not respond to the first attempt is not retried, so that offline runs are not delayed.

    Raise `UnreachableError`, which lets the caller use its cached copy, if every attempt ended in one. Otherwise the
    copy may be outdated, so raise `FetchError`.
    """
    retry_count = max_progress = 0
    was_always_unreachable = True

    def record_failure(state: tenacity.RetryCallState) -> None:
        nonlocal retry_count, max_progress, was_always_unreachable
        was_always_unreachable &= isinstance(_get_error(state), UnreachableError)
        if get_progress() > max_progress:
            retry_count, max_progress = 0, get_progress()

    def compute_delay(state: tenacity.RetryCallState) -> float:
        # The index is clamped because tenacity evaluates `wait` before `stop`.
        backoff_seconds, error = RETRY_DELAY_SECONDS[min(retry_count, len(RETRY_DELAY_SECONDS) - 1)], _get_error(state)
        return max(backoff_seconds, error.retry_after_seconds if isinstance(error, RetryableStatusError) else 0)

    def should_stop(state: tenacity.RetryCallState) -> bool:
        is_offline = state.attempt_number == 1 and type(_get_error(state)) is UnreachableError
        return (
            retry_count == len(RETRY_DELAY_SECONDS)
            or state.upcoming_sleep > MAX_RETRY_AFTER_SECONDS
            or (has_cached_copy and is_offline)
        )

    def record_retry(state: tenacity.RetryCallState) -> None:
        nonlocal retry_count
        log.info("%s: %s. Retrying in %.3g s", source.redacted_url, _get_error(state), state.upcoming_sleep)
        retry_count += 1

    try:
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            after=record_failure,
            wait=compute_delay,
            stop=should_stop,
            before_sleep=record_retry,
        )(attempt)
    except tenacity.RetryError as error:
        raise (UnreachableError if was_always_unreachable else FetchError)(
            str(error.last_attempt.exception())
        ) from None


def _get_error(state: tenacity.RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None
