"""Exceptions for a remote source that could not be fetched."""

from graphstore.errors import InputError


class FetchError(InputError):
    """A fetch failed. The message states only the cause; `fetch_sources` adds the URL and the next step."""


class NotFoundError(FetchError):
    """The server does not have the file."""


class TransientError(FetchError):
    """A failure that a retry may resolve."""


class UnreachableError(TransientError):
    """The server did not respond or is temporarily unavailable, so a cached copy may still be current."""


class RetryableStatusError(UnreachableError):
    """The server responded with a status, such as 429 or 503, that asks for a later request."""

    def __init__(self, message: str, retry_after_seconds: float = 0) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds
