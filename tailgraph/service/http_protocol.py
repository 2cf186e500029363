"""Uvicorn's fast HTTP protocol, with the limit on the size of headers that only its slow one has."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEADER_BYTES = 2**16  # including the request line


class BoundedHttpProtocol(HttpToolsProtocol):
    """A protocol that answers 400 if a request's headers or trailers are incomplete after `MAX_HEADER_BYTES`.

    As in Uvicorn's h11 protocol, the limit is checked after each read from the socket.
    """

    _buffered_byte_count = 0  # an upper bound on what the parser has received since it last passed data on

    def data_received(self, data: bytes | memoryview) -> None:
        """Parse `data`, and close the connection if the limit is exceeded."""
        self._buffered_byte_count += len(data)
        super().data_received(data)
        if self._buffered_byte_count > MAX_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers exceed {MAX_HEADER_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        """Start the request."""
        self._buffered_byte_count = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        """Pass a part of the body to the application."""
        self._buffered_byte_count = 0
        super().on_body(body)
