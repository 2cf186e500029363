"""ASGI middleware that validates each request's Host, token and body, and sets the response's security headers."""

import asyncio
import ipaddress
import re
from functools import lru_cache

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tailgraph.service.binding import TOKEN_VARIABLE, AccessPolicy
from tailgraph.service.schemas import MAX_BODY_BYTES, make_problem_response

_BODY_TIMEOUT_SECONDS = 30
_HOST_CACHE_SIZE = 16
# These paths need no token. The page contains no data, and prompts for the token itself.
_PUBLIC_PATH_PATTERN = re.compile(r"/|/health|/static/[\w.]+")
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_RAW_SECURITY_HEADERS = Headers(_SECURITY_HEADERS).raw


class SecurityMiddleware:
    """Middleware that rejects unauthorized, oversized, slow and non-JSON requests before they reach `app`."""

    def __init__(self, app: ASGIApp, access: AccessPolicy) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Validate the request and buffer its body, then pass it to the application."""

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_RAW_SECURITY_HEADERS]
            await send(message)

        async def receive_buffered_message() -> Message:
            return buffered_messages.pop() if buffered_messages else await receive()

        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        try:
            self._check_host_and_token(request)
            buffered_messages = [{"type": "http.request", "body": await _read_body(request)}]
        except HTTPException as error:
            response = make_problem_response(error.detail, error.status_code, error.headers)
            return await response(scope, receive, send_with_headers)
        except ClientDisconnect:
            return None
        return await self._app(scope, receive_buffered_message, send_with_headers)

    def _check_host_and_token(self, request: Request) -> None:
        # Prevents DNS rebinding: a web site that resolves its own name to 127.0.0.1 could otherwise read responses.
        if self._access.is_loopback and not _is_loopback_host(request.headers.get("host", "")):
            raise HTTPException(400, "The Host header must be localhost, 127.0.0.1 or [::1].")
        if not (_PUBLIC_PATH_PATTERN.fullmatch(request.scope["path"]) or self._access.is_authorized(request.headers)):
            detail = "Send the service's token in the header `Authorization: Bearer TOKEN`."
            raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def require_configured_token(access: AccessPolicy, action: str) -> None:
    """Refuse `action` with 403 if the service has no token, because any local process can then reach it."""
    if not access.token:
        raise HTTPException(403, f"{action} only if the service is started with {TOKEN_VARIABLE} set.")


@lru_cache(_HOST_CACHE_SIZE)
def _is_loopback_host(host_header: str) -> bool:
    hostname = re.sub(r":\d+$", "", host_header).removeprefix("[").removesuffix("]").lower()
    try:
        return hostname == "localhost" or ipaddress.ip_address(hostname).is_loopback
    except ValueError:
        return False


async def _read_body(request: Request) -> bytes:
    """Return the body of `request`. Its size is checked while it streams, as a chunked body has no Content-Length."""
    size_error = HTTPException(413, f"The body exceeds {MAX_BODY_BYTES:,} bytes. Send fewer messages, ids or records.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise size_error
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_TIMEOUT_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise size_error
    except TimeoutError:
        raise HTTPException(408, f"The body did not arrive within {_BODY_TIMEOUT_SECONDS} s.") from None
    # Prevents CSRF: another site's form can post other content types without a CORS preflight.
    if body and request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send JSON, with the header `Content-Type: application/json`.")
    return bytes(body)
