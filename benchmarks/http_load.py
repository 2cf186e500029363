"""A closed-loop HTTP load generator. One thread drives all connections, so that it takes little CPU from the server."""

import asyncio
import json
import time
from typing import NamedTuple
from urllib.parse import urlsplit


class Reply(NamedTuple):
    """The outcome of one request."""

    seconds: float
    run_name: str | None  # of the run that served it; None if it failed or did not return ten items


async def _run_client(url, requests, deadline):
    address, replies = urlsplit(url), []
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    for path, body in requests:
        content, start_time = json.dumps(body).encode(), time.perf_counter()
        head = f"POST {path} HTTP/1.1\r\nHost: {address.netloc}\r\nContent-Type: application/json\r\n"
        writer.write(f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content)
        _, *header_lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in header_lines)}
        response_body = await reader.readexactly(int(headers["content-length"]))
        run_name = headers.get("tailgraph-run") if response_body.count(b'"popularity_level"') == 10 else None
        replies.append(Reply(time.perf_counter() - start_time, run_name))
        if time.monotonic() >= deadline:
            break
    writer.close()
    return replies


def send_requests(url, requests, client_count, duration_seconds):
    """Return the replies to the (path, body) pairs that clients take from the iterator `requests` until time is up.

    Each client has one connection, and sends its next request once it has a response.
    """

    async def run_clients():
        deadline = time.monotonic() + duration_seconds
        return await asyncio.gather(*(_run_client(url, requests, deadline) for _ in range(client_count)))

    return [reply for replies in asyncio.run(run_clients()) for reply in replies]
