"""An HTTP file server and SPARQL endpoint on the loopback interface, with fault injection."""

import hashlib
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pyoxigraph

LOGIN_PAGE = b"<!DOCTYPE html>\n<html><body>Please sign in</body></html>"


class LoopbackServer(ThreadingHTTPServer):
    """Serves `files` on GET and queries `store` on POST.

    Each request consumes the next entry of `faults`, which is one of:

    - an int: respond with this status and an HTML page
    - (int, dict): respond with this status and these additional headers, and the normal body
    - bytes: respond with status 200 and this body
    - "truncate": send half of the body after a Content-Length for all of it
    - "truncate without length": send half of the body and no Content-Length
    - "disconnect": close the connection without a response
    - "": respond normally
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), LoopbackHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}  # URL path -> content
        self.store = pyoxigraph.Store()
        self.max_rows = 10**6  # a longer SPARQL result is truncated silently
        self.dates = None  # (Date, Last-Modified) to send instead of an ETag
        self.faults = []
        self.responses = []  # (status, body size) of each response
        self.request_headers = []  # of each request


class LoopbackHandler(BaseHTTPRequestHandler):
    """Handles conditional and range requests for files, and SPARQL queries."""

    def log_message(self, *arguments):
        pass

    def date_time_string(self, timestamp=None):
        return self.server.dates[0] if self.server.dates else super().date_time_string(timestamp)

    def do_GET(self):
        body = self.server.files.get(urlsplit(self.path).path)
        if body is None:
            return self.send_reply(404, LOGIN_PAGE, {})
        etag = f'"{hashlib.sha256(body).hexdigest()}"'
        version_header, version = ("Last-Modified", self.server.dates[1]) if self.server.dates else ("ETag", etag)
        if version in (self.headers["If-None-Match"], self.headers["If-Modified-Since"]):
            return self.send_reply(304, b"", {version_header: version})
        if self.headers["If-Range"] == version:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            content_range = f"bytes {start}-{len(body) - 1}/{len(body)}"
            return self.send_reply(206, body[start:], {version_header: version, "Content-Range": content_range})
        return self.send_reply(200, body, {version_header: version})

    def do_POST(self):
        (query,) = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["query"]
        result = json.loads(self.server.store.query(query).serialize(format=pyoxigraph.QueryResultsFormat.JSON))
        del result["results"]["bindings"][self.server.max_rows :]
        self.send_reply(200, json.dumps(result).encode(), {"Content-Type": "application/sparql-results+json"})

    def send_reply(self, status, body, headers):
        """Apply the next fault to the response, then record and send it."""
        self.server.request_headers.append(self.headers)
        fault = self.server.faults.pop(0) if self.server.faults else ""
        if fault == "disconnect":
            return
        if isinstance(fault, tuple):
            status, headers = fault[0], headers | fault[1]
        elif not isinstance(fault, str):
            status, body, headers = (fault, LOGIN_PAGE, {}) if isinstance(fault, int) else (200, fault, {})
        if fault != "truncate without length":
            headers["Content-Length"] = len(body)
        body = body[: len(body) // 2] if fault in ("truncate", "truncate without length") else body
        self.server.responses.append((status, len(body)))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body)


@contextmanager
def run_loopback_server():
    """Yield a `LoopbackServer` that runs in a background thread."""
    with LoopbackServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
